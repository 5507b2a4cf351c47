"""Finds a declared pattern at a node, and refuses a match that would be wrong to rewrite.

@pattern
def hard_swish(x: Var) -> Expression:
    return x * call(Op.RELU6)(x + 3) / 6

if found := hard_swish.at(node, graph):
    ...  # found["x"], found.nodes
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from edgelint_passes.ir import Node, Value
from edgelint_passes.patterns.expressions import Bindings, Expression, Var


class Writes(Protocol):
    """The questions about in-place writes that the matcher asks of a graph."""

    def has_no_later_write(self, *path: Node) -> bool: ...

    def can_skip(self, first: Node, second: Node) -> bool: ...


class Pattern:
    """Matches only if its inner values are never written, and nothing else names or reads them."""

    def __init__(self, declared: Callable[..., Expression]) -> None:
        code = declared.__code__
        self._expression = declared(*map(Var, code.co_varnames[: code.co_argcount]))

    def at(self, node: Node, graph: Writes | None = None) -> Bindings | None:
        """The match that ends at `node`. Omit `graph` only if nothing is written in place."""
        if not node.outputs:
            return None
        for bound in self._expression.bind(node.outputs[0], Bindings({}, ())):
            if bound.nodes and self.allows(bound.nodes, graph):
                return bound
        return None

    def of(self, value: Value, graph: Writes | None = None) -> Bindings | None:
        """The match that produces `value`. Nodes outside the match may read its values too."""
        for bound in self._expression.bind(value, Bindings({}, ())):
            if _are_transparent(bound.nodes, graph):
                return bound
        return None

    def allows(self, nodes: Sequence[Node], graph: Writes | None) -> bool:
        inner = (value for node in nodes[1:] for value in node.outputs)
        is_private = all(user in nodes for value in inner for user in value.readers)
        return is_private and can_look_through(nodes, graph)


class Lookthrough(Pattern):
    """A pattern whose inner values may have other readers, as its rewrite only bypasses them."""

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
