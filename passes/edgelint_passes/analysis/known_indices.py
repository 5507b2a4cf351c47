"""The elements of an index that lowering computes from `arange`, as for a pad or a resize."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from edgelint_passes.analysis.delegates import definition
from edgelint_passes.ir import RESHAPES, Node, Op, Value
from edgelint_passes.ir.model import Weights

_MAX_ELEMENTS, _MAX_NODES = 4096, 32
_KEEP_THE_ELEMENTS = (*RESHAPES, Op.ELIDED_VIEW, Op.POINTING_VIEW, Op.CLONE, Op.DETACH, Op.CAST)


def _clamp(x: float, low: float | None, high: float | None) -> float:
    return min(x if low is None else max(x, low), math.inf if high is None else high)


_FUNCTIONS: dict[Op, Callable[..., float]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.RSUB: lambda x, other: other - x,
    Op.MUL: operator.mul,
    Op.ABS: abs,
    Op.CLAMP: _clamp,
}


class _UnknownError(Exception):
    pass


def indices_in(index: Value, weights: Weights) -> list[int] | None:
    """Its elements, if they are the same on every call. It may not be written in place."""
    try:
        return list(map(int, _Evaluation(weights).of(index))) if index.dtype.is_integer else None
    except (_UnknownError, ValueError, OverflowError):  # also the integer of a NaN or an infinity
        return None


class _Evaluation:
    def __init__(self, weights: Weights) -> None:
        self._weights, self._nodes = weights, 0

    def of(self, argument: Any) -> Sequence[Any]:
        if not isinstance(argument, Value):
            return [argument]
        value = definition(argument.recipe or argument)
        count, self._nodes = value.type.numel, self._nodes + 1
        is_small = isinstance(count, int) and 0 < count <= _MAX_ELEMENTS
        if not (value.is_tensor and is_small) or self._nodes > _MAX_NODES:
            raise _UnknownError
        assert isinstance(count, int)
        is_fixed = value.is_stored and not (value.is_mutated or value.is_shared)
        if value.producer:
            found: Sequence[float] | None = self._of_a_node(value.producer, count)
        else:
            found = self._weights.elements(value) if is_fixed else None
        if not found or len(found) != count:
            raise _UnknownError
        dtype = value.dtype
        if dtype.is_float:
            return list(map(dtype.nearest, found))
        if not (dtype.is_integer and dtype.low <= min(found) <= max(found) <= dtype.high):
            raise _UnknownError
        return list(map(int, found))

    def _of_a_node(self, node: Node, count: int) -> Sequence[float]:
        args = node.args
        if node.op in _KEEP_THE_ELEMENTS:
            return self.of(node.input)
        if node.op is Op.ARANGE and not node.inputs:
            return [args.get("start", 0) + args.get("step", 1) * place for place in range(count)]
        if node.op is Op.FULL:
            return list(self.of(args["fill_value"])) * count
        if node.op not in _FUNCTIONS or args.get("alpha", 1) != 1:
            raise _UnknownError
        operands = [self.of(given) for name, given in args.items() if name != "alpha"]
        if node.output.dtype.is_float:  # a kernel rounds a number before it computes
            nearest = node.output.dtype.nearest
            operands = [[x and nearest(x) for x in given] for given in operands]
        whole = (list(given) * count if len(given) == 1 else given for given in operands)
        return list(map(_FUNCTIONS[node.op], *whole))
