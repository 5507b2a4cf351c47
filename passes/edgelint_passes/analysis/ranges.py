"""Bounds on the elements of a tensor, for every input."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.aliasing import NEVER, Aliasing, is_idle_dropout
from edgelint_passes.ir import BOOL, FLOAT32, FLOAT64, MOVES, DType, Node, Op, Value, sizes
from edgelint_passes.ir.model import Weights


class Range(NamedTuple):
    """Every element is within [low, high], or is NaN if `nan` says that it can be."""

    low: float
    high: float
    nan: bool = False

    def fits(self, dtype: DType) -> bool:
        return not self.nan and dtype.low <= self.low and self.high <= dtype.high

    def rounded(self, dtype: DType) -> "Range":
        return Range(dtype.nearest(self.low), dtype.nearest(self.high), self.nan)


_CLAMPS = (Op.CLAMP, Op.CLAMP_MAX, Op.CLAMP_MIN, Op.CLIP, Op.HARDTANH, Op.MAXIMUM, Op.MINIMUM)
_CONVERTS_ITS_OPERANDS = frozenset((*_CLAMPS, Op.CAT, Op.MASKED_FILL, Op.PAD, Op.WHERE))
ANYTHING = Range(-math.inf, math.inf, nan=True)
RangeOf = Callable[[Any], Range]
Transfer = Callable[[Node, RangeOf], Range | None]  # a result's range, from those of the arguments


def of_type(dtype: DType) -> Range:
    return Range(dtype.low, dtype.high) if dtype.is_discrete else ANYTHING


def spanning(ranges: Iterable[Range]) -> Range:
    lows, highs, nans = zip(*ranges, strict=True)
    return Range(min(lows), max(highs), any(nans))


def of_numbers(numbers: Iterable[float]) -> Range:
    numbers = list(numbers)
    if not numbers or any(number != number for number in numbers):
        return ANYTHING
    return Range(min(numbers), max(numbers))


class Ranges:
    """The range of each value, computed on demand. Fixes keep values, so it outlives edits."""

    def __init__(self, aliasing: Aliasing, weights: Weights, reads_constants: bool = False) -> None:
        self._reads_constants = reads_constants
        self._aliasing = aliasing
        self._weights = weights
        self._known: dict[Value, Range] = {}

    def __call__(self, argument: Any) -> Range:
        if not isinstance(argument, Value):
            return of_numbers([argument]) if isinstance(argument, int | float) else ANYTHING
        pending = [argument]
        while pending:
            value = pending[-1]
            if value in self._known:
                pending.pop()
            elif missing := [source for source in _sources(value) if source not in self._known]:
                pending += missing
            else:
                self._known[value] = self._compute(value)
        return self._known[argument]

    def _compute(self, value: Value) -> Range:
        if not value.is_tensor:
            return ANYTHING if value.size is None else Range(*sizes.bounds(value.size))
        if value.recipe:
            return self._known[value.recipe]
        node, whole = value.producer, of_type(value.dtype)
        if node is None:
            is_never_written = self._aliasing[value].last_write == NEVER and not value.is_mutated
            return (self._of_state(value) if is_never_written else None) or whole
        is_covered = value.dtype.kind != "other" and (value is node.output or node.op in MOVES)
        if not is_covered or not self._aliasing.is_never_written_after(value, node):
            return whole
        bounds = before_wrapping(node, self)
        return bounds if bounds and (value.dtype.is_float or bounds.fits(value.dtype)) else whole

    def _of_state(self, value: Value) -> Range | None:
        # Parameters and buffers can be loaded anew. A number written in the source cannot.
        is_fixed = value.is_stored and not (value.is_loadable or value.is_shared)
        is_trusted = self._reads_constants and is_fixed
        elements = self._weights.elements(value) if value.is_literal or is_trusted else None
        return of_numbers(elements) if elements else None


def _sources(value: Value) -> list[Value]:
    if value.recipe:
        return [value.recipe]
    return value.producer.inputs if value.producer and _transfer_for(value.producer) else []


def before_wrapping(node: Node, range_of: RangeOf) -> Range | None:
    """The range of a node's first result, as if an integer type could not overflow."""
    transfer = _transfer_for(node)
    dtype = node.output.dtype
    if dtype.is_discrete and node.operator.functional_op in _CONVERTS_ITS_OPERANDS:
        range_of = partial(_as_discrete, dtype, range_of)
    bounds = transfer(node, range_of) if transfer else None
    return bounds.rounded(dtype) if bounds and dtype.is_float else bounds


