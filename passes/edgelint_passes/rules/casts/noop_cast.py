from edgelint_passes.editing.edits import bypass
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class NoopCast(Rule):
    """A cast that keeps the dtype, the device and the layout.

    It usually comes from code written for mixed precision and exported in one precision.

        y = x.to(torch.float32)  # x is float32 already

    A cast is kept when it serves as a copy that something needs.
    """

    name = "noop-cast"
    usual = Variant(Pattern.IDLE_CAST)
    impact = Impact.DELEGATION
    fix_kind = FixKind.BYPASS
    roots = (Op.CAST,)
    advice = "drop the cast, or make it only when the dtype differs"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.args.get("pin_memory") or not graph.is_noop(node):
            return None
        message = f"casts {node.input.type} to the type that it already has"
        return self.match(node, message, Fix.safe(bypass(node)))
