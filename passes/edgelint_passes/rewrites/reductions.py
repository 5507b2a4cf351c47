"""Sums, maxima, sorts and softmaxes."""

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.attention import row_softmax
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import BOOL, FLOAT32, INT64, Node, Op, inference, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, Unsafe, grade_for_ties, rewrite
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack
from edgelint_passes.targets.xnnpack.softmax import softmax_of_channels_last

_REORDERS = Unsafe("topk's results come in another order, from the first to the last")


@rewrite(("cumsum", "sum"), Grade.SAFE, avoids=kernel_faults.along_a_scalar)
def sum_of_a_scalar(node: Node, build: Builder) -> Result:
    # A sum starts from 0.0, which takes the sign off -0.0.
    total = build.to(node.input, node.output.dtype)
    is_a_sum = total.dtype.is_float and node.operator.title == "sum"
    return build.add(total, 0) if is_a_sum else build.clone(total)


@rewrite(Op.MAX, grade_for_ties, avoids=xnnpack.maximum)
def maximum_without_indices(node: Node, build: Builder) -> Result:
    require("dim" in node.args and node.input.shape)
    largest = build.reduced("amax", node.input, [node.args["dim"]])
    return build.reshape(largest, node.output.shape)


@rewrite("topk", _REORDERS, avoids=coreml.unsorted_topk)
def sorted_topk(node: Node, build: Builder) -> Result:
    return {"sorted": True}


def _grade_of_a_sort(node: Node, graph: AnalysedGraph) -> Grade | Unsafe:
    if node.operator.title == "argsort" or any(indices.users for indices in node.outputs[1:]):
        return Unsafe("the indices of equal elements may come in another order")
    return grade_for_ties(node, graph)


@rewrite(("sort", "argsort", "msort"), _grade_of_a_sort, avoids=missing_kernel)
def sort_by_topk(node: Node, build: Builder) -> Result:
    x, dim, title = node.input, node.args.get("dim", 0), node.operator.title
    require(x.shape and x.dtype is not BOOL)
    types = [x.type.packed(), inference.fresh(x.type, x.shape, INT64)]
    is_descending = node.args.get("descending", False)
    results = build.ops("topk", types, x, build.size(x.shape[dim]), dim, is_descending, True)
    return tuple(results[title == "argsort" :][: len(node.outputs)])


def _grade_of_a_product(node: Node, graph: AnalysedGraph) -> Grade | Unsafe:
    risk = "a run of factors may overflow or vanish where no product from the start does"
    return Unsafe(risk) if node.output.dtype.is_float else Grade.SAFE


@rewrite("cumprod", _grade_of_a_product, avoids=missing_kernel)
def products_by_doubling(node: Node, build: Builder) -> Result:
    """Each step multiplies by the elements twice as far back."""
    x, dim = build.to(node.input, node.output.dtype), node.args["dim"]
    require(x.shape and isinstance(length := x.shape[dim], int) and length > 1)
    reach = 1
    while reach < sizes.example(length):
        after = [0, 0] * (len(x.shape) - 1 - dim % len(x.shape))
        earlier = build.pad(build.slice(x, dim, 0, length - reach), [*after, reach, 0], 1)
        x, reach = build.mul(x, earlier), reach * 2
    return x


@rewrite(("var_mean", "std_mean"), Grade.ROUNDING, avoids=missing_kernel)
def variance_and_mean(node: Node, build: Builder) -> Result:
    x, args = node.input, node.args
    dims = args.get("dim") or list(range(len(x.shape)))
    correction = args.get("correction", args.get("unbiased"))
    mean = build.mean(x, dims)
    correction = 1 if correction is None else +correction  # `unbiased` is a bool
    spread = build.op("var.correction", mean.type, x, dims, correction=correction, keepdim=True)
    spread = build.unary(Op.SQRT, spread) if node.operator.title == "std_mean" else spread
    return tuple(build.reshape(result, node.output.shape) for result in (spread, mean))


@rewrite(ANY_OPERATOR, Grade.ROUNDING, avoids=kernel_faults.log_softmax_in_float64)
def log_softmax_by_steps(node: Node, build: Builder) -> Result:
    require("dim" in node.args and "log_softmax" in node.operator.title)
    x, dim = build.to(node.input, node.output.dtype), node.args["dim"]
    require(x.shape)
    shifted = build.sub(x, build.reduced("amax", x, [dim]))
    total = build.reduced("sum.dim_IntList", build.unary(Op.EXP, shifted), [dim])
    return build.sub(shifted, build.unary(Op.LOG, total))


@rewrite(Op.SOFTMAX, Grade.ROUNDING, avoids=softmax_of_channels_last)
def softmax_of_rows(node: Node, build: Builder) -> Result:
    require(node.output.dtype is node.input.dtype)
    return row_softmax(build, node.input)


@rewrite(Op.SOFTMAX, Grade.ROUNDING, saves_time=True)
def softmax_along_the_last_dimension(node: Node, build: Builder) -> Result:
    x, dim = node.input, node.args["dim"]
    require(x.dtype is FLOAT32 and x.shape and (dim + 1) % len(x.shape))
    return build.transpose(row_softmax(build, build.transpose(x, dim)), dim)
