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


ANYTHING = Range(-math.inf, math.inf, nan=True)
RangeOf = Callable[[Any], Range]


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
    """Computed on demand. A fix keeps values as they are, so the answers outlive edits."""

    def __init__(
        self, aliasing: Aliasing, weights: Weights, trusts_constants: bool = False
    ) -> None:
        self._trusts_constants = trusts_constants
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
                continue
            missing = [source for source in self._sources(value) if source not in self._known]
            if missing:
                pending += missing
            else:
                self._known[value] = self._compute(value)
        return self._known[argument]

    def _sources(self, value: Value) -> list[Value]:
        if value.recipe:
            return [value.recipe]
        producer = value.producer
        return producer.inputs if producer and _transfer_for(producer) else []

    def _compute(self, value: Value) -> Range:
        if not value.is_tensor:
            return ANYTHING if value.size is None else Range(*sizes.bounds(value.size))
        if value.recipe:
            return self._known[value.recipe]
        node, whole = value.producer, of_type(value.dtype)
        if node is None:
            is_never_written = self._aliasing[value].last_write == NEVER and not value.is_mutated
            return (self._of_state(value) if is_never_written else None) or whole
        if value is not node.output and node.op not in MOVES:
            return whole
        if value.dtype.kind == "other" or not self._aliasing.is_never_written_after(value, node):
            return whole
        return self._of_result(node, value.dtype) or whole

    def _of_state(self, value: Value) -> Range | None:
        # Parameters and buffers can be loaded anew. A number written in the source cannot.
        is_fixed = value.is_stored and not (value.is_loadable or value.is_shared)
        is_trusted = self._trusts_constants and is_fixed
        elements = self._weights.elements(value) if value.is_literal or is_trusted else None
        return of_numbers(elements) if elements else None

    def _of_result(self, node: Node, dtype: DType) -> Range | None:
        found = before_wrapping(node, self)
        if found is None or dtype.is_float:
            return found
        return found if found.fits(dtype) else None


def before_wrapping(node: Node, range_of: RangeOf) -> Range | None:
    """The range of a node's first result, as if an integer type could not overflow."""
    transfer = _transfer_for(node)
    dtype = node.output.dtype
    if dtype.is_discrete and node.operator.functional_op in _CONVERTS_ITS_OPERANDS:
        range_of = partial(_as_discrete, dtype, range_of)
    found = transfer(node, range_of) if transfer else None
    return found.rounded(dtype) if found and dtype.is_float else found


def _as_discrete(dtype: DType, range_of: RangeOf, argument: Any) -> Range:
    """A number or a 0-dimensional tensor is cast to the other operand's dtype, and may wrap."""
    found = range_of(argument)
    is_whole = all(type(end) is not float or end.is_integer() for end in found[:2])
    return found if found.fits(dtype) and is_whole else of_type(dtype)


_CONVERTS_ITS_OPERANDS = frozenset(
    (Op.CLAMP, Op.CLAMP_MAX, Op.CLAMP_MIN, Op.CLIP, Op.HARDTANH, Op.MAXIMUM, Op.MINIMUM)
) | {Op.CAT, Op.MASKED_FILL, Op.PAD, Op.WHERE}


def _moved(node: Node, range_of: RangeOf) -> Range:
    return range_of(node.input)


def _pooled(node: Node, range_of: RangeOf) -> Range | None:
    # A dilated window can miss the input altogether, and then gives -inf.
    dilation = node.args["dilation"]
    steps = dilation if isinstance(dilation, list) else [dilation]
    return range_of(node.input) if set(steps) == {1} else None


def _padded(node: Node, range_of: RangeOf) -> Range:
    return spanning([range_of(node.input), range_of(node.args["value"] or 0)])


def _cast(node: Node, range_of: RangeOf) -> Range:
    found, dtype = range_of(node.input), node.output.dtype
    if dtype is BOOL:
        never_zero = found.low > 0 or found.high < 0
        return Range(int(never_zero), int(found != Range(0, 0)))
    if dtype.is_integer and not node.input.dtype.is_discrete:
        low, high = (math.trunc(end) if math.isfinite(end) else end for end in found[:2])
        return Range(low, high, found.nan)
    if node.input.dtype.kind == "other" or (dtype.is_float and dtype.bits < 16):
        return ANYTHING
    # torch narrows by way of float32.
    return found.rounded(FLOAT32) if dtype.is_float and dtype.bits < 32 else found


def _limited(found: Range, floor: Range, ceiling: Range) -> Range:
    low, high = (min(max(found[end], floor[end]), ceiling[end]) for end in (0, 1))
    return Range(low, high, found.nan or floor.nan or ceiling.nan)


