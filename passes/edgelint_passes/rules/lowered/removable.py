"""What other rules would remove from a lowered graph. Not itself a rule."""

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import Insert, Redirect, Remove
from edgelint_passes.graph import Node, Value
from edgelint_passes.rules.casts.cast_chain import CastChain
from edgelint_passes.rules.casts.noop_cast import NoopCast
from edgelint_passes.rules.copies.noop_alias import NoopAlias
from edgelint_passes.rules.copies.noop_clone import NoopClone
from edgelint_passes.rules.copies.noop_shape import NoopShape
from edgelint_passes.rules.speed.identity_arithmetic import IdentityArithmetic
from edgelint_passes.rules.speed.softmax_guard import SoftmaxGuard

_REMOVERS = (
    NoopCast(),
    CastChain(),
    NoopClone(),
    NoopAlias(),
    NoopShape(),
    IdentityArithmetic(),
    SoftmaxGuard(),
)


def removable_nodes(graph: Analysed) -> dict[Node, str]:
    """The nodes that a fix before lowering would take away, each with the rule that does it."""
    gone: dict[Node, str] = {}
    still_read: set[Value] = set()
    nodes = list(graph.graph)
    found = (rule.check(n, graph) for n in nodes for rule in _REMOVERS if n.op in rule.roots)
    for finding in filter(None, found):
        for edit in finding.fix.edits if finding.fix else ():
            if isinstance(edit, Remove):
                gone.setdefault(edit.node, finding.rule)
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
