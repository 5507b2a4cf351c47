"""The pieces of attention, written with operators that a delegate takes.

They subtract and divide where one would add and multiply. XNNPACK's quantizer quantizes every
`add` and `mul`, which would turn a mask's -inf into an ordinary number.
"""

from typing import NamedTuple

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import BOOL, FLOAT32, Op, Size, Value, sizes


class OpenMask(NamedTuple):
    """A mask to add to the scores, in which no row is wholly -inf."""

    added: Value
    divisor: Value | None = None  # divides the result: inf for fully masked rows, and else 1


def opened(build: Builder, mask: Value, may_close_a_row: bool) -> list[Value]:
    """Returns the fields of an `OpenMask` for a boolean or an additive mask."""
    if sizes.product(mask.shape[:-2]) == 1:  # then the scores need no view, which may be dynamic
        mask = build.reshape(mask, mask.shape[-2:] or [1])
    added = _additive(build, build.cast(mask, FLOAT32)) if mask.dtype is BOOL else mask
    added = added if added.dtype is FLOAT32 else build.cast(added, FLOAT32)
    if not may_close_a_row:
        return [added]
    sees = mask if mask.dtype is BOOL else build.compare(Op.GE, added, FLOAT32.low)
    one_if_open = build.cast(build.any(sees, -1), FLOAT32)  # `amax` would raise with no keys
    floor = build.unary(Op.NEG, build.div(one_if_open, build.sub(one_if_open, 1)))  # -inf or 0
    divisor = build.div(build.full([1], 1, FLOAT32), one_if_open)
    return [build.maximum(added, floor), divisor]


def causal(build: Builder, rows: Size, columns: Size) -> list[Value]:
    """Returns the fields of the `OpenMask` that `is_causal=True` implies."""
    row, column = (build.cast(build.arange(size), FLOAT32) for size in (rows, columns))
    lead = build.sub(build.view(row, [rows, 1]), build.sub(column, 1))  # positive where it may look
    sees = build.minimum(build.unary(Op.RELU, lead), build.full([1], 1, FLOAT32))
    return [_additive(build, sees)]


def _additive(build: Builder, sees: Value) -> Value:
    """Maps 1 to 0 and 0 to -inf. It avoids `where`, which is a slow kernel on the CPU."""
    return build.div(build.sub(sees, 1), sees)


def batched_product(build: Builder, x: Value, y: Value, is_transposed: bool = False) -> Value:
    """`x @ y`, or `x @ y.mT`, with the batch dimensions merged into one.

    Where `y` has fewer matrices than `x`, each serves a group of neighbours, as the keys do in
    grouped-query attention. The group's rows are stacked, so that `y` is never repeated.
    """
    *batch, rows, depth = x.shape
    count, groups = sizes.product(batch), sizes.product(y.shape[:-2])
    stacked = rows * (sizes.example(count) // sizes.example(groups))
    columns = y.shape[-2 if is_transposed else -1]
    x = build.reshape(x, [groups, stacked, depth])
    if is_transposed and sizes.largest(stacked) * 4 <= sizes.example(depth):
        # When decoding, transposing the few scores is cheaper than transposing the whole cache.
        turned = build.bmm(build.reshape(y, [groups, columns, depth]), build.transpose(x))
        product = build.transpose(turned)
    else:
        y = build.transpose(y) if is_transposed else y
        product = build.bmm(x, build.reshape(y, [groups, depth, columns]))
    return build.reshape(product, [count, rows, columns])


def row_softmax(build: Builder, x: Value) -> Value:
    """Softmax along the last dimension. In 4-D, XNNPACK would mistake that for the channels."""
    if len(x.shape) != 4:
        return build.softmax(x)
    rows = build.reshape(x, [sizes.product(x.shape[:-1]), x.shape[-1]])
    return build.reshape(build.softmax(rows), x.shape)


def attend(
    build: Builder, query: Value, key: Value, value: Value, mask: OpenMask | None, scale: float
) -> Value:
    *batch, rows, _ = query.shape
    # With a mask the scores are negated, to be subtracted from it.
    divisor = (-1 if mask else 1) / scale
    query = query if divisor == 1 else build.div(query, divisor)
    scores = batched_product(build, query, key, is_transposed=True)
    if mask:
        merged = scores.shape
        if len(mask.added.shape) > 2:
            scores = build.reshape(scores, [*batch, *merged[1:]])
        scores = build.reshape(build.sub(mask.added, scores), merged)
    result = batched_product(build, build.softmax(scores), value)
    result = build.reshape(result, [*batch, rows, value.shape[-1]])
    return build.div(result, mask.divisor) if mask and mask.divisor else result
