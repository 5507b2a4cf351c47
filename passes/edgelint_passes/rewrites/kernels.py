"""Operators that have no kernel, spelled with others that do."""

from edgelint_passes.ir import inference, sizes
from edgelint_passes.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrites.speller import Cures, Edits, Speller, require

cures = Cures()
_MAX_SIDE = 2048  # of a stored matrix


@cures("__rshift__ bitwise_right_shift __lshift__ bitwise_left_shift")
def shift(node: Node, build: Speller) -> Edits:
    x, places = node.args.values()
    require(type(x) is Value and type(places) is int and 0 <= places < x.dtype.bits - 1)
    factor = build.full([], 2**places, x.dtype)
    if "lshift" in node.operator.title or "left" in node.operator.title:
        return build.instead(build.mul(x, factor))
    result = inference.elementwise([x.type, factor.type], x.dtype)
    return build.instead(build.op("div.Tensor_mode", result, x, factor, rounding_mode="floor"))


@cures("sort argsort msort")
def sort_by_topk(node: Node, build: Speller) -> Edits:
    x, dim, title = node.input, node.args.get("dim", 0), node.operator.title
    require(x.shape and x.dtype is not BOOL)
    types = [x.type.packed(), inference.fresh(x.type, x.shape, INT64)]
    is_descending = node.args.get("descending", False)
    found = build.ops("topk", types, x, build.size(x.shape[dim]), dim, is_descending, True)
    build.breaks_ties_otherwise()
    if title == "argsort" or any(each.users for each in node.outputs[1:]):
        build.risk = "the indices of equal elements may come in another order"
    return build.instead(*found[title == "argsort" :][: len(node.outputs)])


@cures("cumprod")
def products_by_doubling(node: Node, build: Speller) -> Edits:
    """Each step multiplies by the elements twice as far back."""
    x, dim = build.to(node.input, node.output.dtype), node.args["dim"]
    require(x.shape and isinstance(length := x.shape[dim], int) and length > 1)
    if x.dtype.is_float:
        build.risk = "a run of factors may overflow or vanish where no product from the start does"
    reach = 1
    while reach < sizes.example(length):
        after = [0, 0] * (len(x.shape) - 1 - dim % len(x.shape))
        earlier = build.pad(build.part(x, dim, 0, length - reach), [*after, reach, 0], 1)
        x, reach = build.mul(x, earlier), reach * 2
    return build.instead(x)


@cures("var_mean std_mean")
def variance_and_mean(node: Node, build: Speller) -> Edits:
    x, args, build.rounds = node.input, node.args, True
    dims = args.get("dim") or list(range(len(x.shape)))
    correction = args.get("correction", args.get("unbiased"))
    mean = build.mean(x, dims)
    spread = build.op(
        "var.correction",
        mean.type,
        x,
        dims,
        correction=1 if correction is None else +correction,
        keepdim=True,
    )
    spread = build.unary(Op.SQRT, spread) if node.operator.title == "std_mean" else spread
    return build.instead(*(build.reshape(each, node.output.shape) for each in (spread, mean)))


@cures("bucketize searchsorted")
def binary_search(node: Node, build: Speller) -> Edits:
    """The steps of torch's own search, so that NaN and unsorted boundaries give what they did."""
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
        low = build.where(goes_left, low, build.extreme(Op.MINIMUM, build.add(middle, 1), high))
        high = build.where(goes_left, middle, high)
    return build.instead(build.to(build.reshape(low, node.output.shape), node.output.dtype))


@cures("masked_select")
def index_by_the_mask(node: Node, build: Speller) -> Edits:
    shape = inference.broadcast([each.shape for each in node.inputs])
    whole = (x if x.shape == shape else build.expand(x, shape) for x in node.inputs)
    x, mask = (build.reshape(each, [sizes.product(shape)]) for each in whole)
    return build.instead(build.op("index.Tensor", node.output.type, x, [mask]))


@cures("log_softmax_in_float64")
def log_softmax_by_steps(node: Node, build: Speller) -> Edits:
    require("dim" in node.args and "log_softmax" in node.operator.title)
    x, dim, build.rounds = build.to(node.input, node.output.dtype), node.args["dim"], True
    require(x.shape)
    shifted = build.sub(x, build.reduced("amax", x, dim))
    total = build.reduced("sum.dim_IntList", build.unary(Op.EXP, shifted), dim)
    return build.instead(build.sub(shifted, build.unary(Op.LOG, total)))


