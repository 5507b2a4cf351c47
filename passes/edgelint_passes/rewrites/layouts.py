"""Layouts and ranks that a kernel or a backend lacks.

Lowering makes a contiguous tensor of each permute. So the channels-last result of a permute is
channels-last only in torch, where a later `view` may rely on that. An edge graph has no views, so
the rewrites that use this do not apply there.
"""

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import RESHAPES, Dialect, Node, Op, Value, inference, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, Unsafe, rewrite
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack

_RANK_TOO_HIGH = (xnnpack.rank, kernel_faults.too_many_dimensions, coreml.too_many_dimensions)
_WEIGHT_LAYOUT = (xnnpack.channels_last_weight, kernel_faults.convolution_of_two_layouts)
_NEEDS_CONTIGUOUS = (
    kernel_faults.only_contiguous,
    kernel_faults.checks_the_layout,
    kernel_faults.ignores_the_layout,
    kernel_faults.elements_of_two_layouts,
)


def _grade_of_a_copy(node: Node, graph: AnalysedGraph) -> Grade | Unsafe:
    is_returned = node.operator.aliases and graph.aliasing[node.output].exits
    return Unsafe("a result no longer shares an input's memory") if is_returned else Grade.SAFE


@rewrite(ANY_OPERATOR, _grade_of_a_copy, avoids=_NEEDS_CONTIGUOUS)
def contiguous_operands(node: Node, build: Builder) -> Result:
    require(build.graph.dialect is not Dialect.EDGE)
    require(not node.operator.writes and node.op is not Op.CLONE)
    strided = [x for x in node.inputs if x.is_channels_last and not x.made_by(Op.PERMUTE)]
    require(strided)
    if node.operator.aliases:
        storage = build.graph.aliasing[node.output]
        require(storage.last_write == NEVER and not storage.marks)
    copies = {x: build.clone(build.clone(x), x.type.dim_order) for x in strided}
    return {
        name: [copies.get(x, x) for x in given] if type(given) is list else copies[given]
        for name, given in node.args.items()
        if not set(strided).isdisjoint(given if type(given) is list else [given])
    }


@rewrite((Op.CLONE, Op.CAST), Grade.SAFE, avoids=coreml.layout)
def layout_by_permuting(node: Node, build: Builder) -> Result:
    require(node.output.is_channels_last)
    require(not node.input.is_channels_last and build.graph.dialect is not Dialect.EDGE)
    return build.clone(build.to(node.input, node.output.dtype), node.output.type.dim_order)


@rewrite(Op.CONVOLUTION, Grade.ROUNDING, avoids=_WEIGHT_LAYOUT)
def contiguous_weight(node: Node, build: Builder) -> Result:
    weight, result = node.args["weight"], node.output.type
    require(weight.is_channels_last)
    laid_out = result.packed(node.input.type.suggested_order)
    return tuple(build.repeated([laid_out], weight=build.stored(build.clone(weight))))


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=_RANK_TOO_HIGH)
def as_a_vector(node: Node, build: Builder) -> Result:
    """Computes on flattened tensors, with `as_strided`: XNNPACK would take a view and fail too."""
    result, tensors = node.output, [x for x in node.inputs if x.is_tensor]
    types = [x.type for x in (*tensors, result)]
    require(all(t.is_contiguous and t.is_static and not t.offset for t in types))
    require(not node.operator.writes and build.graph.aliasing[result].last_write == NEVER)

    def seen_as(x: Value, shape: tuple[sizes.Size, ...]) -> Value:
        while x.producer and x.producer.is_new and x.producer.operator.title == "as_strided":
            x = x.producer.input
        if x.shape == shape:
            return x
        viewed = inference.fresh(x.type, shape)
        return build.op("as_strided", viewed, x, list(shape), list(viewed.strides))

    if node.op in RESHAPES:
        return build.replace(node, seen_as(node.input, result.shape))
    require("pointwise" in node.operator.flags and {v.shape for v in tensors} <= {result.shape, ()})
    flat = (result.type.numel,)
    changes = {n: seen_as(x, flat) for n, x in node.args.items() if x in tensors and x.shape}
    (vector,) = build.repeated([inference.fresh(result.type, flat)], **changes)
    require(not result.must_stay)
    return build.replace(node, seen_as(vector, result.shape))


@rewrite(Op.PERMUTE, Grade.SAFE, avoids=xnnpack.permute_of_a_scalar)
def alias_of_a_scalar(node: Node, build: Builder) -> Result:
    return build.op("alias", node.output.type, node.input)