def _clamped(low: Any = None, high: Any = None) -> Callable[[Node, RangeOf], Range]:
    """`low` and `high` are numbers, or the names of the arguments that hold them."""

    def transfer(node: Node, range_of: RangeOf) -> Range:
        floor, ceiling = (node.args[end] if isinstance(end, str) else end for end in (low, high))
        return _limited(
            range_of(node.input),
            Range(-math.inf, -math.inf) if floor is None else range_of(floor),
            Range(math.inf, math.inf) if ceiling is None else range_of(ceiling),
        )

    return transfer


def _absolute(node: Node, range_of: RangeOf) -> Range:
    low, high, nan = range_of(node.input)
    return Range(max(low, -high, 0), max(-low, high), nan)


def _negated(found: Range) -> Range:
    return Range(-found.high, -found.low, found.nan)


def _arithmetic(node: Node, range_of: RangeOf) -> Range | None:
    if node.args.get("alpha", 1) != 1 or "other" not in node.args or node.output.dtype is BOOL:
        return None
    left, right, dtype = range_of(node.input), range_of(node.args["other"]), node.output.dtype
    if dtype.is_float:
        left, right = left.rounded(dtype), right.rounded(dtype)
    op = node.op
    infinite = [math.isinf(found.low) or math.isinf(found.high) for found in (left, right)]
    nan = left.nan or right.nan or (any(infinite) if op is Op.MUL else all(infinite))
    if op is Op.MUL:
        low, high = sizes.multiply_bounds(left[:2], right[:2])
        if node.input is node.args["other"]:
            low = max(low, 0)
    else:
        left = _negated(left) if op is Op.RSUB else left
        right = _negated(right) if op is Op.SUB else right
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
    if not all(
        v.dtype.is_discrete and right.fits(v.dtype) and left.fits(v.dtype) for v in operands
    ):
        return None
    if max(map(abs, (*left[:2], *right[:2]))) > 2**24 and isinstance(other, float):
        return None
    if node.op in (Op.GE, Op.GT):
        left, right = right, left
    if node.op in (Op.LE, Op.GE):
        return Range(int(left.high <= right.low), int(left.low <= right.high))
    return Range(int(left.high < right.low), int(left.low < right.high))


def _logical(combine: Callable[[float, float], float]) -> Callable[[Node, RangeOf], Range | None]:
    def transfer(node: Node, range_of: RangeOf) -> Range | None:
        left, right = range_of(node.input), range_of(node.args["other"])
        if not (left.fits(BOOL) and right.fits(BOOL) and node.input.dtype is BOOL):
            return None
        return Range(combine(left.low, right.low), combine(left.high, right.high))

    return transfer


def _inverted(node: Node, range_of: RangeOf) -> Range | None:
    found = range_of(node.input)
    return Range(1 - found.high, 1 - found.low) if node.input.dtype is BOOL else None


def _chosen(condition: Range, if_true: Range, if_false: Range) -> Range:
    return spanning(
        [if_true]
        if condition.low >= 1
        else [if_false]
        if condition.high <= 0
        else [if_true, if_false]
    )


def _where(node: Node, range_of: RangeOf) -> Range | None:
    if len(node.args) != 3:
        return None
    return _chosen(*(range_of(argument) for argument in node.args.values()))


def _masked(node: Node, range_of: RangeOf) -> Range:
    return _chosen(range_of(node.args["mask"]), range_of(node.args["value"]), range_of(node.input))


def _counted(node: Node, range_of: RangeOf) -> Range | None:
    start, end = range_of(node.args.get("start", 0)), range_of(node.args["end"])
    if not node.output.dtype.is_integer or range_of(node.args.get("step", 1)).low < 1:
        return None
    return Range(start.low, max(end.high - 1, start.high)) if not (start.nan or end.nan) else None


def _filled(fill: Any) -> Callable[[Node, RangeOf], Range | None]:
    def transfer(node: Node, range_of: RangeOf) -> Range | None:
        number = node.args[fill] if isinstance(fill, str) else fill
        truncates = node.output.dtype.is_discrete and isinstance(number, float)
        return None if truncates else range_of(number)

    return transfer


def _quantized(node: Node, range_of: RangeOf) -> Range | None:
    found = quantization.parameters(node)
    if found is None:
        return None
    source = range_of(node.input)
    low = quantization.quantize(source.low, found) if source.low >= 0 else found.quant_min
    # The code for NaN is unspecified, and every kernel keeps it in range.
    return Range(found.quant_min if source.nan else low, found.quant_max)


