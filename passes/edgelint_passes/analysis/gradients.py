"""Which values a gradient can flow through."""

from edgelint_passes.analysis.aliasing import NEVER, Aliasing
from edgelint_passes.ir import MOVES, Graph, Op, Value

_ZERO_GRADIENT_AT_FLOOR = (Op.RELU, Op.RELU6, Op.HARDTANH, Op.ABS, Op.SIGMOID, Op.EXP)
_MAX_DEPTH = 32


def differentiable_values(graph: Graph, aliasing: Aliasing, is_subgraph: bool) -> set[Value]:
    """The values that need a gradient. Files record `requires_grad` reliably only on inputs."""
    found = {v for v in graph.inputs if _can_carry(v) and (v.requires_grad or is_subgraph)}
    for node in graph:
        if node.op is Op.DETACH:
            continue
        # A write can bring a gradient into a tensor by way of another view of it.
        reached = found and any(v in found or aliasing[v].last_write != NEVER for v in node.inputs)
        if reached or not node.operator.is_known or node.op is Op.REQUIRES_GRAD:
            found.update(filter(_can_carry, node.outputs))
    return found


def _can_carry(value: Value) -> bool:
    return value.is_tensor and not value.dtype.is_discrete


def passes_no_gradient_at_floor(value: Value) -> bool:
    """Whether an element at the bottom of its range, such as a ReLU's zero, gets no gradient."""
    for _ in range(_MAX_DEPTH):
        node = value.producer
        if node is None or node.op not in MOVES | {Op.MAX_POOL, Op.CAST, Op.DROPOUT}:
            return node is not None and node.operator.functional_op in _ZERO_GRADIENT_AT_FLOOR
        value = node.input
    return False