def _as_discrete(dtype: DType, range_of: RangeOf, argument: Any) -> Range:
    """An operand's range once it is cast to the other operand's dtype, in which it may wrap."""
    bounds = range_of(argument)
    is_whole = all(type(end) is not float or end.is_integer() for end in bounds[:2])
    return bounds if bounds.fits(dtype) and is_whole else of_type(dtype)


def _moved(node: Node, range_of: RangeOf) -> Range:
    return range_of(node.input)


def _pooled(node: Node, range_of: RangeOf) -> Range | None:
    # A dilated window can miss the input altogether, and then gives -inf.
    dilation = node.args["dilation"]
    steps = dilation if isinstance(dilation, list) else [dilation]
    return range_of(node.input) if set(steps) == {1} else None


def _cast(node: Node, range_of: RangeOf) -> Range:
    source, dtype = range_of(node.input), node.output.dtype
    if dtype is BOOL:
        never_zero = source.low > 0 or source.high < 0
        return Range(int(never_zero), int(source != Range(0, 0)))
    if dtype.is_integer and not node.input.dtype.is_discrete:
        low, high = (math.trunc(end) if math.isfinite(end) else end for end in source[:2])
        return Range(low, high, source.nan)
    if node.input.dtype.kind == "other" or (dtype.is_float and dtype.bits < 16):
        return ANYTHING
    # torch narrows by way of float32.
    return source.rounded(FLOAT32) if dtype.is_float and dtype.bits < 32 else source


def _clamped(low: Any, high: Any, node: Node, range_of: RangeOf) -> Range:
    """The range after a clamp. Each limit is a number, the name of an argument, or None."""
    low, high = (node.args[end] if isinstance(end, str) else end for end in (low, high))
    source = range_of(node.input)
    floor = Range(-math.inf, -math.inf) if low is None else range_of(low)
    ceiling = Range(math.inf, math.inf) if high is None else range_of(high)
    least, most = (min(max(source[end], floor[end]), ceiling[end]) for end in (0, 1))
    return Range(least, most, source.nan or floor.nan or ceiling.nan)


def _absolute(node: Node, range_of: RangeOf) -> Range:
    low, high, nan = range_of(node.input)
    return Range(max(low, -high, 0), max(-low, high), nan)


def _negated(bounds: Range) -> Range:
    return Range(-bounds.high, -bounds.low, bounds.nan)


def _arithmetic(node: Node, range_of: RangeOf) -> Range | None:
    if node.args.get("alpha", 1) != 1 or "other" not in node.args or node.output.dtype is BOOL:
        return None
    left, right, dtype = range_of(node.input), range_of(node.args["other"]), node.output.dtype
    if dtype.is_float:
        left, right = left.rounded(dtype), right.rounded(dtype)
    infinite = [math.isinf(side.low) or math.isinf(side.high) for side in (left, right)]
    nan = left.nan or right.nan or (any(infinite) if node.op is Op.MUL else all(infinite))
    if node.op is Op.MUL:
        low, high = sizes.multiply_bounds(left[:2], right[:2])
        if node.input is node.args["other"]:
            low = max(low, 0)
    else:
        left = _negated(left) if node.op is Op.RSUB else left
        right = _negated(right) if node.op is Op.SUB else right
        low, high = left.low + right.low, left.high + right.high
    if low != low or high != high:
        return None
    if dtype.is_float and dtype not in (FLOAT32, FLOAT64):
        # These compute in float32 and round again, so only the sign is certain.
        return Range(0 if low >= 0 else -math.inf, 0 if high <= 0 else math.inf, nan=True)
    return Range(low, high, nan)


