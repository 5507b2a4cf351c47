"""The order in which ExecuTorch leaves a graph's nodes, once it has cut out a delegate call.

It decides how long each tensor lives, and so the size of the arena.
"""

import heapq
from collections import deque
from collections.abc import Iterator

from edgelint_passes.ir import Graph, Node, Op, Value
from edgelint_passes.lowering.releases import Release


def sort(graph: Graph, release: Release) -> None:
    nodes = list(graph)
    ordered = list(_by_position(nodes) if release >= Release(1, 6) else _by_depth(graph, nodes))
    previous = graph.output
    for position, node in enumerate([*ordered, graph.output]):
        node.position, node.previous, previous.next, previous = position, previous, node, node


def _by_position(nodes: list[Node]) -> Iterator[Node]:
    """Topological order that takes, of the ready nodes, the earliest in the graph."""
    places = {node: place for place, node in enumerate(nodes)}
    waiting = {node: len({value for value in node.inputs if value.producer}) for node in nodes}
    ready = [places[node] for node in nodes if not waiting[node]]
    while ready:
        yield (node := nodes[heapq.heappop(ready)])
        for user in (user for value in node.outputs for user in value.users if user in places):
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, places[user])


def _by_depth(graph: Graph, nodes: list[Node]) -> Iterator[Node]:
    """Topological order that takes, of the ready nodes, the one that has waited longest."""
    places = {node: place for place, node in enumerate(nodes)}
    waiting = {node: len(set(node.inputs)) for node in nodes}
    sources = dict.fromkeys(value for node in nodes for value in node.inputs if not value.producer)
    queue: deque[Node | Value] = deque(sorted(sources, key=lambda value: not value.is_stored))
    queue += (node for node in nodes if not waiting[node])
    while queue:
        item = queue.popleft()
        if isinstance(item, Node):
            yield item
            if item.op is Op.DELEGATE or len(item.outputs) != 1:
                queue += item.outputs  # FX has a getitem node for each result
                continue
            item = item.output
        for user in sorted(filter(places.__contains__, item.users), key=places.__getitem__):
            waiting[user] -= 1
            if not waiting[user]:
                is_urgent = "scalar" in user.operator.flags or user.op is Op.SCALAR_TENSOR
                (queue.appendleft if is_urgent else queue.append)(user)
