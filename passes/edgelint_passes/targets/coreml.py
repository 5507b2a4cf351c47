"""Apple's Core ML, which leaves most clean-up to coremltools."""

from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    GUARDED,
    KEPT,
    NARROWED,
    Pattern,
    assumed,
    note,
)
from edgelint_passes.targets.target import Evidence, Target


class CoreMl(Target):
    name = "coreml"
    evidence = Evidence.READ
    delegate = "CoreMLBackend"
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
        Pattern.CPU_FAILURE: note("the model fails, unless the backend takes the operator"),
    }
