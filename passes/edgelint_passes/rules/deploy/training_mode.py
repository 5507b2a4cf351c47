from edgelint_passes.editing.edits import set_arguments
from edgelint_passes.ir import Dialect, Node, Op
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.rule import Context, Fix, Match, Rule, Variant
from edgelint_passes.targets.costs import error


class TrainingMode(Rule):
    """Dropout that is active, or batch norm that updates its statistics.

    The model was exported without `model.eval()`. Its dropout makes every result on the device a
    different one, and its batch norm does not lower at all. A norm that keeps no running statistics
    is no finding, nor is dropout in a graph that computes gradients. The unsafe fix does to these
    layers what `model.eval()` does.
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
            fix = _in_eval_mode(node, graph, training=False)
            return self.match(node, message, fix, variant=self.batch_norm) if is_training else None
        chance = node.args["p" if node.op is Op.DROPOUT else "dropout_p"]
        if not chance or node.args.get("train") is False or graph.program.is_for_training:
            return None
        off = {"train": False} if node.op is Op.DROPOUT else {"dropout_p": 0.0}
        message = f"dropout is active, with p={chance}"
        return self.match(node, message, _in_eval_mode(node, graph, **off))


def _in_eval_mode(node: Node, graph: Context, **arguments: object) -> Fix | None:
    """Switches a node to eval mode. Only in ATen: decomposed, each mode is its own operator."""
    is_switched = graph.dialect is Dialect.ATEN and len(node.outputs) == 1
    # Inactive dropout returns its input, where a later write would then show.
    if not is_switched or not graph.aliasing.is_never_written_after(node.output, node):
        return None
    return Fix.unsafe(set_arguments(node, arguments), "it computes as after model.eval()")
