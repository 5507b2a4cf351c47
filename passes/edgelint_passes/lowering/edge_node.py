"""The nodes of a predicted graph."""

from collections.abc import Iterable
from typing import Any

from edgelint_passes.ir import Graph, Node, Operator, Value
from edgelint_passes.ir.operators import REQUIRED


class EdgeNode(Node):
    """One edge operator that a node of the model becomes.

    Nodes that repeat one call, as a model's layers do, share one representative node, `like`.
    Whatever depends only on the call is computed once, and cached under it.
    """

    __slots__ = ("is_approximate", "like", "origin", "unknown_reason")

    def __init__(
        self, operator: Operator, args: dict[str, Any], outputs: list[Value], origin: Node
    ) -> None:
        Node.__init__(self, origin.name, operator, args, outputs, origin.meta)
        self.origin, self.like = origin, self
        self.is_approximate = False  # its arguments or its shape may be those of another call
        self.unknown_reason: str | None = None  # what could not be predicted about it

    def derived(self, operator: Operator, args: dict[str, Any], results: list[Value]) -> Node:
        defaults = {
            name: None if default is REQUIRED else default
            for name, default in operator.defaults.items()
        }
        node = EdgeNode(operator, defaults | args, results, self.origin)
        node.is_approximate, node.unknown_reason = self.is_approximate, self.unknown_reason
        return node

    def become(self, operator: Operator) -> None:
        self.operator, self.op, self.like = operator, operator.op, self


def edge_nodes_of(nodes: Iterable[Node]) -> list[EdgeNode]:
    return list(nodes)  # type: ignore[arg-type]


def redirect(old: Value, new: Value) -> None:
    for user in list(old.users):
        user.replace_input(old, new)


def drop_unused(graph: Graph) -> None:
    node = graph.output.previous
    while node is not graph.output:
        for value in node.outputs:
            if value.users:
                break
        else:
            if node.operator.is_known and not node.operator.writes:
                graph.remove(node)
        node = node.previous
