"""Qualcomm's AI Engine Direct (QNN)."""

from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, assumed, error, note
from edgelint_passes.targets.target import Evidence, Target

_TO_THE_COMPILER = note("its passes keep it, and what its compiler does is unknown")


class Qnn(Target):
    """Its compiler may refuse more than its partitioner does, so no model is said to lower."""

    name = "qnn"
    evidence = Evidence.PASSES
    backend = f"{__name__}.backend.QnnBackend"
    delegate = "QnnBackend"
    costs = {
        Pattern.IDLE_CAST: cost.FREE,
        Pattern.CAST_CHAIN: cost.FREE,
        Pattern.LOSSY_CAST_CHAIN: error("lowering merges the two casts, so the results differ"),
        Pattern.INT64: cost.NARROWED,
        Pattern.FLOAT_COPY: cost.FREE,
        Pattern.INTEGER_COPY: cost.FREE,
        Pattern.ALIAS: cost.FREE,
        Pattern.IDLE_EXPAND: cost.FREE,
        Pattern.IDLE_REPEAT: cost.FREE,
        Pattern.PAD_BEFORE_MAXPOOL: None,
        Pattern.PADDED_MAXPOOL: note(
            "the backend pads with zero, and lowering makes up for that", "1.1 and later"
        ),
        Pattern.VIEWS_AROUND_MATMUL: cost.NOT_INTEGER,
        Pattern.PERMUTE: _TO_THE_COMPILER,
        Pattern.FLOAT_ARITHMETIC: _TO_THE_COMPILER,
        Pattern.SCALAR_ARITHMETIC: _TO_THE_COMPILER,
        Pattern.REPEATED_OPERATOR: assumed(cost.ABSORBED),
        Pattern.SOFTMAX_GUARD: cost.GUARDED,
        Pattern.REQUANTIZING: assumed(cost.ABSORBED),
        Pattern.FLOAT_IO: assumed(cost.CONVERTED),
    }
