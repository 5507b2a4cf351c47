"""Follows a value into and out of the graph of a delegate call."""

from edgelint_passes.ir import Node, Role, Value


def outside(value: Value) -> Value:
    """For an input of a delegate's graph, the argument of its call. Otherwise the value."""
    user = next(iter(value.users), None) if value.role is Role.USER else None
    call = user and user.delegate_call
    return call.inputs[call.delegated.inputs.index(value)] if call and call.delegated else value


def definition(value: Value) -> Value:
    """The same tensor, in the graph that computes or stores it."""
    while True:
        value = outside(value)
        call = value.producer
        if not (call and call.delegated):
            return value
        value = call.delegated.outputs[call.outputs.index(value)]


def readers_of(value: Value) -> list[Node]:
    """The nodes that read a value, inside delegates too. The program's output node counts."""
    readers, forms = [], [value]
    for form in forms:
        for user in form.readers:
            call, inner = user.delegate_call, user.delegated
            if inner:
                forms += [inner.inputs[n] for n, x in enumerate(user.inputs) if x is form]
            elif call and call.delegated and user is call.delegated.output:
                forms += [call.outputs[n] for n, x in enumerate(user.inputs) if x is form]
            else:
                readers.append(user)
    return readers
