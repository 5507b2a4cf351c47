"""One program on one target: whether it runs, what stays on the CPU, and where its time goes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.state import written_inputs
from edgelint_passes.forecast import dynamic, layouts, memory, timing
from edgelint_passes.forecast.kernels import Runtime
from edgelint_passes.forecast.partitions import StageOffsets, stage_offsets
from edgelint_passes.forecast.plans import Plan, Planner
from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.edits import Edit
from edgelint_passes.rewrite.preview import changed_nodes
from edgelint_passes.targets.catalogue import CPU
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome
from edgelint_passes.targets.target import Evidence, Refusal, Target

_INLINED = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")
_SIZES = ("_operator", "torch", "math")
_RETURNS_NO_TENSOR = Failure(
    Outcome.FAILS_TO_LOWER,
    Cause.ARGUMENTS,
    "it returns only numbers, and memory planning needs a tensor",
    "return a tensor",
)


class Problem(NamedTuple):
    node: Node
    failure: Failure
    sample: Value | None = None  # the input whose layout is at fault


class Forecast:
    """For a program that is lowered already, it describes what is there."""

    def __init__(self, graph: Analysed, target: Target, runtime: Runtime) -> None:
        self.target, self.runtime, self.is_lowered = target, runtime, graph.program.is_lowered
        self.plans: dict[Node, Plan] = {}  # of the nodes that lowering keeps
        self.refusals: dict[Node, Refusal] = {}
        self.delegate_calls = 0
        self._graph = graph
        self._stages: dict[Node, int] = {}
        self._offsets: dict[tuple[Plan, int], StageOffsets] = {}
        self._problems: dict[Node, Problem] = {}
        self._delegates: list[Node] = []
        self._taken_earlier: set[Node] = set()
        for member in target.lowered_by[: 1 if self.is_lowered else None]:
            self._taken_earlier = {node for node, plan in self.plans.items() if plan.is_delegated}
            self._planner = Planner(member, runtime, self.is_lowered)
            self._partition(graph.ir)
            self._note_company(member)
        self._note_layouts(graph.ir)
        results = graph.output.inputs
        if results and not self.is_lowered and not any(each.is_tensor for each in results):
            self._add(results[0].producer or graph.output, _RETURNS_NO_TENSOR)

    @property
    def problems(self) -> list[Problem]:
        """In the order of the program."""
        return sorted(self._problems.values(), key=lambda each: each.node.position)

    @property
    def outcome(self) -> Outcome:
        found = {each.failure.outcome for each in self._problems.values()}
        lacks_a_compiler = self.target.evidence is Evidence.PASSES and not self.is_lowered
        if lacks_a_compiler or any(plan.is_unsure for plan in self._uses):
            found.add(Outcome.UNKNOWN)
        best = Outcome.RUNS if self.target.runs_on_the_host else Outcome.LOWERS
        return next(each for each in Outcome if each in found or each is best)

    @cached_property
    def cpu_operators(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        if self.is_lowered:
            kernels = (
                n.operator
                for n in self.plans
                if n.operator.is_kernel or "scalar" in n.operator.flags
            )
            return Counter(operator.runtime_name for operator in kernels)
        for node, plan in self.plans.items():
            for operator in (part.operator for part in plan.on_cpu):
                if operator.namespace in _SIZES:
                    counts[f"executorch_prim::{operator.title}"] += 1
                elif operator.op is not Op.VIEW:
                    counts[operator.runtime_name] += 1
                elif not node.output.type.is_static:
                    counts["executorch_prim::et_view"] += 1
        inputs = self._graph.inputs
        written = written_inputs(self._graph.ir).union(each for each in inputs if each.is_mutated)
        return counts + Counter({"aten::copy_": len(written)})

    @property
    def file_bytes(self) -> int:
        return memory.file_bytes(self._graph.ir, self.plans)

    @cached_property
    def arena(self) -> memory.Arena:
        graph = self._graph.ir
        if not self.is_lowered:
            return memory.arena(graph, self.plans, memory.steps_by_stage(graph, self._stages))
        calls = (node for node in graph if node.op is not Op.ELIDED_VIEW)
        steps = {node: step for step, node in enumerate(calls, 1)}
        for view in (node for node in reversed(list(graph)) if node.op is Op.ELIDED_VIEW):
            steps[view] = max((steps.get(user, 0) for user in view.output.users), default=0)
        return memory.arena(graph, {}, steps)

    @property
    def arena_bytes(self) -> int:
        return self._graph.program.arena_bytes or self.arena.peak

    @cached_property
    def nanoseconds(self) -> float | None:
        """None where the target's speed is not known, or a blob does not say how much it does."""
        speeds = self.target.speeds
        blobs = [node.args["delegate"].graph for node in self._delegates]
        if speeds is None or None in blobs:
            return None
        total = sum(plan.nanoseconds * count for plan, count in self._uses.items())
        total += sum(timing.delegate_nanoseconds(each, speeds) for each in blobs)
        return total + speeds.call * self.delegate_calls

    def time_of(self, nodes: Iterable[Node]) -> float:
        return sum(plan.nanoseconds for plan in filter(None, map(self.plans.get, nodes)))

    def cpu_time_of(self, nodes: Iterable[Node]) -> float:
        plans = filter(None, map(self.plans.get, nodes))
        return sum(part.nanoseconds for plan in plans for part in plan.on_cpu)

    def gain_of(self, edits: Sequence[Edit]) -> float:
        """The nanoseconds that a fix would save."""
        added, removed = changed_nodes(edits)
        return sum(map(self._estimate, removed)) - sum(map(self._estimate, added))

    def _estimate(self, node: Node) -> float:
        plan = self._planner.plan(node, self._planner.refusal(node, self._graph), self._graph)
        return math.inf if plan.failure and node not in self.plans else plan.nanoseconds

    @cached_property
    def _uses(self) -> Counter[Plan]:
        return Counter(self.plans.values())

    def _partition(self, graph: Graph) -> None:
        last_call = self._sweep(graph, dict.fromkeys(graph.output.inputs, 0))
        self.delegate_calls += (last_call + 1) // 2

    def _sweep(self, graph: Graph, needed: dict[Value, int]) -> int:
        """Gives the nodes their stages, and returns that of the earliest delegate call."""
        last_call, node = 0, graph.output.previous
        while node is not graph.output:
            wanted = [needed[value] for value in node.outputs if value in needed]
            if wanted or not node.operator.is_pure or self.is_lowered:  # lowering drops dead code
                last_call = max(last_call, self._place(node, max(wanted, default=0), needed))
            node = node.previous
        return last_call

    def _place(self, node: Node, stage: int, needed: dict[Value, int]) -> int:
        if node in self._graph.skipped:
            return 0
        if node.op is Op.DELEGATE:
            self._delegates.append(node)
            self.delegate_calls += 1
            return 0
        if subgraphs := node.subgraphs:
            return self._enter(node, subgraphs, stage, needed)
        if node in self._taken_earlier:  # to a later partitioner, it is as a kernel on the CPU
            needed.update({v: max(needed.get(v, 0), stage + stage % 2) for v in node.inputs})
            return 0
        refusal = self._planner.refusal(node, self._graph)
        plan = self.plans[node] = self._planner.plan(node, refusal, self._graph)
        if refusal:
            self.refusals[node] = refusal
        self._note_failure(node, plan)
        offsets = self._offsets.get((plan, stage % 2))
        if offsets is None:
            offsets = self._offsets[plan, stage % 2] = stage_offsets(plan.recipe, bool(stage % 2))
        self._stages[node] = stage + offsets.own
        place, furthest = 0, max(offsets.inputs.values(), default=0)
        for value in node.inputs if plan.parts or node.outputs else ():
            rise = offsets.inputs.get(place, furthest) if value.is_tensor else furthest
            place += value.is_tensor
            if needed.get(value, -1) < stage + rise:
                needed[value] = stage + rise
        return 0 if offsets.last_call is None else stage + offsets.last_call

    def _enter(
        self, node: Node, subgraphs: list[Graph], stage: int, needed: dict[Value, int]
    ) -> int:
        if node.operator.spelling not in _INLINED:  # control flow, whose bodies are lowered apart
            for subgraph in subgraphs:
                self._partition(subgraph)
            needed.update({v: max(needed.get(v, 0), stage + stage % 2) for v in node.inputs})
            return 0
        (body,) = subgraphs
        pairs = zip(body.output.inputs, node.outputs, strict=False)
        inner = {result: needed[outer] for result, outer in pairs if outer in needed}
        last_call = self._sweep(body, inner)
        for operand, parameter in zip(node.inputs, body.inputs, strict=False):
            needed[operand] = max(needed.get(operand, 0), inner.get(parameter, 0))
        return last_call

    def _note_failure(self, node: Node, plan: Plan) -> None:
        if (
            node in self._problems
            and self._problems[node].failure.outcome is not Outcome.FAILS_TO_LOWER
        ):
            del self._problems[node]  # a later partitioner may take it off the CPU
        target = self._planner.target
        has_passes = bool(target.kernels) and not self.is_lowered  # which go over every node
        stated = target.failure(node, self._graph) if plan.is_delegated or has_passes else None
        if plan.on_cpu and not stated:
            stated = CPU.failure(node, self._graph)
        self._add(node, stated or plan.failure or dynamic.size_failure(node, plan, self.target))

    def _note_company(self, target: Target) -> None:
        if self.is_lowered:
            return
        placed = [node for node in self._stages if node not in self._taken_earlier]
        calls = {node: self._stages[node] for node in placed if not self.plans[node].on_cpu}
        for node in placed:
            self._add(node, target.failure_in_company(node, calls))

    def _note_layouts(self, graph: Graph) -> None:
        if self.is_lowered:
            return
        for node, failure in layouts.channels_last_failures(graph, self.plans):
            self._add(node, failure)
        for node, sample, failure in layouts.sample_failures(graph, self.plans):
            known = self._problems.get(node)
            if known and known.failure.cause is Cause.LAYOUT and self.plans[node].is_delegated:
                failure = known.failure  # the target's own word on layouts
            if failure.holds_in(self.runtime.release):
                self._problems[node] = Problem(node, failure, sample)

    def _add(self, node: Node, failure: Failure | None) -> None:
        if failure and failure.holds_in(self.runtime.release):
            self._problems.setdefault(node, Problem(node, failure))
