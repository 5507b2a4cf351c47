"""The arithmetic of per-tensor quantize and dequantize nodes."""

import math
from collections.abc import Callable, Iterable

from edgelint_passes.ir import CONVERSIONS, FLOAT32, MOVES, Node, Op, Quantization, Value
from edgelint_passes.patterns import expressions
from edgelint_passes.patterns.expressions import Expression, Var
from edgelint_passes.patterns.matcher import lookthrough

ARM_MARK = "_arm_annotation_info"  # Arm's quantizers leave it in a node's `custom` metadata
_FUSED = (Op.RELU, Op.RELU6, Op.HARDTANH, Op.CLAMP)


def parameters(node: Node | None) -> Quantization | None:
    """The parameters of a quantize or dequantize node, if they are sane literals for one tensor."""
    if node is None or node.op not in CONVERSIONS:
        return None
    dtype = (node.output if node.op is Op.QUANTIZE else node.input).dtype
    match [node.args.get(name) for name in ("scale", "zero_point", "quant_min", "quant_max")]:
        case [int(scale) | float(scale), int(zero_point), int(low), int(high)]:
            # Beyond these, float32 cannot tell neighbouring quantized values apart.
            is_sane = 1e-30 < scale < 1e30 and abs(zero_point) <= 2**16 and low <= high
            if is_sane and dtype.is_integer and dtype.bits <= 16:
                return Quantization(float(scale), zero_point, low, high, dtype)
    return None


@lookthrough
def round_trip(integers: Var, floats: Var) -> Expression:
    return expressions.quantize(floats & expressions.dequantize(integers))


@lookthrough
def fake_quantized(floats: Var, integers: Var) -> Expression:
    return expressions.dequantize(integers & expressions.quantize(floats))


@lookthrough
def _dequantized_and_moved() -> Expression:
    return expressions.chain(*MOVES)(expressions.dequantize(expressions.ANY))


def dequantized_by(value: Value) -> Node | None:
    """The per-tensor dequantize node that makes a value."""
    node = value.made_by(Op.DEQUANTIZE)
    return node if parameters(node) else None


def quantize(number: float, using: Quantization) -> int:
    scaled = FLOAT32.nearest(FLOAT32.nearest(number) * FLOAT32.nearest(1 / using.scale))
    integer = round(scaled) + using.zero_point if math.isfinite(scaled) else scaled
    return int(min(max(integer, using.quant_min), using.quant_max))


def dequantize(integer: float, using: Quantization) -> float:
    return FLOAT32.nearest((integer - using.zero_point) * FLOAT32.nearest(using.scale))


def is_marked_as_quantized(node: Node) -> bool:
    _, mark, rest = str(node.meta.get("custom")).partition(ARM_MARK)
    return bool(mark) and "false" not in rest.partition("}")[0].lower()


def quantized_among(nodes: Iterable[Node]) -> Callable[[Node], bool]:
    """A test of whether a node is quantized. It uses Arm's marks, unless `exir.save` lost them."""
    has_marks = any(ARM_MARK in str(node.meta.get("custom")) for node in nodes)
    return is_marked_as_quantized if has_marks else _is_between_conversions


def _is_between_conversions(node: Node) -> bool:
    """Whether it reads only dequantized floats, and its result is quantized again.

    An activation that follows a layer shares the layer's conversions.
    """
    before = node.input.producer if node.operator.functional_op in _FUSED else None
    first = before if before and before.op not in (Op.DEQUANTIZE, *MOVES) else node
    floats = (value for value in first.inputs if value.dtype.is_float and not value.is_stored)
    is_given = [_dequantized_and_moved.of(value) for value in floats]
    is_passed_on = bool(node.outputs) and _is_quantized_next(node.output)
    return all(is_given) and is_passed_on and any(out.dtype.is_float for out in node.outputs)


def _is_quantized_next(value: Value) -> bool:
    readers = value.readers if value.dtype.is_float else []
    for reader in readers:
        if (reader.operator.functional_op in _FUSED or reader.op in MOVES) and len(readers) < 64:
            readers += (user for result in reader.outputs for user in result.readers)
        elif reader.op is not Op.QUANTIZE:
            return False
    return True


def reads_from_torchao(node: Node) -> bool:
    return any(v.producer and v.producer.operator.namespace == "torchao" for v in node.inputs)
