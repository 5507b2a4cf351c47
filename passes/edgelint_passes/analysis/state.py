"""Which inputs carry their contents from one call to the next, or to another method."""

from collections.abc import Sequence

from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.ir import Graph, Node, Op, Program, Role, Value

_OVERWRITE = (Op.COPY, Op.FILL, Op.ZERO, Op.FULL_LIKE, Op.ZEROS_LIKE)


def carried_state(graph: Graph) -> dict[Value, Node]:
    """The inputs that are written and whose old contents are read, each with its first reader."""
    written = written_inputs(graph) | {value for value in graph.inputs if value.is_mutated}
    carried = {}
    for value in filter(written.__contains__, graph.inputs):
        for reader in value.readers:
            if reader.operator.functional_op not in _OVERWRITE or reader.input is not value:
                carried[value] = reader
            if value in carried or reader.operator.writes:
                break
    return carried


def mark_shared_state(programs: Sequence[Program], methods: Sequence[Program] | None) -> None:
    """Mark the state that a method writes. Without the list of all methods, any buffer may be."""
    written: set[str] = set()
    for method in methods or ():
        written |= {value.state_name for value in written_inputs(method.graph, with_unknown=True)}
        written |= {value.state_name for value in method.state if value.is_mutated}
    for value in (value for program in programs for value in program.state):
        is_unknown = methods is None and value.role is Role.BUFFER
        value.is_shared |= not value.is_literal and (is_unknown or value.state_name in written)


def written_inputs(graph: Graph, with_unknown: bool = False) -> set[Value]:
    """The inputs that are surely written, and if asked, those that a custom operator may write."""
    if all(node.operator.is_known and not node.operator.writes for node in graph):
        return set()
    bases = {value: value for value in graph.inputs}
    written: set[Value] = set()
    for node in graph:
        targets = written_by(node) if node.operator.writes else []
        if with_unknown and not node.operator.is_known and not node.subgraphs:
            targets = list(node.inputs)
        for subgraph in node.subgraphs:
            inner = written_inputs(subgraph, with_unknown)
            pairs = zip(reversed(node.inputs), reversed(subgraph.inputs), strict=False)
            targets += [operand for operand, parameter in pairs if parameter in inner]
        written.update(bases[value] for value in targets if value in bases)
        is_alias = node.operator.aliases and (with_unknown or node.op not in (Op.CLONE, Op.CAST))
        if is_alias and node.inputs and node.inputs[0] in bases:
            bases.update(dict.fromkeys(node.outputs, bases[node.inputs[0]]))
    return written
