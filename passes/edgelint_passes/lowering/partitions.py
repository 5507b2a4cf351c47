"""Groups what a backend takes into delegate calls, as ExecuTorch's partitioner does.

It works from the outputs backward, and puts an operator into the latest call that it can join
without making a cycle. That gives every operator a stage: the outputs have 0, delegate calls have
the odd numbers, and the CPU work between them the even ones. An operator's stage is the least of
its kind that none of its users' exceeds.
"""

from collections.abc import Container, Sequence

from edgelint_passes.ir import operators
from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.ir.model import Delegate
from edgelint_passes.lowering import node_order
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.releases import Release

_MAX_ROUNDS = 4  # a group that a CPU operator runs through would never settle


def calls_in(
    graph: Graph, on_cpu: Container[Node], groups: Sequence[Sequence[Node]]
) -> list[list[EdgeNode]]:
    """The members of each delegate call."""
    parts, least = edge_nodes_of(graph), dict[Node, int]()
    for _ in range(_MAX_ROUNDS):
        stages = {graph.output: 0}
        for part in reversed(parts):
            stage = least.get(part, 0)
            for value in part.outputs:
                for user in value.users:
                    if stages[user] > stage:
                        stage = stages[user]
            stages[part] = stage + (stage % 2 == (part in on_cpu))
        torn = [group for group in groups if len({stages[each] for each in group}) > 1]
        for group in torn:
            least |= dict.fromkeys(group, max(stages[each] for each in group))
        if not torn:
            break
    calls: dict[int, list[EdgeNode]] = {}
    for part in parts:
        if stages[part] % 2:
            calls.setdefault(stages[part], []).append(part)
    return list(calls.values())


def collapse(
    graph: Graph, calls: Sequence[Sequence[EdgeNode]], backend: str, release: Release
) -> None:
    """Replaces the members of each call by one node, and puts the nodes in their new order."""
    for members in calls:
        inside = set(members)
        results: list[Value] = []
        arguments: dict[Value, None] = {}
        for part in members:
            for value in part.inputs:
                if value.producer not in inside:
                    arguments[value] = None
                    value.users.pop(part, None)
            for value in part.outputs:
                if not inside.issuperset(value.users):
                    results.append(value)
                    last = part
        for value in results:
            value.users = {user: None for user in value.users if user not in inside}
        args = {"delegate": Delegate(backend), **{str(n): v for n, v in enumerate(arguments, 1)}}
        anchor = last if results else members[-1]
        graph.insert(EdgeNode(operators.DELEGATE, args, results, anchor.origin), anchor)
        for part in members:
            part.previous.next, part.next.previous = part.next, part.previous
    if calls:
        node_order.sort(graph, release)
