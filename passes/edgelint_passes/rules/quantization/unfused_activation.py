from edgelint_passes.analysis import quantization
from edgelint_passes.editing.edits import SetArgument
from edgelint_passes.ir import Node, Op
from edgelint_passes.patterns.expressions import Expression, Var, call, dequantize, quantize
from edgelint_passes.patterns.matcher import pattern
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import warning
from edgelint_passes.targets.target import Target


@pattern
def activated_convolution(layer: Var, activation: Var) -> Expression:
    clamping = call(Op.RELU, Op.RELU6, Op.HARDTANH)
    return quantize(activation & clamping(layer & call(Op.CONVOLUTION)(dequantize())))


class UnfusedActivation(Rule):
    """A quantized convolution that stays on the CPU, in floats, for the scale of its activation.

        torch.cat([x, F.relu6(conv(x))], 1)

    Ethos-U folds a ReLU into its convolution only where the lowest integer means zero. Before a
    `cat`, the quantizer gives it the scale of the other tensors, which may be negative. From
    ExecuTorch 1.6 on, the backend takes it all the same.

    The fix quantizes the convolution's result with that scale too. The NPU then runs both, and the
    integers are the same.
    """

    name = "unfused-activation"
    usual = Variant(
        warning("it needs a float kernel on the microcontroller, and splits the delegate")
    )
    roots = (Op.QUANTIZE,)
    impact = Impact.DELEGATION
    advice = "give the activation an observer of its own in the quantizer"

    def runs_on(self, target: Target) -> bool:
        return target.is_integer_only and target.delegate is not None

    def check(self, node: Node, graph: Context) -> Match | None:
        found, using = activated_convolution.at(node, graph), quantization.parameters(node)
        if not (found and using) or using.zero_point == using.quant_min or graph.program.is_lowered:
            return None
        layer, activation = found.node("layer"), found.node("activation")
        back = next((n for n in node.output.users if quantization.parameters(n) == using), None)
        if back is None or not graph.forecast.on_cpu(layer):
            return None
        message = (
            f"{layer.operator.title} stays in floats, as its {activation.operator.title} shares a "
            "scale with tensors that can be negative"
        )
        fix = None
        with graph.builder(like=activation) as build:
            rounded = build.again(back, build.again(node, layer.output))
            edits = [*build.insert(activation), SetArgument(activation, "self", rounded)]
            fix = Fix.rounding(edits)
        return self.match([layer, activation], message, fix)
