from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import error


class TrainingMode(Rule):
    """Dropout that is active, or batch norm that updates its statistics.

    The model was exported without `model.eval()`. Its dropout makes every result on the device a
    different one, and its batch norm does not lower at all. A norm that keeps no running statistics
    is no finding.
    """

    name = "training-mode"
    usual = Variant(
        error("the results change at random from call to call"),
        "Dropout",
        outcome=Outcome.WRONG_RESULTS,
    )
    batch_norm = Variant(
        error("to_executorch fails, because it has no kernel"),
        "Batch norm",
        outcome=Outcome.FAILS_TO_LOWER,
    )
    roots = (Op.DROPOUT, Op.BATCH_NORM, Op.SCALED_DOT_PRODUCT_ATTENTION)
    advice = "call model.eval() before you export, and pass training=self.training to F.dropout"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.op is Op.BATCH_NORM:
            is_training = node.args.get("training") and node.args.get("running_mean") is not None
            message = "batch norm uses each batch's own statistics, and updates its running ones"
            return self.match(node, message, variant=self.batch_norm) if is_training else None
        chance = node.args["p" if node.op is Op.DROPOUT else "dropout_p"]
        if not chance or node.args.get("train") is False:
            return None
        return self.match(node, f"dropout is active, with p={chance}")
