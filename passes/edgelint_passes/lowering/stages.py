"""Takes a program through the stages: decompose, transform, partition, emit."""

from collections.abc import Sequence

from edgelint_passes.analysis import quantization
from edgelint_passes.ir import Dialect, Graph, Node, Op, Program, Value
from edgelint_passes.lowering import (
    kernels,
    layouts,
    linking,
    partitions,
    program_faults,
    to_executorch,
)
from edgelint_passes.lowering.backend import Backend, Refusals
from edgelint_passes.lowering.conditions import ConditionCache
from edgelint_passes.lowering.edge import EdgeGraph, Templates
from edgelint_passes.lowering.edge_node import EdgeNode, drop_unused, edge_nodes_of, redirect
from edgelint_passes.lowering.kernel_faults import FAULTS
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, Refusal, crash, unknown
from edgelint_passes.lowering.releases import Release

_IN_A_BRANCH = "is in a branch, where the partitioner does not look"


class Lowering:
    """Predicts the lowering of a program. `graph` is the graph that the .pte would have."""

    def __init__(self, program: Program, backends: Sequence[Backend]) -> None:
        self.backends, self.runtime = backends, backends[0].runtime
        self.templates = Templates(backends, program.dialect is Dialect.EDGE)
        self.graph = EdgeGraph.of(program.graph, self.templates, program.user_outputs)
        self.taken: dict[EdgeNode, int] = {}  # each delegated node's call index
        self.refusals: Refusals = {}  # why the last backend left each of the others
        self.failures: list[tuple[Node, Failure]] = []  # of the program's own nodes
        self.samples: dict[Node, Value] = {}  # the input whose layout is at fault there
        self.may_be_wrong_earlier = False  # a hint that an earlier release miscomputes it
        self._is_edge, self._calls = program.dialect is Dialect.EDGE, 0
        self._inputs = program.graph.inputs
        self._kernel_fault = ConditionCache(FAULTS, self.runtime.release)
        self._outside: list[tuple[EdgeNode, Failure]] = []
        self.failures += program_faults.failures_of(program, self.graph, backends[0])
        for graph in self.graph.with_subgraphs():
            assert isinstance(graph, EdgeGraph)
            self._lower(graph)
        self._judge_the_dialect()

    def fails_alone(self, node: EdgeNode, is_taken: bool) -> bool:
        like, first = node.like, self.backends[0]
        is_checked = self.runtime.recipe in first.checks_ir_validity and not self._is_edge
        is_checked = is_checked and not first.may_keep(like.operator.full_name)
        if is_checked and kernels.outside_the_dialect(like, self.runtime):
            return True
        if is_taken:
            return bool(self.backends[-1].fault(like, like))
        lacking = linking.missing_kernel(like.operator, self.runtime, is_lowered=False)
        return like.op is not Op.VIEW and bool(lacking or self._kernel_fault(like, like))

    def _lower(self, graph: EdgeGraph) -> None:
        if self.runtime.release >= Release(1, 5) and not self._is_edge:
            _fold_round_trips(graph)
        layouts.assign(graph)
        self._check_the_dialect(graph)
        if self.runtime.is_release_assumed:
            self._look_for_earlier_faults(graph)
        for backend in self.backends:
            for node, failure in backend.transform(graph):
                self._note(node, failure)
            if backend.delegate:
                self._partition(graph, backend)
        if not any(backend.delegate for backend in self.backends):
            self._check_samples(graph)
        layouts.add_contiguous_copies(graph)
        to_executorch.emit(graph, self.runtime)
        self._check_kernels(graph)

    def _look_for_earlier_faults(self, graph: Graph) -> None:
        """Checks for faults fixed since, ignoring partitioning: far quicker than lowering again."""
        for faults in (FAULTS, *(backend.faults for backend in self.backends)):
            fixed = ConditionCache(faults.fixed_by(self.runtime.release), self.runtime.release)
            failures = filter(None, (fixed(node, node.like) for node in edge_nodes_of(graph)))
            self.may_be_wrong_earlier |= any(f.outcome is Outcome.WRONG_RESULTS for f in failures)

    def _check_the_dialect(self, graph: Graph) -> None:
        if self._is_edge:
            return
        first, known = self.backends[0], dict[Node, Failure | None]()
        for node in edge_nodes_of(graph):
            if node.like not in known:
                failure = kernels.outside_the_dialect(node, self.runtime)
                is_not_core = failure and failure.cause is Cause.KERNEL
                is_exempt = is_not_core and first.may_keep(node.operator.full_name)
                known[node.like] = None if is_exempt or node.like.unknown_reason else failure
            if failure := known[node.like]:
                self._outside.append((node, failure))

    def _judge_the_dialect(self) -> None:
        """Reports what the edge dialect check refuses, unless the recipe skips that check."""
        recipe, failing = self.runtime.recipe, {node for node, _ in self.failures}
        is_checked = all(recipe in backend.checks_ir_validity for backend in self.backends)
        has_a_way = any(len(backend.checks_ir_validity) == 1 for backend in self.backends)
        for edge_node, failure in self._outside:
            is_about_dtypes = failure.cause is Cause.ARGUMENTS
            if is_checked:
                is_avoided = has_a_way and not is_about_dtypes and edge_node.origin not in failing
                self._note(edge_node, failure._replace(is_avoided_by_the_recipe=is_avoided))
            elif is_about_dtypes and edge_node not in self.taken and not edge_node.removed:
                self._note(edge_node, unknown(f"whether a kernel runs it, as {failure.reason}"))

    def _partition(self, graph: Graph, backend: Backend) -> None:
        nodes, refusals = edge_nodes_of(graph), Refusals()
        is_closed = graph is not self.graph and not backend.enters_branches
        for node in nodes:
            if is_closed:
                refusals[node] = Refusal(f"it {_IN_A_BRANCH}")
            elif refusal := backend.refusal(node, node.like):
                refusals[node] = refusal
        groups = [] if is_closed else list(backend.regroup(graph, refusals))
        calls = []
        for members in partitions.calls_in(graph, refusals, groups):
            if refusal := backend.refusal_of_a_call(members):
                refusals |= dict.fromkeys(members, refusal)
            else:
                calls.append(members)
        self._note_calls(calls, backend)
        if backend is self.backends[-1] and not self._is_edge:
            for node in nodes:
                if node in refusals and self.backends[0].must_delegate(node):
                    self._note(node, left_whole(node, refusals[node], is_closed))
        self.refusals |= refusals
        if backend is self.backends[0]:
            self._check_samples(graph)
        partitions.collapse(graph, calls, backend.delegate or "", self.runtime.release)

    def _note_calls(self, calls: list[list[EdgeNode]], backend: Backend) -> None:
        taken = {node: index for index, call in enumerate(calls, self._calls) for node in call}
        self.taken |= taken
        self._calls += len(calls)
        for member in taken:
            if failure := backend.fault(member, member.like):
                self._note(member, failure, is_about_arguments=True)
        for node, failure in backend.faults_among_neighbours(taken):  # type: ignore[arg-type]
            self._note(node, failure)

    def _check_samples(self, graph: Graph) -> None:
        for node, sample, failure in layouts.sample_failures(
            graph, self.taken, self.runtime.release
        ):
            if graph is self.graph and self._note(node, failure):
                self.samples[self.failures[-1][0]] = self._inputs[graph.inputs.index(sample)]

    def _check_kernels(self, graph: Graph) -> None:
        fault, missing = self._kernel_fault, dict[Node, Failure | None]()
        for node in edge_nodes_of(graph):
            if node.like not in missing:
                lacking = linking.missing_kernel(node.operator, self.runtime, is_lowered=False)
                lacking = lacking or linking.missing_dtype(node, self.runtime)
                missing[node.like] = (
                    unknown(node.like.unknown_reason) if node.like.unknown_reason else lacking
                )
            if failure := missing[node.like]:
                self._note(node, failure)
            elif failure := fault(node, node.like):
                self._note(node, failure, is_about_arguments=True)

    def _note(self, node: Node, failure: Failure, is_about_arguments: bool = False) -> bool:
        """Records the failure if it applies, and says so. Rough arguments prove no failure."""
        assert isinstance(node, EdgeNode)
        if is_about_arguments and node.like.is_approximate:
            return False
        if holds := failure.holds_in(self.runtime.release):
            self.failures.append((node.origin, failure))
        else:
            self.may_be_wrong_earlier |= failure.outcome is Outcome.WRONG_RESULTS
        return holds


def left_whole(node: EdgeNode, refusal: Refusal, is_in_a_branch: bool) -> Failure:
    title, advice = node.operator.title, refusal.advice
    reason = f"the partitioner keeps {title} whole and then leaves it, as {refusal.reason}"
    if is_in_a_branch:
        advice = "compute both branches, and choose with torch.where"
    return crash(reason, advice, left_whole)


def _fold_round_trips(graph: Graph) -> None:
    quantizes = [node for node in graph if node.op is Op.QUANTIZE]
    for node in quantizes:
        found, using = quantization.round_trip.at(node), quantization.parameters(node)
        if found and using and using == quantization.parameters(found.node("floats")):
            redirect(node.output, found["integers"])
    if quantizes:
        drop_unused(graph)
