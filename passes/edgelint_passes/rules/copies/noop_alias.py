from edgelint_passes.analysis.aliasing import is_idle_dropout
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import bypass
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class NoopAlias(Rule):
    """A node that passes its input on: `alias`, dropout in eval mode, or an idle `detach`.

        y = F.dropout(x, 0.1, training=False)  # y = x

    `detach` counts only where no gradient can reach it from an input or a parameter, since ATen and
    core ATen files can still be trained.
    """

    name = "noop-alias"
    roots = ("alias", "detach", "dropout")
    advice = "drop it from the model that you export"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        if node.op == "dropout" and not is_idle_dropout(node):
            return None
        if node.op == "detach" and graph.carries_gradient(node.input):
            return None
        if not graph.is_noop(node):
            return None
        message = f"{node.operator.title} passes {node.input.type} on unchanged"
        variant = "dropout" if node.op == "dropout" else ""
        return self.finding(node, message, Fix.safe(bypass(node)), variant=variant)
