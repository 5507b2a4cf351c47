"""Failures on every target that come from how a program was written or exported."""

from collections.abc import Iterator

from edgelint_passes.ir import Dialect, Node, Op, Program, Role, Value
from edgelint_passes.lowering.edge import EdgeGraph
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome


def _stops(reason: str, advice: str, cause: Cause = Cause.ARGUMENTS) -> Failure:
    return Failure(Outcome.FAILS_TO_LOWER, cause, reason, advice)


def failures_of(program: Program, edge: EdgeGraph) -> Iterator[tuple[Node, Failure]]:
    results = program.graph.output.inputs
    if results and not any(result.is_tensor for result in results):
        reason = "it returns only numbers, and memory planning needs a tensor"
        yield results[0].producer or program.graph.output, _stops(reason, "return a tensor")
    if edge.written and program.dialect is Dialect.ATEN:
        yield from written_with_gradients(edge)
        yield from _written_under_two_names(program, edge)


def _written_under_two_names(program: Program, edge: EdgeGraph) -> Iterator[tuple[Node, Failure]]:
    """torch cannot make a graph functional that writes one of two inputs with the same memory."""
    own = dict(zip(edge.inputs, program.graph.inputs, strict=False))
    names: dict[object, list[Value]] = {}
    for value in program.state:
        names.setdefault(program.weights.storage_of(value) or value, []).append(value)
    for target, value in edge.written:
        sharing = names.get(program.weights.storage_of(own[target]), ()) if target.is_stored else ()
        if sharing[1:] and isinstance(value.producer, EdgeNode):
            name = min(sharing, key=lambda value: value.role is Role.CONSTANT).state_name
            reason = f"{name} is written, and export has given the program that tensor twice"
            advice = "export with strict=True, or reach the buffer only by its registered name"
            yield value.producer.origin, _stops(reason, advice)


def written_with_gradients(edge: EdgeGraph) -> Iterator[tuple[Node, Failure]]:
    """Lowering runs the graph on fake tensors, and autograd forbids writing into such a leaf."""
    carrying: set[Value] = {v for v in edge.inputs if v.requires_grad and v.role is Role.PARAMETER}
    if not carrying:
        return
    for node in edge_nodes_of(edge):
        if not carrying.isdisjoint(node.inputs) and node.origin.op is not Op.DETACH:
            carrying.update(value for value in node.outputs if value.dtype.is_float)
    for target, value in edge.written:
        if value in carrying and target.is_stored and isinstance(value.producer, EdgeNode):
            reason = f"{target.state_name} is written from weights that require gradients"
            failure = _stops(reason, "call model.requires_grad_(False) before you export")
            yield value.producer.origin, failure._replace(condition=written_with_gradients)
