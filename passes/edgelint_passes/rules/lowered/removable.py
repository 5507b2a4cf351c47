"""What other rules would remove from a lowered graph. Not itself a rule."""

from collections.abc import Sequence

from edgelint_passes.editing.edits import Insert, Redirect, Remove
from edgelint_passes.editing.forbidden_edits import is_allowed
from edgelint_passes.ir import Node, Value
from edgelint_passes.rules.context import Context, NodeRule
from edgelint_passes.rules.kinds import FixKind
from edgelint_passes.rules.match import Match


def is_fixable_in_place(match: Match, rule: NodeRule, graph: Context) -> bool:
    if match.fix is None or rule.fix_kind is FixKind.BEFORE_LOWERING:
        return False
    from edgelint_passes.editing.pte_limits import fits_the_file

    return is_allowed(match.fix.edits, graph) and fits_the_file(match.fix.edits, graph)


def removable_nodes(graph: Context, nodes: Sequence[Node]) -> dict[Node, Match]:
    """Maps each node that a fix would remove to that fix's match. `nodes` are in graph order."""
    gone: dict[Node, Match] = {}
    still_read: set[Value] = set()
    removers = [rule for rule in graph.all_rules if rule.fix_kind is FixKind.BYPASS]
    for rule, node in ((r, n) for n in nodes for r in removers if n.op in r.roots):
        match = rule.check(node, graph)
        if match is None or match.fix is None:
            continue
        needs_lowering = graph.program.is_lowered and not is_fixable_in_place(match, rule, graph)
        for edit in match.fix.edits:
            if isinstance(edit, Remove):
                gone.setdefault(edit.node, match._replace(needs_lowering=needs_lowering))
            elif isinstance(edit, Redirect | Insert):
                still_read.update([edit.new] if isinstance(edit, Redirect) else edit.node.inputs)
    for node in reversed(nodes):
        users = [user for value in node.outputs for user in value.readers]
        is_orphan = users and all(user in gone for user in users)
        if is_orphan and still_read.isdisjoint(node.outputs) and node.operator.is_pure:
            gone.setdefault(node, gone[users[0]])
    return gone
