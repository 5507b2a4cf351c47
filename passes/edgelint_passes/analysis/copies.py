"""Values that are copies of one another.

XNNPACK drops every clone inside a delegate. If two copies of one tensor then leave the delegate,
lowering fails, and if the copy of an input leaves it, the result is wrong.
"""

from edgelint_passes.graph import Node, Value

_MAX_FAMILY = 64


def would_leave_twin_copies(old: Value, new: Value) -> bool:
    """Whether making the users of `old` use `new` would leave a clone in such a place."""
    if _is_copy(old.producer):
        return False  # the two are copies of each other already
    family = _family(old) | _family(new)
    clones = [value for value in family if _is_copy(value.producer)]
    if not clones:
        return False
    if len(family) > _MAX_FAMILY or any(value.is_output for value in clones):
        return True
    readers = (each for value in clones for each in value.readers if each is not old.producer)
    if all("xnnpack" in each.operator.flags for each in readers):
        return False  # a clone goes into the delegate of its readers
    read = {
        new if value is old else value
        for value in family
        if any(not _is_copy(each) and each is not old.producer for each in value.readers)
    }
    return len(read) > 1


def _is_copy(node: Node | None) -> bool:
    return bool(node and node.op in ("clone", "dropout"))


def _family(value: Value) -> set[Value]:
    """The value, what it is a copy of, and their copies."""
    found, pending = {value}, [value]
    for member in pending:
        near = [user.output for user in member.users if _is_copy(user)]
        near += [member.producer.input] if member.producer and _is_copy(member.producer) else []
        pending += [each for each in near if each not in found]
        found.update(near)
        if len(found) > _MAX_FAMILY:
            break
    return found
