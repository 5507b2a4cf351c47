"""Picks the rewrite that the forecast expects to deploy, or to save time."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Insert, Precompute
from edgelint_passes.editing.fix import Fix
from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir import FLOAT32, Dialect, Node, Op, Value
from edgelint_passes.ir.inference import CannotBuildError
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.context import Context

if TYPE_CHECKING:
    from edgelint_passes.rewrites.rewrite import Rewrite

# The operators of the `saves_time` rewrites, repeated here so most checks need not import those.
FASTER_REWRITE_OPS = (
    *(Op.POW, Op.RECIPROCAL, Op.SOFTPLUS, Op.MISH, Op.SOFTMAX, Op.WHERE),
    *(Op.AVG_POOL2D, Op.ADAPTIVE_AVG_POOL2D, Op.MATMUL, Op.MM, Op.ADDMM, Op.LINEAR),
    *(Op.UPSAMPLE_NEAREST2D, Op.INDEX, Op.PAD, Op.INSTANCE_NORM, Op.BATCH_NORM),
)


def fix_for_a_failure(problem: Problem, graph: Context) -> Fix | None:
    node, failure = problem.node, problem.failure
    if graph.program.is_lowered or not node.outputs or graph.aliasing.switches_mode:
        return None
    if not node.operator.is_known:  # its arguments could mean anything
        return None
    condition = missing_kernel if failure.cause is Cause.KERNEL else failure.condition
    for rewrite in (option for option in _matching(node) if condition in option.avoids):
        with suppress(CannotBuildError):
            fix = rewrite.fix(node, build := Builder(node, graph))
            folded = {x.producer for value in build.to_store for x in ancestry(value)}
            added = [e.node for e in fix.edits if type(e) is Insert and e.node not in folded]
            if not any(_would_fail(new, graph) for new in added):
                return fix._replace(edits=[*fix.edits, *map(Precompute, build.to_store)])
    return None


def fix_for_speed(node: Node, graph: Context) -> Fix | None:
    if node.op not in FASTER_REWRITE_OPS or not _is_plain_float(node, graph):
        return None
    for rewrite in (option for option in _matching(node) if option.saves_time):
        with suppress(CannotBuildError):
            fix = rewrite.fix(node, Builder(node, graph))
            if graph.pays(fix.edits) or is_a_norm_of_weights(node, graph):
                return fix
    return None


def is_a_norm_of_weights(node: Node, graph: Context) -> bool:
    """Weight standardization. Once rewritten it is folded, which frees the layer that reads it."""
    return node.op is Op.BATCH_NORM and all(x in graph.constants for x in node.inputs)


def faster_forms(node: Node, graph: Context) -> Iterator[list[Node]]:
    """The nodes that each faster rewrite would put in the place of a kernel of a .pte."""
    if node.op not in FASTER_REWRITE_OPS or not _is_plain_float(node, graph):
        return
    for rewrite in (option for option in _matching(node) if option.saves_time):
        with suppress(CannotBuildError):
            rewrite.function(node, build := Builder(node, graph))
            yield build.nodes


def _matching(node: Node) -> Iterator["Rewrite"]:
    from edgelint_passes.rewrites.catalogue import REWRITES

    return (rewrite for rewrite in REWRITES if rewrite.matches(node))


def _would_fail(node: Node, graph: Context) -> bool:
    operator = node.operator
    needs_decomposing = "decomposes" in operator.flags and "portable" not in operator.flags
    if graph.dialect is Dialect.EDGE and (operator.aliases or needs_decomposing):
        return True
    return bool(graph.forecast.would_fail(node))


def _is_plain_float(node: Node, graph: Context) -> bool:
    result = node.output
    if not isinstance(node.input, Value) or result.dtype is not FLOAT32 or 0 in result.shape:
        return False
    if graph.aliasing[result].marks or not result.type.is_dense or graph.target.may_rebuild(node):
        return False
    return not any(x.made_by(Op.DEQUANTIZE) or x.dtype.kind == "other" for x in node.inputs)
