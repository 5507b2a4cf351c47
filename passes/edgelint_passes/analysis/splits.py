"""The stretches of CPU work between two calls of one backend."""

from collections.abc import Iterator
from typing import NamedTuple

from edgelint_passes.ir import Graph, Node, Op, Value


class Split(NamedTuple):
    backend: str
    operators: list[Node]
    blockers: list[Node]  # those that wait for the first call, and so cannot run before it


def splits_in(graph: Graph) -> Iterator[Split]:
    backend, between = None, Split("", [], [])
    waiting: set[Value] = set()
    for node in graph:
        if node.op is Op.DELEGATE:
            if node.args["delegate"].backend == backend and between.operators:
                yield between
            backend, waiting = node.args["delegate"].backend, set(node.outputs)
            between = Split(backend, [], [])
            continue
        is_blocker = any(value in waiting for value in node.inputs)
        waiting.update(node.outputs if is_blocker else ())
        if node.operator.is_kernel:
            between.operators.append(node)
            between.blockers.extend([node] if is_blocker else [])
