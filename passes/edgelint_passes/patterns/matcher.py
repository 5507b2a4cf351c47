"""Finds a declared pattern at a node, and refuses a match that would be wrong to rewrite.

@pattern
def hard_swish(x: Var) -> Expression:
    return x * call(Op.RELU6)(x + 3) / 6

if found := hard_swish.at(node, graph):
    ...  # found["x"], found.nodes
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from edgelint_passes.ir import Node, Value
from edgelint_passes.patterns.expressions import Bound, Expression, Var


class Writes(Protocol):
    """What the matcher asks of a graph in which tensors can be written."""

    def has_no_later_write(self, *path: Node) -> bool: ...

    def can_skip(self, first: Node, second: Node) -> bool: ...


class Found:
    def __init__(self, bound: Bound) -> None:
        self._names = bound.names
        self.nodes = bound.nodes  # from the last one back

    def __getitem__(self, name: str) -> Any:
        """None for a name in a branch that was not taken."""
        return self._names.get(name)

    def node(self, name: str) -> Node:
        """The one that makes the value of that name."""
        maker: Node = self._names[name].producer
        return maker


class Pattern:
    """Its inner values are never written, and nothing outside it names or reads them."""

    def __init__(self, declared: Callable[..., Expression]) -> None:
        code = declared.__code__
        self._expression = declared(*map(Var, code.co_varnames[: code.co_argcount]))

    def at(self, node: Node, graph: Writes | None = None) -> Found | None:
        """`node` is its last. Without `graph`, nothing may be written, as in a lowered graph."""
        for bound in self._expression.bind(node.outputs[0], Bound({}, ())) if node.outputs else ():
            if bound.nodes and self.allows(bound.nodes, graph):
                return Found(bound)
        return None

    def of(self, value: Value, graph: Writes | None = None) -> Found | None:
        """The same for the nodes that make an operand, which others may read too."""
        for bound in self._expression.bind(value, Bound({}, ())):
            if _are_transparent(bound.nodes, graph):
                return Found(bound)
        return None

    def allows(self, nodes: Sequence[Node], graph: Writes | None) -> bool:
        inner = (value for node in nodes[1:] for value in node.outputs)
        is_private = all(user in nodes for value in inner for user in value.readers)
        return is_private and can_look_through(nodes, graph)


class Lookthrough(Pattern):
    """For a rewrite that only reads past the inner nodes, so that others may read them too."""

    def allows(self, nodes: Sequence[Node], graph: Writes | None) -> bool:
        return can_look_through(nodes, graph)


class ViewPair(Pattern):
    """Two views in a row, which may be written, since both then show the same write."""

    def allows(self, nodes: Sequence[Node], graph: Writes | None) -> bool:
        second, first = nodes
        return can_look_through(nodes, None) and (graph is None or graph.can_skip(first, second))


def can_look_through(nodes: Sequence[Node], graph: Writes | None) -> bool:
    """Whether the first of the nodes could read what the others read, in place of their results."""
    return _are_transparent(nodes[1:], graph)


def _are_transparent(nodes: Sequence[Node], graph: Writes | None) -> bool:
    if any(value.must_stay for node in nodes for value in node.outputs):
        return False
    return graph is None or graph.has_no_later_write(*nodes)


pattern, lookthrough, view_pair = Pattern, Lookthrough, ViewPair
