import math
from collections.abc import Iterator, Sequence

from edgelint_passes.analysis.delegates import definition
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import CONVERSIONS, INT8, UINT8, Node, Op, Role, Value, sizes
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.patterns.expressions import ANY, Expression, Var, call, dequantize, maybe
from edgelint_passes.patterns.matcher import lookthrough
from edgelint_passes.phrases import counted
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import error, warning

_UNSET = (1.0, 0)  # what an observer gives that has seen no data
_NEVER_SET = "has scale 1.0 and zero point 0, which an observer gives that has seen no data"
_ROUNDED = ", so they were rounded with a scale of 1, and most became 0"
_RUN_ONCE = "call prepared(*inputs) once before convert_pt2e, also for dynamic quantization"
_FINITE = "calibrate on finite inputs, and leave the parameters as the quantizer set them"
_MAX_READ, _TINY_RANGE = 2**14, 0.01
# The least scale of each quantizer's observers, which is what a range of nothing gets.
_LEAST_SCALES = (
    2**-23,  # torchao's own, and Cortex-M's
    2**-12,  # XNNPACK's
    2**-16,  # Arm's at 8 bits
    1e-4 / 255,  # Qualcomm's at 8 bits
    1e-4 / 65535,  # and at 16
)


class UncalibratedQuantization(Rule):
    """Scales that calibration never set, and scales or zero points out of range.

    An observer that has seen no data gives a scale of 1 and a zero point of 0. Activations then
    round to whole numbers, and many such models return one constant for every input.

        prepared = prepare_pt2e(module, quantizer)
        prepared(*real_inputs)  # this is the calibration
        quantized = convert_pt2e(prepared)

    It takes a layer's result with those two numbers, or the activations of a whole model, since a
    single input may well hold whole numbers. XNNPACK's blob in a .pte is read too. Dynamic
    quantization needs one call as well, since that is when the weights are observed. An input
    that was calibrated on zeros gets its quantizer's least scale: those of XNNPACK, Arm, Cortex-M
    and Qualcomm are known, at 8 and 16 bits. Arm's at 16 bits is also that of ordinary inputs.
    """

    name = "uncalibrated-quantization"
    usual = Variant(
        error("the results are wrong, with no error"), "Never set", outcome=Outcome.WRONG_RESULTS
    )
    out_of_range = Variant(
        error("a kernel refuses it, or computes nonsense"),
        "Out of range",
        outcome=Outcome.WRONG_RESULTS,
    )
    on_zeros = Variant(warning("nearly every real input is clipped"), "Calibrated on zeros")
    impact = Impact.ACCURACY
    advice = "run real inputs through the prepared model, before convert_pt2e"

    def check_program(self, graph: Context) -> Iterator[Match]:
        nodes = graph.ir.with_delegated()
        conversions = [node for node in nodes if node.op in CONVERSIONS]
        flaws = {n.delegate_call or n: flaw for n in conversions if (flaw := _flaw_of(n, graph))}
        for node, flaw in flaws.items():
            yield self.match(node, flaw, variant=self.out_of_range, advice=_FINITE, topic="range")
        made = [n for n in conversions if n.op is Op.QUANTIZE and n.input not in graph.constants]
        unset = [n for n in made if (n.args.get("scale"), n.args.get("zero_point")) == _UNSET]
        is_all = len(unset) == len(made) > 1 and any(not _is_an_input(n.input) for n in unset)
        if unset and any(_is_unlikely(n, is_all) for n in unset):
            calls = list(dict.fromkeys(n.delegate_call for n in unset if n.delegate_call))
            message = f"the quantization of {len(unset)} tensors {_NEVER_SET}"
            yield self.match(calls or unset, message)
        if never := [n for n in conversions if not unset and _is_a_weight_never_seen(n, graph)]:
            message = f"the observers of {counted(len(never), 'weight')} never ran{_ROUNDED}"
            layer = never[0].output.readers[:1]
            yield self.match(layer, message, advice=_RUN_ONCE, topic="weights")
        for node in filter(_has_seen_only_zeros, made):
            message = f"{definition(node.input).name} is quantized as if it were always zero"
            yield self.match(node, message, variant=self.on_zeros, topic="zeros")


def _is_unlikely(quantize: Node, is_one_of_all: bool) -> bool:
    """Whether calibration would hardly give it a scale of 1. Pixels from 0 to 255 do get that."""
    found = _layer_and_activation.of(quantize.input)
    if found and found.node("weight").args.get("scale") != 1:
        return True
    return is_one_of_all and (bool(found) or quantize.output.dtype is not UINT8)


def _is_a_weight_never_seen(node: Node, graph: Context) -> bool:
    """Whether it dequantizes a dynamically quantized layer's weight whose observer never ran."""
    is_a_weight = node.op is Op.DEQUANTIZE and node.input.is_stored and node.input.dtype is INT8
    layers = (reader for reader in node.output.readers if reader.op in HEAVY) if is_a_weight else ()
    if not any(_is_dynamic(layer.input) for layer in layers):
        return False
    scales = node.args.get("scales")
    if not isinstance(scales, Value):
        return (node.args.get("scale"), node.args.get("zero_point")) == _UNSET
    return scales.type.numel == 1 and list(graph.program.weights.elements(scales) or [1]) == [1]


def _is_dynamic(value: Value) -> bool:
    return bool((node := value.made_by(Op.DEQUANTIZE)) and node.inputs[1:])


def _is_an_input(value: Value) -> bool:
    return definition(value).role is Role.USER


@lookthrough
def _layer_and_activation(weight: Var) -> Expression:
    return maybe(Op.RELU, Op.HARDTANH)(call(*HEAVY)(ANY, weight & dequantize(ANY)))


def _has_seen_only_zeros(quantize: Node) -> bool:
    scale, args = quantize.args.get("scale"), quantize.args
    if not isinstance(scale, float) or not _is_an_input(quantize.input):
        return False
    is_least = any(math.isclose(scale, least, rel_tol=1e-6) for least in _LEAST_SCALES)
    # A symmetric range has no such zero point, and Arm's least one at 16 bits reaches to 8.
    is_tiny = scale * (args["quant_max"] - args["quant_min"]) < _TINY_RANGE
    return is_least and (args["zero_point"] == args["quant_min"] or is_tiny)


def _flaw_of(node: Node, graph: Context) -> str | None:
    def numbers(*names: str) -> Sequence[float]:
        given = next((node.args[name] for name in names if name in node.args), None)
        if isinstance(given, Value):
            is_small = given.is_stored and sizes.largest(given.type.numel) <= _MAX_READ
            return (graph.program.weights.elements(given) if is_small else None) or ()
        return [given] if isinstance(given, int | float) else ()

    low, high = node.args.get("quant_min"), node.args.get("quant_max")
    if node.operator.namespace == "torchao" or type(low) is not int or type(high) is not int:
        return None  # torchao's scales may be negative, and its zero points floats
    scales, zero_points = numbers("scale", "scales"), numbers("zero_point", "zero_points")
    for scale in (scale for scale in scales if not 0 < scale < math.inf):
        return f"a scale is {scale}, and has to be positive and finite"
    for zero_point in (point for point in zero_points if not low <= point <= high):
        return f"a zero point is {zero_point}, outside the range of {low} to {high}"
    return None
