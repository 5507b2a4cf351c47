"""One program on one target: whether it runs, what stays on the CPU, and where its time goes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.kernels import cpu_operators
from edgelint_passes.editing.edits import Edit
from edgelint_passes.editing.preview import changed_nodes
from edgelint_passes.forecast.arena import Arena
from edgelint_passes.forecast.profile import Instruction, Profile, divided
from edgelint_passes.forecast.workspace import workspace_bytes
from edgelint_passes.ir import Graph, Node, Op, Value
from edgelint_passes.lowering import cost_model, linking
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, Refusal
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.lowering.work.units import Chosen
from edgelint_passes.lowering.work.xnnpack import will_be_fused
from edgelint_passes.targets.target import Target

_STAGES = list(Outcome)


class Problem(NamedTuple):
    node: Node
    failure: Failure
    sample: Value | None = None  # the input whose layout is at fault


class Forecast:
    """Facts about a lowered graph, which a subclass reads or predicts, by the program's nodes."""

    graph: Graph
    is_lowered: bool
    may_be_wrong_earlier = False  # so it is worth asking the earlier releases

    def __init__(self, source: AnalysedGraph, target: Target, runtime: Runtime) -> None:
        self.source, self.target, self.runtime = source, target, runtime
        self.backends = target.backends(runtime)
        self.profile: Profile | None = None  # then times are measured, and not estimated
        self._problems: dict[Node, Problem] = {}
        self._times: dict[Hashable, float] = {}

    # What becomes of each node

    def on_cpu(self, node: Node) -> Sequence[Node]:
        """The kernels that the node runs on the CPU."""
        raise NotImplementedError

    def in_delegates(self, node: Node) -> Sequence[Node]:
        """The operators that the node runs inside delegate calls."""
        raise NotImplementedError

    def is_delegated(self, node: Node) -> bool:
        """Whether any of the node runs in a delegate."""
        return node.op is Op.DELEGATE or bool(self.in_delegates(node))

    def refusal_of(self, kernel: Node) -> Refusal | None:
        """Why a node of `graph` is in no delegate."""
        raise NotImplementedError

    def origin_of(self, kernel: Node) -> Node:
        return kernel.origin if isinstance(kernel, EdgeNode) else kernel

    def holder_of(self, value: Value) -> tuple[Node | None, str]:
        """The program's node that an arena tensor belongs to, and a description of the tensor."""
        near = value.producer or next(iter(value.users), None)
        node, name = near and self.origin_of(near), value.state_name or value.name
        if node and not name and not any(output.shape == value.shape for output in node.outputs):
            return node, f"the work inside {node.operator.title}"
        if self.source.program.pte and not value.state_name:  # there, a tensor has only a number
            name = f"the result of {value.producer.name}" if value.producer else "an input"
            name = "a buffer" if value.is_stored else name
        return node, f"{name or (node and node.name)}, {value.type},"

    # The outcome

    @property
    def problems(self) -> list[Problem]:
        """The predicted failures, in program order."""
        return sorted(self._problems.values(), key=lambda problem: problem.node.position)

    def problem_at(self, node: Node) -> Problem | None:
        return self._problems.get(node)

    @property
    def outcome(self) -> Outcome:
        outcomes = [problem.failure.outcome for problem in self._problems.values()]
        outcomes += [Outcome.UNKNOWN] if self.unknown else []
        best = Outcome.RUNS if self.target.runs_on_the_host else Outcome.LOWERS
        return min([*outcomes, best], key=_STAGES.index)

    @property
    def unknown(self) -> str | None:
        """Why the outcome cannot be predicted, or None if it can."""
        failures = (problem.failure for problem in self.problems)
        return next((f.reason for f in failures if f.outcome is Outcome.UNKNOWN), None)

    def _add(self, node: Node, failure: Failure | None, sample: Value | None = None) -> None:
        """Records a failure. A node keeps that of the earliest stage, and in a tie the first."""
        if failure is None or not failure.holds_in(self.runtime.release):
            return
        known = self._problems.get(node)
        if not known or _STAGES.index(failure.outcome) < _STAGES.index(known.failure.outcome):
            at_fault = sample if failure.cause is Cause.LAYOUT else None
            self._problems[node] = Problem(node, failure, at_fault)

    def _check_the_backends(self, target_without: str | None) -> None:
        first_calls = {call.args["delegate"].backend: call for call in reversed(self.delegates)}
        for backend, call in first_calls.items():
            failure = linking.missing_backend(backend, self.runtime, target_without)
            self._add(self.origin_of(call), failure)

    # The figures

    @cached_property
    def all_nodes(self) -> list[Node]:
        return [node for graph in self.graph.with_subgraphs() for node in graph]

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes of the lowered graph, except the guards that a jump usually skips."""
        return [node for node in self.all_nodes if node not in self.source.skipped]

    @property
    def format_parts(self) -> Mapping[str, tuple[str, Node | None]]:
        """The later additions to the formats that a .pte uses: each in words, and where."""
        return {}

    @cached_property
    def delegates(self) -> list[Node]:
        return [node for node in self.nodes if node.op is Op.DELEGATE]

    @cached_property
    def cpu_operators(self) -> Counter[str]:
        return cpu_operators(self.nodes)

    @property
    def arena(self) -> Arena:
        raise NotImplementedError

    @property
    def arena_bytes(self) -> int:
        return self.arena.nbytes

    @property
    def file_bytes(self) -> int | None:
        """The predicted size of the .pte, or None for a program that is lowered already."""
        return None

    @property
    def delegate_scratch_bytes(self) -> int | None:
        """The most scratch memory that any call needs. Calls run one at a time and share it."""
        stated = (node.args["delegate"].scratch_bytes for node in self.delegates)
        return max((nbytes for nbytes in stated if nbytes is not None), default=None)

    @property
    def delegate_persistent_bytes(self) -> int | None:
        """The state that the delegates keep between calls, where their blobs say."""
        return sum(node.args["delegate"].persistent_bytes for node in self.delegates) or None

    @property
    def delegate_workspace_bytes(self) -> int | None:
        """An estimate of what XNNPACK allocates for the tensors inside its calls."""
        own = (
            n.delegated for n in self.delegates if n.args["delegate"].backend == "XnnpackBackend"
        )
        return max(map(workspace_bytes, filter(None, own)), default=None)

    # The time

    @property
    def nanoseconds(self) -> float | None:
        return self.profile.nanoseconds if self.profile else self.estimate

    @cached_property
    def estimate(self) -> float | None:
        """The time of a call, at the sample's sizes or, in a .pte, at the upper bounds."""
        return self.nanoseconds_at(None)

    def nanoseconds_at(self, chosen: Chosen) -> float | None:
        """The estimate at these sizes. None if the target's speed or a blob's work is unknown."""
        speeds, graphs = self.target.speeds, [call.delegated for call in self.delegates]
        if speeds is None or None in graphs:
            return None
        inside = sum(self._time(node, True, chosen) for graph in graphs for node in graph or ())
        outside = sum(self._time(n, False, chosen) for n in self.nodes if n.operator.is_kernel)
        return inside + outside + speeds.call * len(graphs)

    @property
    def time_shares(self) -> dict[str, float]:
        """By kernel and by backend, the largest first."""
        times: dict[str, float] = defaultdict(float)
        if self.profile and self.profile.instructions:
            for instruction in self.profile.instructions:
                times[instruction.kernel] += instruction.nanoseconds
        elif self.estimate:
            for node in self.nodes:
                if node.op is Op.DELEGATE:
                    times[node.args["delegate"].backend] += self.call_time(node)
                elif node.operator.is_kernel:
                    times[node.operator.runtime_name] += self.kernel_time(node)
        total, ranked = sum(times.values()), sorted(times.items(), key=lambda pair: -pair[1])
        return {name: time / total for name, time in ranked if time}

    def cpu_time_of(self, nodes: Iterable[Node]) -> float:
        return sum(self.kernel_time(kernel) for node in nodes for kernel in self.on_cpu(node))

    def kernel_time(self, kernel: Node) -> float:
        return self._spent(kernel, False)

    def call_time(self, call: Node) -> float:
        """Of a delegate call, with all that it runs."""
        inside = sum(self._spent(node, True) for node in call.delegated or ())
        if self.profile and self.profile.instructions:
            return inside + self.measured_time(call)
        return inside + (self.target.speeds.call if self.target.speeds else 0) * self._scale

    def time_of(self, nodes: Iterable[Node]) -> float:
        nodes = list(nodes)
        inside = (self._spent(inner, True) for node in nodes for inner in self.in_delegates(node))
        return sum(inside) + self.cpu_time_of(nodes)

    def measured_time(self, node: Node) -> float:
        return self._measured.get(node, 0)

    def _spent(self, node: Node, is_delegated: bool) -> float:
        if self.profile is None:
            return self._time(node, is_delegated)
        if self.profile.instructions:
            return self.measured_time(node)
        return self._time(node, is_delegated, self._profiled_sizes) * self._scale

    @cached_property
    def _scale(self) -> float:
        """What brings the estimates to a measured total."""
        estimate = self.profile and self.nanoseconds_at(self._profiled_sizes)
        return self.profile.nanoseconds / estimate if self.profile and estimate else 1

    @cached_property
    def _profiled_sizes(self) -> Chosen:
        return self.profile.sizes_of(self.source.program) if self.profile else None

    @cached_property
    def _measured(self) -> dict[Node, float]:
        """By kernel, by operator inside a delegate, and by call whose inside is not known."""

        def estimate(node: Node) -> float:
            return self._time(node, node.delegate_call is not None, self._profiled_sizes)

        times: dict[Node, float] = defaultdict(float)
        for instruction, nodes in self._run_by(self.profile.instructions if self.profile else ()):
            for node, time in divided(instruction, nodes, estimate):
                times[node] += time
        return times

    def _run_by(self, ran: Sequence[Instruction]) -> Iterator[tuple[Instruction, Sequence[Node]]]:
        """Each instruction, with the nodes of `graph` or of its delegates that it ran."""
        raise NotImplementedError

    def _time(self, node: Node, is_delegated: bool, chosen: Chosen = None) -> float:
        if is_delegated and not self.is_lowered and will_be_fused(node):
            return 0
        key = getattr(node, "like", node), is_delegated, tuple(chosen.items()) if chosen else ()
        if key not in self._times and not is_delegated:
            self._times[key] = cost_model.on_the_cpu(node, chosen)
        elif key not in self._times:
            speeds = self.target.speeds
            self._times[key] = cost_model.in_a_delegate(node, speeds, chosen) if speeds else 0
        return self._times[key]

    def gain_of(self, edits: Sequence[Edit]) -> float:
        """The nanoseconds that a fix would save. Always an estimate, so no fix depends on a run."""
        added, removed = changed_nodes(edits)
        return sum(map(self._estimate, removed)) - sum(map(self._estimate, added))

    def time_saved_by(self, edits: Sequence[Edit]) -> float:
        """The gain, as a part of what the nodes that the fix removes were measured to take."""
        gain, removed = self.gain_of(edits), changed_nodes(edits)[1]
        estimate = sum(map(self._estimate, removed))
        return gain * self.time_of(removed) / estimate if self.profile and estimate else gain

    def would_stay_on_cpu(self, node: Node) -> bool:
        """Whether a node that a fix would add would run on the CPU."""
        return True

    def would_fail(self, node: Node) -> bool:
        """Whether a node that a fix would add would fail, whatever its neighbours are."""
        return False

    def _estimate(self, node: Node) -> float:
        return self._time(node, False)
