from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.findings import Finding
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class TrainingMode(Rule):
    """Dropout that is active, or batch norm that updates its statistics.

    The model was exported without `model.eval()`. Its dropout makes every result on the device a
    different one, and its batch norm does not lower at all. A norm that keeps no running statistics
    is no finding.
    """

    name = "training-mode"
    roots = ("dropout", "batch_norm", "scaled_dot_product_attention")
    advice = "call model.eval() before you export, and pass training=self.training to F.dropout"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        if node.op == "batch_norm":
            is_training = node.args.get("training") and node.args.get("running_mean") is not None
            message = "batch norm uses each batch's own statistics, and updates its running ones"
            return self.finding(node, message, variant="batch-norm") if is_training else None
        chance = node.args["p" if node.op == "dropout" else "dropout_p"]
        if not chance or node.args.get("train") is False:
            return None
        return self.finding(node, f"dropout is active, with p={chance}", variant="dropout")
