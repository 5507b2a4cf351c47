"""Arm's VGF, which runs TOSA graphs through Vulkan's extensions for machine learning."""

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern
from edgelint_passes.targets.target import ARM_PRECISION_ADVICE, Evidence, Quantizer, Target


class Vgf(Target):
    """As it is lowered with the specification TOSA-1.0+FP."""

    name = "vgf"
    evidence = Evidence.LOWERED
    delegate = "VgfBackend"
    backend = "edgelint_passes.targets.tosa.VgfBackend"
    extra = "vgf"
    quantizer = Quantizer("VgfQuantizer", ARM_MARK, precision_advice=ARM_PRECISION_ADVICE)
    costs = {
        Pattern.IDLE_CAST: cost.FREE,
        **dict.fromkeys((Pattern.CAST_CHAIN, Pattern.INT64), cost.SPLITS),
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), cost.FREE),
        **dict.fromkeys((Pattern.IDLE_EXPAND, Pattern.IDLE_REPEAT, Pattern.PERMUTE), cost.FREE),
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.SCALAR_ARITHMETIC), cost.FREE),
        Pattern.REPEATED_OPERATOR: cost.FREE,
        **dict.fromkeys((Pattern.PAD_BEFORE_MAXPOOL, Pattern.SOFTMAX_GUARD), cost.KEPT),
    }