def _compared(node: Node, range_of: RangeOf) -> Range | None:
    other = node.args["other"]
    operands = [node.input, *([other] if isinstance(other, Value) and other.is_tensor else [])]
    left, right = range_of(node.input), range_of(other)
    dtypes = (operand.dtype for operand in operands)
    if not all(dtype.is_discrete and right.fits(dtype) and left.fits(dtype) for dtype in dtypes):
        return None
    if max(map(abs, (*left[:2], *right[:2]))) > 2**24 and isinstance(other, float):
        return None
    if node.op in (Op.GE, Op.GT):
        left, right = right, left
    if node.op in (Op.LE, Op.GE):
        return Range(int(left.high <= right.low), int(left.low <= right.high))
    return Range(int(left.high < right.low), int(left.low < right.high))


def _logical(combine: Callable[..., float], node: Node, range_of: RangeOf) -> Range | None:
    left, right = range_of(node.input), range_of(node.args["other"])
    if not (left.fits(BOOL) and right.fits(BOOL) and node.input.dtype is BOOL):
        return None
    return Range(combine(left.low, right.low), combine(left.high, right.high))


def _inverted(node: Node, range_of: RangeOf) -> Range | None:
    source = range_of(node.input)
    return Range(1 - source.high, 1 - source.low) if node.input.dtype is BOOL else None


def _chosen(condition: Range, if_true: Range, if_false: Range) -> Range:
    if condition.low >= 1:
        return if_true
    return if_false if condition.high <= 0 else spanning([if_true, if_false])


def _where(node: Node, range_of: RangeOf) -> Range | None:
    return _chosen(*map(range_of, node.args.values())) if len(node.args) == 3 else None


def _masked(node: Node, range_of: RangeOf) -> Range:
    return _chosen(range_of(node.args["mask"]), range_of(node.args["value"]), range_of(node.input))


def _counted(node: Node, range_of: RangeOf) -> Range | None:
    start, end = range_of(node.args.get("start", 0)), range_of(node.args["end"])
    if not node.output.dtype.is_integer or range_of(node.args.get("step", 1)).low < 1:
        return None
    return Range(start.low, max(end.high - 1, start.high)) if not (start.nan or end.nan) else None


def _filled(fill: Any, node: Node, range_of: RangeOf) -> Range | None:
    number = node.args[fill] if isinstance(fill, str) else fill
    truncates = node.output.dtype.is_discrete and isinstance(number, float)
    return None if truncates else range_of(number)


def _quantized(node: Node, range_of: RangeOf) -> Range | None:
    params = quantization.parameters(node)
    if params is None:
        return None
    source = range_of(node.input)
    low = quantization.quantize(source.low, params) if source.low >= 0 else params.quant_min
    # The quantized value of NaN is unspecified, and every kernel keeps it in range.
    return Range(params.quant_min if source.nan else low, params.quant_max)


def _dequantized(node: Node, range_of: RangeOf) -> Range | None:
    params = quantization.parameters(node)
    if params is None or node.output.dtype is not FLOAT32:
        return None
    low, high, _ = range_of(node.input)
    return Range(quantization.dequantize(low, params), quantization.dequantize(high, params))


def _between(low: float, high: float) -> Transfer:
    return lambda node, range_of: Range(low, high, nan=True)


def _keeps_sign(node: Node, range_of: RangeOf) -> Range | None:
    plain = (node.args.get("divisor_override") or 1) > 0 and node.output.dtype.is_float
    return Range(0, math.inf, nan=True) if plain and range_of(node.input).low >= 0 else None


