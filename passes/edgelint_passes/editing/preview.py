"""What edits would do to a graph, worked out without making them."""

from collections.abc import Sequence

from edgelint_passes.editing.edits import Edit, Insert, Precompute, Redirect, Remove, SetArgument
from edgelint_passes.ir import Node, Value
from edgelint_passes.ir.graph import values_in


def changed_nodes(edits: Sequence[Edit]) -> tuple[list[Node], list[Node]]:
    """Returns the nodes that the edits would add, and those they would remove or leave unused."""
    added: list[Node] = []
    removed: dict[Node, None] = {}
    kept: set[Value] = set()  # values that get a new user
    released: list[Value] = []
    lost: set[tuple[Value, Node]] = set()
    for edit in edits:
        match edit:
            case Insert(node, _):
                added.append(node)
                kept.update(node.inputs)
            case Remove(node):
                removed[node] = None
                released += node.inputs
            case Redirect(value, _) | Precompute(value):
                kept.update(edit[1:])
                lost.update((value, user) for user in value.users)
                released.append(value)
            case SetArgument(node, name, argument):
                kept.update(values_in(argument))
                lost.update((value, node) for value in values_in(node.args[name]))
                released += values_in(node.args[name])

    def is_needed(value: Value) -> bool:
        users = (user for user in value.readers if (value, user) not in lost)
        return value in kept or value.must_stay or any(user not in removed for user in users)

    for value in released:
        maker = value.producer
        is_unused = maker and maker.operator.is_pure and not any(map(is_needed, maker.outputs))
        if maker and is_unused and maker not in removed:
            removed[maker] = None
            released += maker.inputs
    return added, list(removed)