def _dequantized(node: Node, range_of: RangeOf) -> Range | None:
    found = quantization.parameters(node)
    if found is None or node.output.dtype is not FLOAT32:
        return None
    codes = range_of(node.input)
    low, high = (quantization.dequantize(code, found) for code in codes[:2])
    return Range(low, high)


def _between(low: float, high: float) -> Callable[[Node, RangeOf], Range]:
    return lambda node, range_of: Range(low, high, nan=True)


def _keeps_sign(node: Node, range_of: RangeOf) -> Range | None:
    plain = (node.args.get("divisor_override") or 1) > 0 and node.output.dtype.is_float
    return Range(0, math.inf, nan=True) if plain and range_of(node.input).low >= 0 else None


def _dropped(node: Node, range_of: RangeOf) -> Range | None:
    return range_of(node.input) if is_idle_dropout(node) else None


def _position(node: Node, range_of: RangeOf) -> Range:
    return Range(0, sizes.bounds(node.input.type.numel)[1])


_TRANSFERS: dict[Op, Callable[[Node, RangeOf], Range | None]] = {
    **dict.fromkeys((*MOVES, Op.INDEX, Op.INDEX_SELECT, Op.GATHER, Op.EMBEDDING), _moved),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.RSUB, Op.MUL), _arithmetic),
    **dict.fromkeys((Op.LE, Op.LT, Op.GE, Op.GT), _compared),
    **dict.fromkeys((Op.LOGICAL_AND, Op.BITWISE_AND, Op.AND), _logical(min)),
    **dict.fromkeys((Op.LOGICAL_OR, Op.BITWISE_OR, Op.OR), _logical(max)),
    **dict.fromkeys((Op.LOGICAL_NOT, Op.BITWISE_NOT), _inverted),
    **dict.fromkeys((Op.SIGMOID, Op.HARDSIGMOID, Op.SOFTMAX), _between(0, 1)),
    **dict.fromkeys((Op.EXP, Op.SQRT, Op.SQUARE), _between(0, math.inf)),
    **dict.fromkeys((Op.TANH, Op.SIN, Op.COS), _between(-1, 1)),
    **dict.fromkeys((Op.AVG_POOL2D, Op.ADAPTIVE_AVG_POOL2D, Op.UPSAMPLE_NEAREST2D), _keeps_sign),
    Op.DROPOUT: _dropped,
    **dict.fromkeys((Op.ZEROS, Op.ZEROS_LIKE, Op.NEW_ZEROS), _filled(0)),
    **dict.fromkeys((Op.ONES, Op.ONES_LIKE, Op.NEW_ONES), _filled(1)),
    **dict.fromkeys((Op.FULL, Op.FULL_LIKE, Op.NEW_FULL), _filled("fill_value")),
    **dict.fromkeys((Op.ARGMAX, Op.ARGMIN), _position),
    **dict.fromkeys((Op.CLAMP, Op.CLIP), _clamped("min", "max")),
    **dict.fromkeys((Op.TRIL, Op.TRIU), lambda n, of: spanning([of(n.input), Range(0, 0)])),
    Op.SCALAR_TENSOR: _filled("s"),
    Op.ARANGE: _counted,
    Op.ABS: _absolute,
    Op.CAST: _cast,
    Op.CAT: lambda node, of: spanning(map(of, node.args["tensors"] or [None])),
    Op.CLAMP_MIN: _clamped("min"),
    Op.CLAMP_MAX: _clamped(None, "max"),
    Op.DEQUANTIZE: _dequantized,
    Op.HARDTANH: _clamped("min_val", "max_val"),
    Op.MASKED_FILL: _masked,
    Op.MAX_POOL: _pooled,
    Op.MAXIMUM: _clamped("other"),
    Op.MINIMUM: _clamped(None, "other"),
    Op.NEG: lambda node, of: _negated(of(node.input)),
    Op.PAD: _padded,
    Op.QUANTIZE: _quantized,
    Op.RELU: _clamped(0),
    Op.RELU6: _clamped(0, 6),
    Op.WHERE: _where,
}
# In place, these give what their twins do. The rest read an input that they have just overwritten.
_SAME_IN_PLACE = (Op.RELU, Op.RELU6, Op.HARDTANH, Op.CLAMP, Op.ABS)


def _transfer_for(node: Node) -> Callable[[Node, RangeOf], Range | None] | None:
    is_complex = any(value.is_tensor and value.dtype.kind == "other" for value in node.inputs[:2])
    twin = node.operator.functional_op
    return None if is_complex else _TRANSFERS.get(twin if twin in _SAME_IN_PLACE else node.op)
