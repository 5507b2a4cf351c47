"""Groups what a backend takes into delegate calls, as ExecuTorch's partitioner does.

It works from the outputs backward, and puts an operator into the latest call that it can join
without making a cycle. That gives every operator a stage: the outputs have 0, delegate calls have
the odd numbers, and the CPU work between them the even ones. An operator gets the lowest stage
of the right parity that is not below that of any of its users.
"""

from collections.abc import Container, Sequence

from edgelint_passes.ir import Graph, Node, Role, Value, operators
from edgelint_passes.ir.model import Delegate
from edgelint_passes.lowering import node_order
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.releases import Release

_MAX_ROUNDS = 4  # a group that a CPU operator runs through would never settle


def calls_in(
    graph: Graph, on_cpu: Container[Node], groups: Sequence[Sequence[Node]]
) -> list[list[EdgeNode]]:
    """The members of each delegate call."""
    nodes, least = edge_nodes_of(graph), dict[Node, int]()
    for _ in range(_MAX_ROUNDS):
        stages = {graph.output: 0}
        for node in reversed(nodes):
            stage = least.get(node, 0)
            for value in node.outputs:
                for user in value.users:
                    if stages[user] > stage:
                        stage = stages[user]
            stages[node] = stage + (stage % 2 == (node in on_cpu))
        torn = [group for group in groups if len({stages[member] for member in group}) > 1]
        for group in torn:
            least |= dict.fromkeys(group, max(stages[member] for member in group))
        if not torn:
            break
    calls: dict[int, list[EdgeNode]] = {}
    for node in nodes:
        if stages[node] % 2:
            calls.setdefault(stages[node], []).append(node)
    return list(calls.values())


def collapse(
    graph: Graph, calls: Sequence[Sequence[EdgeNode]], backend: str, release: Release
) -> None:
    """Moves the members of each call into its graph, and puts the nodes in their new order."""
    for members in calls:
        inside = set(members)
        leaving = (
            node for node in members[::-1] for x in node.outputs if not inside.issuperset(x.users)
        )
        anchor = next(leaving, members[-1])
        call = EdgeNode(operators.DELEGATE, {}, [], anchor.origin)
        graph.insert(call, anchor)
        inner = Graph(backend)
        given, results = _move(members, inside, inner, call)
        call.bind("delegate", Delegate(backend, graph=inner))
        for number, value in enumerate(given, 1):
            call.bind(str(number), value)
        call.link_inputs()
        inner.close(results)
        inner.place_in(call)
    if calls:
        node_order.sort(graph, release)


def _move(
    members: Sequence[EdgeNode], inside: set[EdgeNode], inner: Graph, call: Node
) -> tuple[list[Value], list[Value]]:
    """Moves the members into `inner`, and returns its arguments and results. Weights are shared."""
    own: dict[Value, Value] = {}  # the inner value for each one that enters or leaves the call
    given, results = [], []
    for node in members:
        node.previous.next, node.next.previous = node.next, node.previous
        for value in node.inputs:
            if value not in own and value.producer not in inside:
                own[value] = value if value.is_stored else _input_like(value)
                given.append(value)
                inner.inputs.append(own[value])
            if node in value.users and value in own:
                if own[value] is value or value.must_stay:  # an unknown argument may name it
                    del value.users[node]
                else:
                    node.replace_input(value, own[value])
        node.previous, node.next = inner.output.previous, inner.output
        node.previous.next = node.next.previous = node
        for place, value in enumerate(node.outputs):
            if not inside.issuperset(value.users):
                own[value] = node.outputs[place] = Value(value.name, value.type)
                own[value].producer, value.producer = node, call
                call.outputs.append(value)
                results.append(own[value])
    return given, results


def _input_like(argument: Value) -> Value:
    value = Value(argument.name, argument.type)
    value.role, value.size = Role.USER, argument.size
    return value
