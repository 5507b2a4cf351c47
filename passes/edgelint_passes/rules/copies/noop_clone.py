from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import bypass
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class NoopClone(Rule):
    """A copy that nothing needs.

    `clone`, `contiguous` and the copies that `to_edge` makes of them and of dropout.

        y = conv(x).clone()  # y = conv(x)

    A copy is no finding when it changes the layout, when either side is written later, or when it
    keeps an output from sharing memory with an input, the module's state or another output.
    """

    name = "noop-clone"
    roots = ("clone",)
    advice = "drop the copy"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        if not graph.is_noop(node):
            return None
        variant = "" if node.output.dtype.is_float else "integer"
        message = f"copies {node.output.type} for nothing"
        return self.finding(node, message, Fix.safe(bypass(node)), variant=variant)
