"""Values that are clones of one another."""

from edgelint_passes.ir import Node, Op, Value

MAX_FAMILY = 64


def is_copy(node: Node | None) -> bool:
    return bool(node and node.op in (Op.CLONE, Op.DROPOUT))


def family_of(value: Value) -> set[Value]:
    """The value, what it is a copy of, and their copies. The search ends past MAX_FAMILY."""
    family, pending = {value}, [value]
    for member in pending:
        near = [user.output for user in member.users if is_copy(user)]
        near += [member.producer.input] if member.producer and is_copy(member.producer) else []
        pending += [copy for copy in near if copy not in family]
        family.update(near)
        if len(family) > MAX_FAMILY:
            break
    return family
