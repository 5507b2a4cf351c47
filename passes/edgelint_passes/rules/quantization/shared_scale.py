from edgelint_passes.analysis import scales
from edgelint_passes.analysis.channels import small_channels
from edgelint_passes.analysis.scales import LAYERS, kind_of, operands_of, scale_of, source_of
from edgelint_passes.analysis.spans import Span, Spans, covered_by, levels_left
from edgelint_passes.ir import Quantization, Value
from edgelint_passes.rules.quantization.mask_sets_scale import is_set_by_a_mask
from edgelint_passes.rules.quantization.scale_rule import ScaleRule, named, or_finer
from edgelint_passes.rules.rule import Context, Match, Variant
from edgelint_passes.targets.costs import warning

_SOME, _FAR = 0.1, 8  # of an output's channels; times as large
_LEAST_FACTOR = 32  # beside a smaller one, a factor of zero is a mask's and was not rounded away
_OPERATIONS = {"cat": "cat", "add": "add", "sub": "add"}


class SharedScale(ScaleRule):
    """Tensors of very different ranges that share one scale, which leaves the small one few levels.

        torch.cat([boxes * 640, scores.sigmoid()], 1)  # every score becomes 0

    It is reported for the parts of a `cat`, for the channels of an output, and for channels that
    the next layer enlarges again. In a sum it is reported where the large side is a constant, or is
    taken away again, since a small term is otherwise small in the result too.

    A range comes from calibration, from a bounded function such as `sigmoid`, or from a generous
    estimate of what a layer's weights can give. Few is under 16 levels, or 8 for a bounded one.
    """

    name = "shared-scale"
    usual = Variant(warning("the model runs, and the small values are lost"))
    advice = "bring the parts to one range first, as in boxes / 640, or return them apart"

    def check_tensor(self, tensor: Value, spans: Spans, graph: Context) -> Match | None:
        name = kind_of(tensor)
        using = scales.first_scale(tensor) if name in (*_OPERATIONS, *LAYERS, "mul") else None
        if using is None:
            return None
        if name in _OPERATIONS:
            part = (_of_a_cat if name == "cat" else _of_a_sum)(tensor, using, spans)
            lost = part and f"a part of {part} has {levels_left(part.levels(using), using)}"
        else:
            lost = _of_an_output(tensor, using, spans) or _of_channels(tensor, using, graph)
        if not lost:
            return None
        message = f"{named(tensor)} has one scale for {covered_by(using)}, so {lost}"
        advice = or_finer(self.advice, _OPERATIONS.get(name, name), graph)
        return self.match(tensor.producer, message, advice=advice, topic=name)


def _is_constant(operand: scales.Operand) -> bool:
    return not isinstance(operand, Value) or bool(scales.stored_as(source_of(operand)))


def _of_a_cat(cat: Value, using: Quantization, spans: Spans) -> Span | None:
    parts = (spans.of(operand, using) for operand in operands_of(cat) if not _is_constant(operand))
    return next((part for part in parts if part and part.has_few_levels_in(using)), None)


def _of_a_sum(total: Value, using: Quantization, spans: Spans) -> Span | None:
    operands = operands_of(total)
    if len(operands) != 2 or is_set_by_a_mask(total):
        return None
    for small, large in (operands, operands[::-1]):
        part = None if _is_constant(small) else spans.of(small, using)
        if not part or not part.has_few_levels_in(using):
            continue
        if _is_constant(large) or _cancels(total, using):
            return part
    return None


def _cancels(total: Value, using: Quantization) -> bool:
    """Whether a later sum has a far smaller range."""
    later = (x for x in scales.later_results(total) if kind_of(x) in ("add", "sub"))
    return any(
        own.scale * _FAR < using.scale if (own := scales.first_scale(x)) else kind_of(x) == "sub"
        for x in later
    )


def _of_an_output(tensor: Value, using: Quantization, spans: Spans) -> str | None:
    if not scales.is_returned(tensor):
        return None
    channels = spans.of_channels(tensor) if kind_of(tensor) in LAYERS else _scaled(tensor, spans)
    coarse = [span.levels(using) for span in channels if span.has_few_levels_in(using)]
    if not channels[1:] or len(coarse) < _SOME * len(channels):
        return None
    return f"{len(coarse)} of its {len(channels)} channels have {levels_left(max(coarse), using)}"


def _scaled(product: Value, spans: Spans) -> list[Span]:
    """The range of each channel of a tensor times a stored vector, or [] for another product."""
    operands = operands_of(product)
    for x, vector in (operands, operands[::-1]) if len(operands) == 2 else ():
        vector = source_of(vector) if isinstance(vector, Value) else vector
        factors, span = list(map(abs, spans.elements(vector))), spans.of(x)
        if factors and span and not _is_constant(x):
            using = scale_of(vector) if isinstance(vector, Value) else None
            least = using.scale / 2 if using and max(factors) >= _LEAST_FACTOR else 0
            gains = (factor or least for factor in factors)
            return [span._replace(low=span.low * n, high=span.high * n) for n in gains]
    return []


def _of_channels(layer: Value, using: Quantization, graph: Context) -> str | None:
    has_its_own_scales = (weight := scales.weight_of(layer)) and weight.scales
    faint = small_channels(layer, graph.program.weights) if has_its_own_scales else None
    if faint is None:
        return None
    levels = levels_left((using.quant_max - using.quant_min) / faint.ratio, using)
    return f"{faint.few} of its {faint.among} channels have about {levels}"