def _position(node: Node, range_of: RangeOf) -> Range:
    return Range(0, sizes.bounds(node.input.type.numel)[1])


_TRANSFERS: dict[Op, Transfer] = {
    **dict.fromkeys((*MOVES, Op.INDEX, Op.INDEX_SELECT, Op.GATHER, Op.EMBEDDING), _moved),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.RSUB, Op.MUL), _arithmetic),
    **dict.fromkeys((Op.LE, Op.LT, Op.GE, Op.GT), _compared),
    **dict.fromkeys((Op.LOGICAL_AND, Op.BITWISE_AND, Op.AND), partial(_logical, min)),
    **dict.fromkeys((Op.LOGICAL_OR, Op.BITWISE_OR, Op.OR), partial(_logical, max)),
    **dict.fromkeys((Op.LOGICAL_NOT, Op.BITWISE_NOT), _inverted),
    **dict.fromkeys((Op.SIGMOID, Op.HARDSIGMOID, Op.SOFTMAX), _between(0, 1)),
    **dict.fromkeys((Op.EXP, Op.SQRT, Op.SQUARE), _between(0, math.inf)),
    **dict.fromkeys((Op.TANH, Op.SIN, Op.COS), _between(-1, 1)),
    **dict.fromkeys((Op.AVG_POOL2D, Op.ADAPTIVE_AVG_POOL2D, Op.UPSAMPLE_NEAREST2D), _keeps_sign),
    Op.DROPOUT: lambda node, of: of(node.input) if is_idle_dropout(node) else None,
    **dict.fromkeys((Op.ZEROS, Op.ZEROS_LIKE, Op.NEW_ZEROS), partial(_filled, 0)),
    **dict.fromkeys((Op.ONES, Op.ONES_LIKE, Op.NEW_ONES), partial(_filled, 1)),
    **dict.fromkeys((Op.FULL, Op.FULL_LIKE, Op.NEW_FULL), partial(_filled, "fill_value")),
    **dict.fromkeys((Op.ARGMAX, Op.ARGMIN), _position),
    **dict.fromkeys((Op.CLAMP, Op.CLIP), partial(_clamped, "min", "max")),
    **dict.fromkeys((Op.TRIL, Op.TRIU), lambda n, of: spanning([of(n.input), Range(0, 0)])),
    Op.SCALAR_TENSOR: partial(_filled, "s"),
    Op.ARANGE: _counted,
    Op.ABS: _absolute,
    Op.CAST: _cast,
    Op.CAT: lambda node, of: spanning(map(of, node.args["tensors"] or [None])),
    Op.CLAMP_MIN: partial(_clamped, "min", None),
    Op.CLAMP_MAX: partial(_clamped, None, "max"),
    Op.DEQUANTIZE: _dequantized,
    Op.HARDTANH: partial(_clamped, "min_val", "max_val"),
    Op.MASKED_FILL: _masked,
    Op.MAX_POOL: _pooled,
    Op.MAXIMUM: partial(_clamped, "other", None),
    Op.MINIMUM: partial(_clamped, None, "other"),
    Op.NEG: lambda node, of: _negated(of(node.input)),
    Op.PAD: lambda node, of: spanning([of(node.input), of(node.args["value"] or 0)]),
    Op.QUANTIZE: _quantized,
    Op.RELU: partial(_clamped, 0, None),
    Op.RELU6: partial(_clamped, 0, 6),
    Op.WHERE: _where,
}
# These have the same range in place. The rest read an input that they have just overwritten.
_SAME_IN_PLACE = (Op.RELU, Op.RELU6, Op.HARDTANH, Op.CLAMP, Op.ABS)


def _transfer_for(node: Node) -> Transfer | None:
    is_complex = any(value.is_tensor and value.dtype.kind == "other" for value in node.inputs[:2])
    op = node.operator.functional_op if node.operator.functional_op in _SAME_IN_PLACE else node.op
    return None if is_complex else _TRANSFERS.get(op)
