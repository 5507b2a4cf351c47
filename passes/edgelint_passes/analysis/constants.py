"""Which values are the same on every call."""

from edgelint_passes.analysis.aliasing import NEVER, Aliasing
from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.ir.op import Op

_READS_ONLY_THE_SHAPE = (
    Op.FULL_LIKE,
    Op.ZEROS_LIKE,
    Op.ONES_LIKE,
    Op.NEW_FULL,
    Op.NEW_ZEROS,
    Op.NEW_ONES,
)
_MAX_STEPS = 256


class Constants:
    def __init__(self, graph: Graph, aliasing: Aliasing) -> None:
        self._aliasing = aliasing
        self._known: dict[Value, bool] = {}
        fixed = {value for value in graph.inputs if value in self}
        for node in graph:
            if fixed.issuperset(needed_by(node)):
                self._learn(node)
                fixed.update(filter(self._known.get, node.outputs))

    def __contains__(self, value: Value) -> bool:
        if value.producer is None:
            is_steady = self._aliasing[value].last_write == NEVER and not value.is_mutated
            return value.is_stored and is_steady and not value.is_shared
        if value.producer.is_new and value not in self._known:
            self._learn(value.producer)
        return self._known.get(value, False)

    def _learn(self, node: Node) -> None:
        is_constant = node.operator.is_pure and all(v in self for v in needed_by(node))
        for value in node.outputs:
            self._known[value] = (
                is_constant
                and value.is_tensor
                and value.type.is_static
                and self._aliasing[value].last_write == NEVER
            )


def needed_by(node: Node) -> list[Value]:
    """The inputs whose elements a node reads."""
    return node.inputs[1:] if node.op in _READS_ONLY_THE_SHAPE else node.inputs


def bytes_freed_by(stored: Value) -> int:
    """The size of the weights that nothing would need, were this value stored."""
    dead: set[Node] = set()
    unneeded, pending = {stored}, [stored]
    for value in pending:  # a value comes up again for each of its users that goes
        if not value.pinned and all(user in dead for user in value.users):
            unneeded.add(value)
        node = value.producer
        if node is None or node in dead or len(pending) > _MAX_STEPS:
            continue
        if all(each in unneeded or not (each.users or each.pinned) for each in node.outputs):
            dead.add(node)
            pending += node.inputs
    return sum(each.type.nbytes for each in unneeded if each.is_tensor and not each.producer)
