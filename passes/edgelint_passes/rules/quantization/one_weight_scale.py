from edgelint_passes.analysis.channels import small_channels
from edgelint_passes.analysis.scales import weight_of
from edgelint_passes.analysis.spans import Spans, levels_left
from edgelint_passes.ir import Value
from edgelint_passes.rules.quantization.scale_rule import ScaleRule, named, quantizer_of
from edgelint_passes.rules.rule import Context, Match, Variant
from edgelint_passes.targets.costs import warning

_EVEN_OUT = (
    "if that is not enough, divide each channel by its size and multiply the next layer by it"
)


class OneWeightScale(ScaleRule):
    """A weight with one scale, whose channels' ranges lie far apart.

    Folding a batch norm into a depthwise convolution often leaves it so. It is reported where a
    fifth of the channels are 20 times smaller than the largest, and where the model needs them: the
    next layer enlarges them again, a norm does, or they are an output.

    Only weights with one scale are read for this.
    """

    name = "one-weight-scale"
    usual = Variant(warning("the model runs, and those channels are mostly noise"))
    advice = "give each channel its own scale"

    def check_tensor(self, tensor: Value, spans: Spans, graph: Context) -> Match | None:
        weight = weight_of(tensor)
        using = weight.using if weight else None
        faint = small_channels(tensor, graph.program.weights) if using else None
        if not (using and faint):
            return None
        levels = levels_left((using.quant_max - using.quant_min) / faint.ratio, using)
        message = (
            f"the weight of {named(tensor)} has one scale, so {faint.few} of its {faint.among} "
            f"channels have about {levels}"
        )
        code = f" with {quantizer.per_channel}" if (quantizer := quantizer_of(graph)) else ""
        return self.match(tensor.producer, message, advice=f"{self.advice}{code}; {_EVEN_OUT}")
