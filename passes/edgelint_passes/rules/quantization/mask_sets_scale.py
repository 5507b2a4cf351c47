from edgelint_passes.analysis import scales
from edgelint_passes.analysis.delegates import readers_of
from edgelint_passes.analysis.scales import operands_of, scale_of, source_of
from edgelint_passes.analysis.spans import Spans, covered_by, levels_left
from edgelint_passes.ir import Quantization, Value
from edgelint_passes.rules.quantization.scale_rule import ScaleRule, named, or_finer
from edgelint_passes.rules.rule import Context, Match, Variant
from edgelint_passes.targets.costs import warning

_SOFTMAXES = ("softmax", "_safe_softmax", "log_softmax", "_log_softmax")
_COARSE_STEP, _LOPSIDED = 0.5, 4  # with such a step, a softmax is at about 17 dB


class MaskSetsScale(ScaleRule):
    """A mask whose large constant sets the scale of the attention scores.

        (scores + mask).softmax(-1)  # with -10000 in the mask, a step is 39

    The scores then all round to the same few integers, and every token gets the same weight. A
    mask of -30 hides a token just as well.
    """

    name = "mask-sets-scale"
    usual = Variant(warning("the softmax is flat, so the attention attends to nothing"))
    advice = "mask with a small number, as in mask.clamp(min=-30)"

    def check_tensor(self, tensor: Value, spans: Spans, graph: Context) -> Match | None:
        using = is_set_by_a_mask(tensor)
        if not using:
            return None
        sides = (spans.of(operand, using) for operand in operands_of(tensor))
        levels = min((side.levels(using) for side in sides if side and side.high > 0), default=1)
        message = (
            f"a mask of about {covered_by(using).low:.3g} sets the scale of {named(tensor)}: "
            f"a step is {using.scale:.3g}, and the scores have {levels_left(levels, using)}"
        )
        return self.match(tensor.producer, message, advice=or_finer(self.advice, "add", graph))


def is_set_by_a_mask(scores: Value) -> Quantization | None:
    if not operands_of(scores)[1:] or source_of(scores) is not scores:
        return None
    for holder in scales.ahead(scores):
        if any(node.operator.name in _SOFTMAXES for node in readers_of(holder)):
            for using in filter(None, map(scale_of, (holder, *scales.behind(holder)))):
                low, high, _ = covered_by(using)
                if using.scale >= _COARSE_STEP and -low > _LOPSIDED * high:
                    return using
    return None
