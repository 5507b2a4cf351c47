"""Apple's Core ML, which leaves most clean-up to coremltools."""

from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, assumed, note
from edgelint_passes.targets.target import Evidence, Target


class CoreMl(Target):
    name = "coreml"
    evidence = Evidence.LOWERED
    delegate = "CoreMLBackend"
    partitioner = "executorch.backends.apple.coreml.partition.CoreMLPartitioner"
    backend = f"{__name__}.backend.CoreMlBackend"
    costs = {
        **dict.fromkeys((Pattern.IDLE_CAST, Pattern.CAST_CHAIN), cost.FREE),
        Pattern.INT64: cost.NARROWED,
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), cost.FREE),
        **dict.fromkeys((Pattern.IDLE_EXPAND, Pattern.IDLE_REPEAT, Pattern.PERMUTE), cost.FREE),
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.SCALAR_ARITHMETIC), cost.FREE),
        Pattern.REPEATED_OPERATOR: cost.FREE,
        Pattern.PAD_BEFORE_MAXPOOL: cost.KEPT,
        Pattern.SOFTMAX_GUARD: note("it exists only since attention was decomposed beforehand"),
        Pattern.REQUANTIZING: assumed(cost.ABSORBED),
        Pattern.FLOAT_IO: assumed(cost.CONVERTED),
    }
