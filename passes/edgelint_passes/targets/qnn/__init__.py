"""Qualcomm's AI Engine Direct (QNN)."""

from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    GUARDED,
    NARROWED,
    NOT_INTEGER,
    Pattern,
    assumed,
    error,
    note,
)
from edgelint_passes.targets.target import Evidence, Target

_TO_THE_COMPILER = note("its passes keep it, and what its compiler does is unknown")


class Qnn(Target):
    """Its compiler may refuse more than its partitioner does, so no model is said to lower."""

    name = "qnn"
    evidence = Evidence.PASSES
    backend = f"{__name__}.backend.QnnBackend"
    delegate = "QnnBackend"
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: FREE,
        Pattern.LOSSY_CAST_CHAIN: error("lowering merges the two casts, so the results differ"),
        Pattern.INT64: NARROWED,
        Pattern.FLOAT_COPY: FREE,
        Pattern.INTEGER_COPY: FREE,
        Pattern.ALIAS: FREE,
        Pattern.IDLE_EXPAND: FREE,
        Pattern.IDLE_REPEAT: FREE,
        Pattern.PAD_BEFORE_MAXPOOL: None,
        Pattern.PADDED_MAXPOOL: note(
            "the backend pads with zero, and lowering makes up for that", "1.1 and later"
        ),
        Pattern.VIEWS_AROUND_MATMUL: NOT_INTEGER,
        Pattern.PERMUTE: _TO_THE_COMPILER,
        Pattern.FLOAT_ARITHMETIC: _TO_THE_COMPILER,
        Pattern.SCALAR_ARITHMETIC: _TO_THE_COMPILER,
        Pattern.REPEATED_OPERATOR: assumed(ABSORBED),
        Pattern.SOFTMAX_GUARD: GUARDED,
        Pattern.REQUANTIZING: assumed(ABSORBED),
        Pattern.FLOAT_IO: assumed(CONVERTED),
    }
