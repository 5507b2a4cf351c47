from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import bypass
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class NoopCast(Rule):
    """A cast that keeps the dtype, the device and the layout.

    It usually comes from code written for mixed precision and exported in one precision.

        y = x.to(torch.float32)  # x is float32 already

    A cast is kept when it serves as a copy that something needs.
    """

    name = "noop-cast"
    roots = ("cast",)
    advice = "drop the cast, or make it only when the dtype differs"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        if node.args.get("pin_memory") or not graph.is_noop(node):
            return None
        message = f"casts {node.input.type} to the type that it already has"
        return self.finding(node, message, Fix.safe(bypass(node)))
