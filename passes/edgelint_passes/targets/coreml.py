"""Apple's Core ML, which leaves most clean-up to coremltools."""

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT16, INT32, INT64
from edgelint_passes.ir.graph import Node, Role
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    GUARDED,
    KEPT,
    NARROWED,
    Pattern,
    assumed,
)
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome
from edgelint_passes.targets.table import Table
from edgelint_passes.targets.target import Evidence, Target

_INPUT_DTYPES = (BOOL, INT16, INT32, INT64, FLOAT32, FLOAT64)  # for the default target, iOS 15


class CoreMl(Target):
    name = "coreml"
    evidence = Evidence.LOWERED
    delegate = "CoreMLBackend"
    table = Table("coreml")
    has_attention = True
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: assumed(FREE),
        Pattern.INT64: NARROWED,
        Pattern.FLOAT_COPY: assumed(FREE),
        Pattern.INTEGER_COPY: assumed(FREE),
        Pattern.ALIAS: assumed(FREE),
        Pattern.IDLE_EXPAND: assumed(FREE),
        Pattern.IDLE_REPEAT: assumed(FREE),
        Pattern.PAD_BEFORE_MAXPOOL: assumed(KEPT),
        Pattern.PERMUTE: assumed(ABSORBED),
        Pattern.FLOAT_ARITHMETIC: assumed(ABSORBED),
        Pattern.SCALAR_ARITHMETIC: assumed(ABSORBED),
        Pattern.REPEATED_OPERATOR: assumed(ABSORBED),
        Pattern.SOFTMAX_GUARD: assumed(GUARDED),
        Pattern.REQUANTIZING: assumed(ABSORBED),
        Pattern.FLOAT_IO: assumed(CONVERTED),
    }

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        order = node.args.get("dim_order") or []
        is_copy = node.op in (Op.CLONE, Op.CAST)
        if is_copy and (
            node.args.get("memory_format") == "channels_last" or order != sorted(order)
        ):
            reason = "Core ML has only the contiguous memory format"
            return Failure(
                Outcome.FAILS_TO_LOWER, Cause.LAYOUT, reason, "leave the layout to Core ML"
            )
        if node.args.get("sorted") is False and node.operator.name == "topk":
            return Failure(
                Outcome.FAILS_TO_LOWER,
                Cause.BACKEND,
                "Core ML's topk is always sorted",
                "pass sorted=True",
            )
        for value in (each for each in node.inputs if each.role is Role.USER and each.is_tensor):
            if value.dtype not in _INPUT_DTYPES:
                reason = f"Core ML takes no input of {value.dtype}, as {value.name} is"
                return Failure(
                    Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, "pass it as float32 or int32"
                )
        return None
