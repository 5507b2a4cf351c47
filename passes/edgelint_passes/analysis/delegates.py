"""Follows a value into and out of the graph of a delegate call."""

from edgelint_passes.ir import CONVERSIONS, Graph, Node, Role, Value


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


def work_on_weights(graph: Graph) -> list[Node]:
    """The nodes of a lowered graph, in its delegates too, that depend on no input."""
    constants = {value for value in graph.inputs if value.is_stored and not value.is_mutated}
    work = []

    def follow(node: Node) -> None:
        # A quantized weight is meant to stay small.
        is_foldable = node.operator.is_pure and node.op not in CONVERSIONS
        if is_foldable and constants.issuperset(node.inputs):
            constants.update(value for value in node.outputs if value.type.is_static)
            work.append(node)

    for node in graph:
        if not (inner := node.delegated):
            follow(node)
            continue
        given = zip(inner.inputs, node.inputs, strict=False)
        constants.update(own for own, outer in given if outer in constants)
        constants.update(value for value in inner.inputs if value.is_stored)
        for member in inner:
            follow(member)
        results = zip(node.outputs, inner.outputs, strict=False)
        constants.update(outer for outer, own in results if own in constants)
    return work
