"""Which inputs carry their contents from one call to the next."""

from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.graph import Graph, Node, Value

_OVERWRITE = ("copy", "copy_", "fill", "fill_", "zero_", "full_like", "zeros_like")


def carried_state(graph: Graph) -> dict[Value, Node]:
    """The inputs that are written and whose old contents are read, each with its first reader."""
    written = _written_inputs(graph) | {value for value in graph.inputs if value.is_mutated}
    carried = {}
    for value in filter(written.__contains__, graph.inputs):
        for reader in value.readers:
            if reader.op not in _OVERWRITE or reader.input is not value:
                carried[value] = reader
            if value in carried or reader.operator.writes:
                break
    return carried


def _written_inputs(graph: Graph) -> set[Value]:
    """Those that are surely written, which is narrower than what the alias analysis fears."""
    bases = {value: value for value in graph.inputs}
    written: set[Value] = set()
    for node in graph:
        targets = written_by(node) if node.operator.writes else []
        for subgraph in node.subgraphs:
            inner, operands = _written_inputs(subgraph), reversed(node.inputs)
            targets += [
                a for a, b in zip(operands, reversed(subgraph.inputs), strict=False) if b in inner
            ]
        written.update(bases[value] for value in targets if value in bases)
        if (
            node.operator.aliases
            and node.op not in ("clone", "cast")
            and node.inputs
            and node.inputs[0] in bases
        ):
            bases.update(dict.fromkeys(node.outputs, bases[node.inputs[0]]))
    return written
