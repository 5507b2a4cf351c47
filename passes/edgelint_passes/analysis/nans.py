"""Which values can hold a NaN in exact arithmetic, for finite inputs.

Models make NaN on purpose and then mask it out, so a fix that mixes masked elements into
arithmetic has to know.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.ir.op import MOVES, Op


class _Holds(IntEnum):
    FINITE = 0
    GIVEN = 1  # an input or a weight: finite, unless it is used as a mask
    INFINITE = 2
    NAN = 3


# Each element of the result is one of the operands', or a finite number.
_CHOOSE = MOVES.union(
    (Op.CAST, Op.CAT, Op.CLAMP, Op.COPY, Op.DROPOUT, Op.EMBEDDING, Op.GATHER, Op.INDEX),
    (Op.INDEX_SELECT, Op.MASKED_FILL, Op.MAXIMUM, Op.MAX_POOL, Op.MINIMUM, Op.NEG, Op.PAD),
    (Op.ABS, Op.RELU, Op.REPEAT_INTERLEAVE, Op.TRIL, Op.TRIU, Op.WHERE),
    (Op.FULL, Op.FULL_LIKE, Op.NEW_FULL, Op.ONES, Op.ONES_LIKE, Op.SCALAR_TENSOR, Op.ZEROS),
    (Op.ARANGE, Op.NEW_ONES, Op.NEW_ZEROS, Op.ZEROS_LIKE, Op.DEQUANTIZE),
)
_DEFINED_EVERYWHERE = frozenset(
    """
    adaptive_avg_pool2d addmm avg_pool2d batch_norm bmm convolution cos einsum erf gelu group_norm
    hardsigmoid hardswish hardtanh layer_norm leaky_relu linear matmul mean mm native_group_norm
    native_layer_norm rms_norm sigmoid silu sin square sum tanh
    """.split()  # noqa: SIM905
)


def values_that_may_be_nan(graph: Graph, has_open_rows: Callable[[Value], bool]) -> set[Value]:
    is_outermost = all(value.role for value in graph.inputs)
    holds = dict.fromkeys(graph.inputs, _Holds.GIVEN if is_outermost else _Holds.NAN)

    def of(argument: Any) -> _Holds:
        if isinstance(argument, Value):
            return holds[argument] if argument.dtype.is_float else _Holds.FINITE
        if isinstance(argument, list):
            return max(map(of, argument), default=_Holds.FINITE)
        if isinstance(argument, float) and not math.isfinite(argument):
            return _Holds.NAN if math.isnan(argument) else _Holds.INFINITE
        return _Holds.FINITE

    for node in graph:
        found = _of_a_result(node, sorted(map(of, node.args.values())), has_open_rows)
        holds.update(dict.fromkeys(node.outputs, found))
        if node.operator.writes and found is _Holds.NAN and node.inputs[0].dtype.is_float:
            return set(holds).union(v for each in graph for v in each.outputs)  # through any view
    return {value for value, found in holds.items() if found is _Holds.NAN}


def _of_a_result(
    node: Node, operands: list[_Holds], has_open_rows: Callable[[Value], bool]
) -> _Holds:
    *_, second, worst = _Holds.FINITE, _Holds.FINITE, *operands
    op, other = node.operator.functional_op, node.args.get("other")
    if op in _CHOOSE or worst is _Holds.NAN or node.operator.name.startswith("index_"):
        return worst
    if op in (Op.ADD, Op.SUB, Op.RSUB):
        return _Holds.NAN if second is _Holds.INFINITE else worst
    if op in (Op.MUL, Op.DIV) and isinstance(other, int | float) and 0 < abs(other) < math.inf:
        return worst
    if op is Op.SOFTMAX:
        is_defined = worst is _Holds.FINITE or has_open_rows(node.input)
        return _Holds.FINITE if is_defined else _Holds.NAN
    if op is Op.SCALED_DOT_PRODUCT_ATTENTION:  # only its mask may be infinite
        return _Holds.FINITE if second < _Holds.INFINITE else _Holds.NAN
    is_defined = (
        op is Op.MUL
        or node.operator.name.removesuffix("_") in _DEFINED_EVERYWHERE
        or (op is Op.POW and repr(node.args["exponent"]) in ("2", "2.0", "3", "3.0"))
        or (op in (Op.RSQRT, Op.SQRT) and _is_a_variance(node.input))
    )
    return _Holds.FINITE if is_defined and worst < _Holds.INFINITE else _Holds.NAN


def _is_a_variance(value: Value) -> bool:
    """A mean of squares, plus an epsilon."""
    total = value.made_by(Op.ADD)
    epsilon = total.args["other"] if total else None
    mean = total.input.made_by(Op.MEAN) if total and isinstance(epsilon, float) else None
    power = mean.input.made_by(Op.POW) if mean and epsilon > 0 else None  # type: ignore[operator]
    return bool(power and power.args["exponent"] == 2)
