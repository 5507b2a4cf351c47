"""The stretches of CPU work between two calls of one backend."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from edgelint_passes.edits import Insert, Redirect, Remove
from edgelint_passes.findings import Finding
from edgelint_passes.graph import Graph, Node, Value


class Split(NamedTuple):
    backend: str
    operators: list[Node]
    blockers: list[Node]  # those that wait for the first call, and so cannot run before it


def splits_in(graph: Graph) -> Iterator[Split]:
    backend, between, waiting = None, Split("", [], []), set()
    for node in graph:
        if node.op == "delegate":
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


def removed_by(findings: Iterable[Finding], graph: Graph) -> dict[Node, str]:
    """The nodes that the findings' fixes would take away, each with the rule that does it."""
    gone: dict[Node, str] = {}
    still_read: set[Value] = set()
    for finding in findings:
        for edit in finding.fix.edits if finding.fix else ():
            if isinstance(edit, Remove):
                gone.setdefault(edit.node, finding.rule)
            elif isinstance(edit, Redirect | Insert):
                still_read.update([edit.new] if isinstance(edit, Redirect) else edit.node.inputs)
    for node in reversed(list(graph)):
        users = [user for value in node.outputs for user in value.users]
        is_orphan = (
            users and all(user in gone for user in users) and still_read.isdisjoint(node.outputs)
        )
        if is_orphan and node.operator.is_pure:
            gone.setdefault(node, gone[users[0]])
    return gone
