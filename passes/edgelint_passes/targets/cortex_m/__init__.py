"""Arm's Cortex-M. It has no delegate: passes turn quantized operators into CMSIS-NN kernels."""

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering.outcomes import Refusal
from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, warning
from edgelint_passes.targets.target import Evidence, Quantizer, Target


class CortexM(Target):
    name = "cortex-m"
    evidence = Evidence.LOWERED
    kernels = "cortex_m"
    backend = f"{__name__}.backend.CortexMBackend"
    is_integer_only = True
    extra = "ethos-u"  # its passes import Arm's, and those need the TOSA tools
    quantizer = Quantizer("CortexMQuantizer", ARM_MARK, "CortexMQuantizer() as it comes")
    costs = {
        Pattern.IDLE_CAST: warning("its quantizer leaves it in float, between two conversions"),
        Pattern.CAST_CHAIN: cost.KERNEL,
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), cost.COPIES),
        **dict.fromkeys((Pattern.IDLE_EXPAND, Pattern.IDLE_REPEAT, Pattern.PERMUTE), cost.COPIES),
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.SCALAR_ARITHMETIC), cost.KERNEL),
        Pattern.REPEATED_OPERATOR: cost.KERNEL,
        Pattern.SOFTMAX_GUARD: cost.GUARDED,
        Pattern.PAD_BEFORE_MAXPOOL: warning("the pad is a kernel that copies the tensor"),
        Pattern.FLOAT_IO: warning("each conversion is a float kernel on the microcontroller"),
        Pattern.FLOAT_OPERATOR: warning("it runs as a float kernel, between two conversions"),
    }

    def why_not_quantized(self, node: Node) -> Refusal | None:
        if node.op is not Op.CONVOLUTION or node.args["weight"].made_by(Op.DEQUANTIZE):
            return None
        if len(node.input.shape) != 4:
            return Refusal("CortexMQuantizer takes only Conv2d", "make it a Conv2d of height 1")
        if node.output.type.is_channels_last:
            return None
        advice = "export and quantize with a sample in torch.channels_last"
        return Refusal("CortexMQuantizer takes only convolutions that are channels-last", advice)
