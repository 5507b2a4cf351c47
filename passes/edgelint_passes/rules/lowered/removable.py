"""What other rules would remove from a lowered graph. Not itself a rule."""

from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.rewrite.edits import Insert, Redirect, Remove
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match


def removable_nodes(graph: Context) -> dict[Node, Match]:
    """The nodes that a fix before lowering would take away, each with the match that has it."""
    gone: dict[Node, Match] = {}
    still_read: set[Value] = set()
    nodes = list(graph)
    removers = [rule for rule in graph.all_rules if rule.closes_splits]
    found = (rule.check(n, graph) for n in nodes for rule in removers if n.op in rule.roots)
    for match in filter(None, found):
        for edit in match.fix.edits if match.fix else ():
            if isinstance(edit, Remove):
                gone.setdefault(edit.node, match)
            elif isinstance(edit, Redirect | Insert):
                still_read.update([edit.new] if isinstance(edit, Redirect) else edit.node.inputs)
    for node in reversed(nodes):
        users = [user for value in node.outputs for user in value.users]
        is_orphan = (
            users and all(user in gone for user in users) and still_read.isdisjoint(node.outputs)
        )
        if is_orphan and node.operator.is_pure:
            gone.setdefault(node, gone[users[0]])
    return gone
