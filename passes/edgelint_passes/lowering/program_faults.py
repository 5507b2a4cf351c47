"""Failures on every target that come from how a program was written or exported."""

from collections.abc import Iterator

from edgelint_passes.ir import Dialect, Node, Op, Program, Role, Value, sizes
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.edge import EdgeGraph
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome

_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_NO_COPIES = (Op.SLICE, Op.ALIAS)


def _stops(reason: str, advice: str, cause: Cause = Cause.ARGUMENTS) -> Failure:
    return Failure(Outcome.FAILS_TO_LOWER, cause, reason, advice)


def failures_of(
    program: Program, edge: EdgeGraph, backend: Backend
) -> Iterator[tuple[Node, Failure]]:
    results = program.graph.output.inputs
    if results and not any(result.is_tensor for result in results):
        reason = "it returns only numbers, and memory planning needs a tensor"
        yield results[0].producer or program.graph.output, _stops(reason, "return a tensor")
    if edge.written and program.dialect is Dialect.ATEN:
        yield from written_with_gradients(edge)
        yield from _written_under_two_names(program, edge)
        yield from copied_between_buffers(program, edge)
    for node in (node for node in program.graph if node.operator.title in _RECURRENT):
        yield from _of_a_dynamic_length(node, backend)


def _of_a_dynamic_length(layer: Node, backend: Backend) -> Iterator[tuple[Node, Failure]]:
    if layer.operator.is_known and "batch_first" in layer.args and layer.input.shape[2:]:
        length = layer.input.shape[layer.args["batch_first"]]
        is_unrolled = not backend.may_keep(layer.operator.full_name)
        if is_unrolled and not isinstance(length, int):
            steps, title = sizes.example(length), layer.operator.title
            reason = (
                f"lowering unrolls {title}, which fixes its dynamic length at the sample's {steps}"
            )
            advice = "export one step that takes and returns the state, and loop in the app"
            yield layer, Failure(Outcome.FAILS_TO_RUN, Cause.DYNAMIC_SIZE, reason, advice)


def copied_between_buffers(program: Program, edge: EdgeGraph) -> Iterator[tuple[Node, Failure]]:
    """Lowering drops a whole copy into a buffer, and names its source as the buffer's new value.

    It then writes the buffers back in their own order, and takes a new value that is itself a
    buffer to have been written in place.
    """
    own = dict(zip(edge.inputs, program.graph.inputs, strict=False))
    written = {t: _copied_from(value) for t, value in edge.written if t.role is Role.BUFFER}
    advice, seen = "copy a clone, as in older.copy_(newer.clone())", dict[Value, Value]()
    for target, value in edge.written:
        source = written.get(target, value)
        base = source
        while base.producer and base.producer.op is Op.VIEW:
            base = base.producer.input
        is_overwritten = base in written and edge.inputs.index(base) < edge.inputs.index(target)
        name, other = target.state_name, seen.setdefault(source, target)
        if target not in written or base is target:
            continue
        if other is not target:
            reason = f"{other.state_name} and {name} are given the same tensor"
            failure = _stops(reason, advice)
        elif source.role is Role.BUFFER and is_overwritten:
            failure = _stops(f"{name} takes the old contents of {source.state_name}", advice)
        elif source.role is Role.BUFFER or is_overwritten:
            reason = f"lowering loses the copy of {base.state_name} into {name}"
            failure = Failure(Outcome.WRONG_RESULTS, Cause.ARGUMENTS, reason, advice)
        else:
            continue
        writers = (node for node in reversed(list(program.graph)) if node.operator.title == "copy_")
        copy = next((n for n in writers if _base_of(n.input) is own[target]), None)
        yield copy or program.graph.output, failure._replace(condition=copied_between_buffers)


def _copied_from(value: Value) -> Value:
    while (node := value.producer) and (source := _whole_source_of(node)):
        value = source
    return value


def _whole_source_of(node: Node) -> Value | None:
    """The tensor that a node only passes on, as a copy or as a slice of all of it does."""
    is_a_copy = node.op is Op.COPY or node.operator.title == "slice_scatter"
    source = node.args["src"] if is_a_copy else node.input if node.op in _NO_COPIES else None
    is_whole = source and (source.shape, source.dtype) == (node.output.shape, node.output.dtype)
    return source if is_whole else None


def _base_of(value: Value) -> Value:
    while value.producer and value.producer.operator.aliases:
        value = value.producer.input
    return value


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