@cures("_upsample_bicubic2d_aa antialiasing_of_a_dynamic_size resize_by_a_fraction")
def resize_by_matrices(node: Node, build: Speller) -> Edits:
    x, factors = node.input, node.args.get("scale_factors")
    require("scale_factors" in node.args and len(x.shape) == 4 and x.dtype.is_float)
    require(not node.args["align_corners"])
    build.risk = "a pixel that is NaN or infinite spoils its whole image"
    for dim in (3, 2):
        require(all(type(v.shape[dim]) is int for v in (x, node.output)))
        old, new = (sizes.example(each.shape[dim]) for each in (x, node.output))
        require(max(old, new) <= _MAX_SIDE)
        step = 1 / factors[dim - 2] if factors else old / new
        x = build.along(x, dim, build.stored(build.to(_taps(node, old, new, step, build), x.dtype)))
    return build.instead(x)


def _taps(node: Node, old: int, new: int, step: float, build: Speller) -> Value:
    """What each new pixel takes from each old one."""
    row, column = build.grid(new, old)
    width = max(step, 1) if node.operator.title.endswith("_aa") else 1
    offset = build.sub(build.add(column, 0.5), build.mul(build.add(row, 0.5), step))
    far = build.pointwise("clamp", build.unary(Op.ABS, build.div(offset, width)), 0, 2)
    taps = build.unary(Op.RELU, build.sub(build.full([], 1, FLOAT64), far))
    if "cubic" in node.operator.title:  # Keys's kernel, with a = -1/2
        inner = build.add(build.mul(build.sub(build.mul(far, 1.5), 2.5), build.square(far)), 1)
        outer = build.mul(build.mul(build.sub(far, 1), build.square(build.sub(far, 2))), -0.5)
        taps = build.where(build.compare(Op.LT, far, 1), inner, outer)
    return build.div(taps, build.reduced("sum.dim_IntList", taps, 1))


# torchao's quantization, which only some delegates run


def _in_blocks(node: Node, x: Value, build: Speller) -> tuple[Value, list[sizes.Size]]:
    """`x` with a dimension for the elements of each block, and the shape of the scales."""
    block = node.args.get("block_size")
    require(block and all(type(each) is int for each in block) and set(block[:-1]) <= {1})
    assert block
    count = sizes.divided(x.shape[-1], block[-1])
    require(count is not None)
    assert count is not None
    return build.reshape(x, [*x.shape[:-1], count, block[-1]]), [*x.shape[:-1], count, 1]


@cures("dequantize_affine groups only_the_weight_is_quantized")
def dequantize_by_arithmetic(node: Node, build: Speller) -> Edits:
    if node.op is Op.LINEAR:
        codes = node.args["weight"].made_by(Op.DEQUANTIZE)
        require(codes and "block_size" in codes.args)
        node = codes
    build.risk = "it computes in floats, and so is slower than 4-bit groups would be"
    # The casts come first: a cast of a view of a stored tensor fails on the device.
    (found, shape), args = _in_blocks(node, build.cast(node.input, FLOAT32), build), node.args
    if args["zero_point"]:
        found = build.sub(found, build.reshape(build.to(args["zero_point"], FLOAT32), shape))
    found = build.mul(build.to(found, node.output.dtype), build.reshape(args["scale"], shape))
    found = build.reshape(build.to(found, node.output.dtype), node.output.shape)
    return build.instead(found, of=node)


@cures("quantize_affine")
def quantize_by_arithmetic(node: Node, build: Speller) -> Edits:
    (blocks, shape), args, build.rounds = _in_blocks(node, node.input, build), node.args, True
    require(None not in (args["quant_min"], args["quant_max"]))
    step = build.pointwise("reciprocal", build.reshape(args["scale"], shape))
    found = build.pointwise("round", build.mul(blocks, step))
    if args["zero_point"]:
        found = build.add(found, build.to(build.reshape(args["zero_point"], shape), found.dtype))
    found = build.pointwise("clamp", found, args["quant_min"], args["quant_max"])
    return build.instead(build.reshape(build.cast(found, node.output.dtype), node.output.shape))


@cures("choose_qparams_affine")
def choose_by_arithmetic(node: Node, build: Speller) -> Edits:
    (blocks, _), args, build.rounds = _in_blocks(node, node.input, build), node.args, True
    low, high = args["quant_min"], args["quant_max"]
    require(args["mapping_type"] == "ASYMMETRIC" and None not in (low, high))
    least = build.pointwise("clamp", build.reduced("amin", blocks, -1), None, 0)
    most = build.pointwise("clamp", build.reduced("amax", blocks, -1), 0)
    smallest = args["eps"] or 2.0 ** (1 - blocks.dtype.precision)
    scale = build.pointwise("clamp", build.div(build.sub(most, least), float(high - low)), smallest)
    zero = build.add(
        build.unary(Op.NEG, build.pointwise("round", build.div(least, scale))), float(low)
    )
    pairs = zip((scale, build.pointwise("clamp", zero, low, high)), node.outputs, strict=True)
    return build.instead(*(build.to(build.reshape(x, old.shape), old.dtype) for x, old in pairs))
