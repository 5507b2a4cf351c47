"""Slices, splits, gathers and searches."""

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Redirect, Remove
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import INT64, Node, Op, Value, inference, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.kernels import refused_dtypes, split_of_a_dynamic_batch
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, rewrite
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack


@rewrite(Op.NARROW, Grade.SAFE, avoids=kernel_faults.narrow_from_the_end)
def narrow_by_slicing(node: Node, build: Builder) -> Result:
    x, dim, start = node.input, node.args["dim"], node.args["start"]
    require(not node.inputs[1:] and isinstance(size := x.shape[dim], int) and size > 0)
    return build.clone(build.slice(x, dim, start % size, node.args["length"]))


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=split_of_a_dynamic_batch)
def split_by_slicing(node: Node, build: Builder) -> Result:
    require(node.operator.aliases and not node.inputs[1:] and len(node.outputs) > 1)
    require("dim" in node.args and len(node.input.shape) == len(node.output.shape))
    dim, start, slices = node.args["dim"], 0, []
    for result in node.outputs:
        slices.append(build.slice(node.input, dim, start, result.shape[dim]))
        start += sizes.example(result.shape[dim])
    require(not any(result.must_stay for result in node.outputs))
    return build.replace(node, *slices)


@rewrite(
    Op.SLICE,
    Grade.SAFE,
    avoids=(xnnpack.slice_to_another_scale, xnnpack.slice_of_what_leaves_the_call),
)
def slice_by_splitting(node: Node, build: Builder) -> Result:
    """Takes the slice from a split, which XNNPACK leaves on the CPU."""
    require(not node.inputs[1:] and not node.output.must_stay)
    x, dim = node.input, node.args["dim"]
    require(node.args["step"] == 1 and x.type.is_static)
    require(build.graph.aliasing[x].last_write == NEVER)
    size, length = sizes.example(x.shape[dim]), sizes.example(node.output.shape[dim])
    start = slice(node.args["start"], None).indices(size)[0]
    lengths = [n for n in (start, length, size - start - length) if n]
    piece = build.split(x, lengths, dim)[start > 0]
    return [*build.insert(node), Redirect(node.output, piece), Remove(node)]


@rewrite(Op.GATHER, Grade.SAFE, avoids=coreml.gather)
def gather_from_a_slice(node: Node, build: Builder) -> Result:
    x, index = node.input, node.args["index"]
    for dim, size in enumerate(index.shape):
        x = x if dim == node.args["dim"] % len(x.shape) else build.slice(x, dim, 0, size)
    return {"self": x}


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=(kernel_faults.narrow_index, refused_dtypes))
def index_of_int64(node: Node, build: Builder) -> Result:
    require(node.args.get("index") and node.args["index"].dtype is not INT64)
    return {"index": build.cast(node.args["index"], INT64)}


@rewrite("masked_select", Grade.SAFE, avoids=missing_kernel)
def index_by_the_mask(node: Node, build: Builder) -> Result:
    shape = inference.broadcast([x.shape for x in node.inputs])
    whole = (x if x.shape == shape else build.expand(x, shape) for x in node.inputs)
    x, mask = (build.reshape(x, [sizes.product(shape)]) for x in whole)
    return build.op("index.Tensor", node.output.type, x, [mask])


@rewrite(("bucketize", "searchsorted"), Grade.SAFE, avoids=missing_kernel)
def binary_search(node: Node, build: Builder) -> Result:
    """Unrolls torch's own binary search, so NaN and unsorted boundaries give the same results."""
    args = node.args
    x, boundaries = args["self"], args.get("boundaries") or args["sorted_sequence"]
    require(type(x) is Value and len(boundaries.shape) == 1 and not args.get("sorter"))
    require(isinstance(boundaries.shape[0], int) and boundaries.shape[0] > 0)
    count, is_right = boundaries.shape[0], args["right"] or args.get("side") == "right"
    dtype = inference.promoted([x.type, boundaries.type])
    x = build.reshape(build.to(x, dtype), [x.type.numel])
    boundaries = build.to(boundaries, dtype)
    low, high = (build.full(x.shape, end, INT64) for end in (0, count))
    for _ in range(count.bit_length()):
        ends = build.add(low, high)
        middle = build.op("div.Tensor_mode", ends.type, ends, 2, rounding_mode="trunc")
        index = build.pointwise("clamp", middle, None, count - 1)
        boundary = build.op("index_select", x.type.packed(), boundaries, 0, index)
        goes_left = build.compare(Op.GT if is_right else Op.GE, boundary, x)
        low = build.where(goes_left, low, build.minimum(build.add(middle, 1), high))
        high = build.where(goes_left, middle, high)
    return build.to(build.reshape(low, node.output.shape), node.output.dtype)


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=coreml.pixel_unshuffle)
def unshuffle_by_reshaping(node: Node, build: Builder) -> Result:
    require("downscale_factor" in node.args)
    (*batch, height, width), side = node.output.shape, node.args["downscale_factor"]
    planes = sizes.product(node.input.shape[:-2])
    blocks = build.reshape(node.input, [planes, height, side, width, side])
    moved = build.clone(build.permute(blocks, [0, 2, 4, 1, 3]))
    return build.reshape(moved, [*batch, height, width])
