"""Takes a program through the stages: decompose, transform, partition, emit."""

from collections.abc import Sequence

from edgelint_passes.analysis import quantization
from edgelint_passes.ir import Dialect, Graph, Node, Op, Program, Value
from edgelint_passes.lowering import kernels, layouts, partitions, program_faults, to_executorch
from edgelint_passes.lowering.backend import Backend, Refusals
from edgelint_passes.lowering.conditions import Answers
from edgelint_passes.lowering.edge import EdgeGraph, Templates
from edgelint_passes.lowering.edge_node import EdgeNode, drop_unused, edge_nodes_of, redirect
from edgelint_passes.lowering.kernel_faults import FAULTS
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, Refusal, crash, unknown
from edgelint_passes.lowering.releases import Release

_IN_A_BRANCH = "is in a branch, where the partitioner does not look"


class Lowering:
    """`graph` is then the one that the .pte will have."""

    def __init__(self, program: Program, backends: Sequence[Backend]) -> None:
        self.backends, self.runtime = backends, backends[0].runtime
        self.templates = Templates(backends, program.dialect is Dialect.EDGE)
        self.graph = EdgeGraph.of(program.graph, self.templates, program.user_outputs)
        self.taken: dict[EdgeNode, int] = {}  # each with the number of its delegate call
        self.refusals: Refusals = {}  # why the last backend left each of the others
        self.failures: list[tuple[Node, Failure]] = []  # of the program's own nodes
        self.samples: dict[Node, Value] = {}  # the input whose layout is at fault there
        self.may_be_wrong_earlier = False  # a hint that an earlier release miscomputes it
        self._is_edge, self._calls = program.dialect is Dialect.EDGE, 0
        self._inputs = program.graph.inputs
        self._kernel_fault = Answers(FAULTS, self.runtime.release)
        self._outside: list[tuple[EdgeNode, Failure]] = []
        self.failures += program_faults.failures_of(program, self.graph)
        for graph in self.graph.with_subgraphs():
            assert isinstance(graph, EdgeGraph)
            self._lower(graph)
        self._judge_the_dialect()

    def fails_alone(self, part: EdgeNode, is_taken: bool) -> bool:
        like, first = part.like, self.backends[0]
        is_checked = self.runtime.recipe in first.checks_the_dialect and not self._is_edge
        if (
            is_checked
            and not first.may_keep(like.operator.full_name)
            and kernels.outside_the_dialect(like, self.runtime)
        ):
            return True
        if is_taken:
            return bool(self.backends[-1].fault(like, like))
        lacking = kernels.missing_kernel(like.operator, self.runtime, is_lowered=False)
        return like.op is not Op.VIEW and bool(lacking or self._kernel_fault(like, like))

    def _lower(self, graph: EdgeGraph) -> None:
        if self.runtime.release >= Release(1, 5) and not self._is_edge:
            _fold_round_trips(graph)
        layouts.assign(graph)
        self._check_the_dialect(graph)
        if self.runtime.is_release_assumed:
            self._look_for_earlier_faults(graph)
        for backend in self.backends:
            for part, failure in backend.transform(graph):
                self._note(part, failure)
            if backend.delegate:
                self._partition(graph, backend)
        if not any(each.delegate for each in self.backends):
            self._check_samples(graph)
        layouts.add_contiguous_copies(graph)
        to_executorch.emit(graph, self.runtime)
        self._check_kernels(graph)

    def _look_for_earlier_faults(self, graph: Graph) -> None:
        """Wherever a node would run, which is far quicker than lowering for each release."""
        for faults in (FAULTS, *(backend.faults for backend in self.backends)):
            mended = Answers(faults.fixed_by(self.runtime.release), self.runtime.release)
            failures = filter(None, (mended(part, part.like) for part in edge_nodes_of(graph)))
            self.may_be_wrong_earlier |= any(f.outcome is Outcome.WRONG_RESULTS for f in failures)

    def _check_the_dialect(self, graph: Graph) -> None:
        first, found = self.backends[0], dict[Node, Failure | None]()
        for part in () if self._is_edge else edge_nodes_of(graph):
            if part.like not in found:
                failure = kernels.outside_the_dialect(part, self.runtime)
                is_exempt = (
                    failure
                    and failure.cause is Cause.KERNEL
                    and first.may_keep(part.operator.full_name)
                )
                found[part.like] = None if is_exempt or part.like.doubt else failure
            if failure := found[part.like]:
                self._outside.append((part, failure))

    def _judge_the_dialect(self) -> None:
        """What the check refuses may have a kernel, and a backend's recipe may skip the check."""
        recipe, failing = self.runtime.recipe, {node for node, _ in self.failures}
        is_checked = all(recipe in each.checks_the_dialect for each in self.backends)
        has_a_way = any(len(each.checks_the_dialect) == 1 for each in self.backends)
        for part, failure in self._outside:
            is_about_dtypes = failure.cause is Cause.ARGUMENTS
            if is_checked:
                is_cured = has_a_way and not is_about_dtypes and part.origin not in failing
                self._note(part, failure._replace(is_avoided_by_the_recipe=is_cured))
            elif is_about_dtypes and part not in self.taken and not part.removed:
                self._note(part, unknown(f"whether a kernel runs it, as {failure.reason}"))

    def _partition(self, graph: Graph, backend: Backend) -> None:
        parts, refusals = edge_nodes_of(graph), Refusals()
        is_closed = graph is not self.graph and not backend.enters_branches
        for part in parts:
            if (
                refusal := Refusal(f"it {_IN_A_BRANCH}")
                if is_closed
                else backend.refusal(part, part.like)
            ):
                refusals[part] = refusal
        groups = [] if is_closed else list(backend.regroup(graph, refusals))
        calls = []
        for members in partitions.calls_in(graph, refusals, groups):
            if refusal := backend.refusal_of_a_call(members):
                refusals |= dict.fromkeys(members, refusal)
            else:
                calls.append(members)
        self._note_calls(calls, backend)
        for part in parts if backend is self.backends[-1] and not self._is_edge else ():
            if part in refusals and self.backends[0].insists_on(part):
                self._note(part, left_whole(part, refusals[part], is_closed))
        self.refusals |= refusals
        if backend is self.backends[0]:
            self._check_samples(graph)
        partitions.collapse(graph, calls, backend.delegate or "", self.runtime.release)

    def _note_calls(self, calls: list[list[EdgeNode]], backend: Backend) -> None:
        taken = {part: n for n, members in enumerate(calls, self._calls) for part in members}
        self.taken |= taken
        self._calls += len(calls)
        for part in taken:
            if failure := backend.fault(part, part.like):
                self._note(part, failure, is_about_arguments=True)
        for node, failure in backend.faults_among_neighbours(taken):  # type: ignore[arg-type]
            self._note(node, failure)

    def _check_samples(self, graph: Graph) -> None:
        for part, sample, failure in layouts.sample_failures(graph, self.taken):
            if graph is self.graph and self._note(part, failure):
                self.samples[self.failures[-1][0]] = self._inputs[graph.inputs.index(sample)]

    def _check_kernels(self, graph: Graph) -> None:
        fault, missing = self._kernel_fault, dict[Node, Failure | None]()
        for part in edge_nodes_of(graph):
            if part.like not in missing:
                lacking = kernels.missing_kernel(part.operator, self.runtime, is_lowered=False)
                missing[part.like] = unknown(part.like.doubt) if part.like.doubt else lacking
            if failure := missing[part.like]:
                self._note(part, failure)
            elif failure := fault(part, part.like):
                self._note(part, failure, is_about_arguments=True)

    def _note(self, part: Node, failure: Failure, is_about_arguments: bool = False) -> bool:
        """Returns whether it holds. None surely does for a part with only a sample's arguments."""
        assert isinstance(part, EdgeNode)
        if is_about_arguments and part.like.is_rough:
            return False
        if holds := failure.holds_in(self.runtime.release):
            self.failures.append((part.origin, failure))
        else:
            self.may_be_wrong_earlier |= failure.outcome is Outcome.WRONG_RESULTS
        return holds


def left_whole(part: EdgeNode, refusal: Refusal, is_in_a_branch: bool) -> Failure:
    reason = (
        f"the partitioner keeps {part.operator.title} whole and then leaves it, as {refusal.reason}"
    )
    advice = (
        "compute both branches, and choose with torch.where" if is_in_a_branch else refusal.advice
    )
    return crash(reason, advice, left_whole)


def _fold_round_trips(graph: Graph) -> None:
    quantizes = [node for node in graph if node.op is Op.QUANTIZE]
    for node in quantizes:
        found, using = quantization.round_trip.at(node), quantization.parameters(node)
        if found and using and using == quantization.parameters(found.node("floats")):
            redirect(node.output, found["codes"])
    if quantizes:
        drop_unused(graph)
