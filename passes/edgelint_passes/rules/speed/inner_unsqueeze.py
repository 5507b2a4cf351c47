from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.dtypes import FLOAT32
from edgelint_passes.edits import draft, replace
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class InnerUnsqueeze(Rule):
    """A squeeze or unsqueeze between operators that XNNPACK runs, which takes only a view.

    XNNPACK can add a last dimension and no other. The fix spells the node as the view that it is,
    where its shape is static.

        y = x.unsqueeze(1)  # y = x.view(2, 1, 3)
    """

    name = "inner-unsqueeze"
    roots = ("unsqueeze", "squeeze")
    advice = "reshape with `view`"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        source, result = node.input.type, node.output.type
        if result.shape in (source.shape, (*source.shape, 1)) or source.dtype is not FLOAT32:
            return None
        if not (result.is_static and source.is_contiguous and graph.could_join_xnnpack(node)):
            return None
        view = draft("view", graph, node, result, self=node.input, size=list(result.shape))
        message = f"{node.operator.title} makes {list(result.shape)}, as a view could"
        return self.finding(node, message, Fix.safe(replace(node, view)))
