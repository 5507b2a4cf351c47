"""Where -0.0 and 0.0, which are equal, give results that are not."""

import math

from edgelint_passes.ir import MOVES, Graph, Node, Op, Value
from edgelint_passes.ir.model import Weights

# 1 / -0.0 is -inf. Each operator is listed with the arguments whose sign shows.
_SHOWS_THE_SIGN = {
    **dict.fromkeys((Op.DIV, Op.DIVIDE, Op.TRUE_DIVIDE, Op.FLOOR_DIVIDE, Op.COPYSIGN), ("other",)),
    **dict.fromkeys((Op.RECIPROCAL, Op.RSQRT, Op.POW, Op.FLOAT_POWER, Op.SIGNBIT), ("self",)),
    **dict.fromkeys((Op.ANGLE, Op.BITCAST, Op.DIGAMMA, Op.POLYGAMMA), ("self",)),
    Op.VIEW_AS_COMPLEX: ("self",),
    **dict.fromkeys((Op.ATAN2, Op.ARCTAN2), ("self", "other")),
    Op.ADDCDIV: ("tensor2",),
    Op.COMPLEX: ("real", "imag"),
}
_FORGETS_THE_SIGN = (Op.ABS, Op.COS, Op.EXP, Op.SIGMOID, Op.SOFTMAX, Op.SQUARE)
_MAX_DEPTH = 16


def sign_sensitive_values(graph: Graph, is_subgraph: bool) -> set[Value]:
    """The values in which the sign of a zero may change another element's value."""
    sensitive = set(graph.output.inputs) if is_subgraph else set()
    for node in reversed(list(graph)):
        if not node.operator.is_known:
            sensitive.update(node.inputs)
        elif shown := _shown_by(node):
            sensitive.update(shown)
        # What is written into a tensor can be read through any view of it.
        is_written = bool(sensitive and node.operator.writes)
        if is_written or (not sensitive.isdisjoint(node.outputs) and not _forgets_the_sign(node)):
            sensitive.update(node.inputs)
    return sensitive


def _shown_by(node: Node) -> list[Value]:
    exponent = node.args.get("exponent")
    if isinstance(exponent, int | float) and exponent >= 0:
        return []
    arguments = map(node.args.get, _SHOWS_THE_SIGN.get(node.operator.functional_op, ()))
    return [argument for argument in arguments if isinstance(argument, Value)]


def _forgets_the_sign(node: Node) -> bool:
    other = node.args.get("other")
    adds_a_number = node.op is Op.ADD and isinstance(other, int | float) and abs(other) > 1e-7
    return node.op in _FORGETS_THE_SIGN or (adds_a_number and node.args["alpha"] == 1)


def is_positive_zero(zero: object, weights: Weights) -> bool:
    """Whether an argument that is known to equal zero is surely 0.0, and not -0.0."""
    for _ in range(_MAX_DEPTH):
        if not isinstance(zero, Value):
            return isinstance(zero, int | float) and math.copysign(1, zero) > 0
        node = zero.producer
        if zero.dtype.is_discrete:
            return True
        if node is None:
            zero = next(iter(weights.elements(zero) or ()), None)
        elif node.op in (*MOVES, Op.CAST):
            zero = node.input
        else:
            return node.op in (Op.ZEROS, Op.ZEROS_LIKE, Op.NEW_ZEROS)
    return False
