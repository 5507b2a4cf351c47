"""Infinity and NaN as arguments, which Vulkan cannot serialize."""

import math

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, Node, Op, Value
from edgelint_passes.ir.inference import require
from edgelint_passes.rewrites.rewrite import Result, rewrite, rounding_in_training
from edgelint_passes.targets.vulkan import backend as vulkan

_NOT_FINITE = (vulkan.infinity, vulkan.not_a_number)
_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE)


def _non_finite_arguments(node: Node) -> dict[str, float]:
    found = {name: x for name, x in node.args.items() if type(x) is float and not math.isfinite(x)}
    require(found and not node.operator.writes)
    return found


def _keeps_a_bound(node: Node) -> bool:
    return any(node.args[name] not in (None, math.inf, -math.inf) for name in ("min", "max"))


def _grade_of_a_clamp(node: Node, graph: AnalysedGraph) -> Grade:
    """A clamp passes no gradient to a NaN, and a clone does."""
    return Grade.SAFE if _keeps_a_bound(node) else rounding_in_training(node, graph)


@rewrite((Op.CLAMP, Op.CLIP), _grade_of_a_clamp, avoids=_NOT_FINITE)
def clamp_without_infinity(node: Node, build: Builder) -> Result:
    """An infinite bound limits nothing, but it does make whole numbers floats."""
    infinite = _non_finite_arguments(node)
    require(infinite.items() <= {("min", -math.inf), ("max", math.inf)})
    x = build.to(node.input, node.output.dtype)
    return {"self": x, **dict.fromkeys(infinite)} if _keeps_a_bound(node) else build.clone(x)


@rewrite((Op.FULL, Op.FULL_LIKE, Op.NEW_FULL, Op.SCALAR_TENSOR), Grade.ROUNDING, avoids=_NOT_FINITE)
def expanded_constant(node: Node, build: Builder) -> Result:
    fill, result = next(iter(_non_finite_arguments(node).values())), node.output
    number = build.stored(build.full([], fill, result.dtype))
    return build.clone(build.expand(number, result.shape))


@rewrite((Op.MASKED_FILL, Op.WHERE, *_COMPARISONS), Grade.ROUNDING, avoids=_NOT_FINITE)
def number_in_a_tensor(node: Node, build: Builder) -> Result:
    dtype = next((x.dtype for x in (node.input, node.output) if x.dtype.is_float), FLOAT32)
    numbers = _non_finite_arguments(node).items()
    args = node.args | {name: build.stored(build.full([], x, dtype)) for name, x in numbers}
    if node.op is Op.MASKED_FILL:
        return build.where(args["mask"], args["value"], node.input)
    if node.op is Op.WHERE:
        sides = (args["self"], args["other"])
        x, y = (side if isinstance(side, Value) else build.full([], side, dtype) for side in sides)
        return build.where(node.input, x, y)
    return build.compare(node.op, node.input, args["other"])
