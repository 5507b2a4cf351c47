"""Arguments that a kernel or a partitioner refuses, where others mean the same."""

import math
from collections.abc import Iterable
from functools import reduce

from edgelint_passes.analysis import pooling
from edgelint_passes.editing.edits import Edit, Redirect, Remove
from edgelint_passes.ir import inference, sizes
from edgelint_passes.ir.dtypes import FLOAT32
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrites.speller import Cures, Edits, Speller, require

cures = Cures()


@cures("negative_pad")
def crop_and_pad(node: Node, build: Speller) -> Edits:
    require(node.op is Op.PAD)
    x, amounts, fill = node.input, node.args["pad"], node.args["value"]
    require(node.args.get("mode", "constant") == "constant" and not node.inputs[1:])
    for dim, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        if min(before, after) < 0:
            x = build.part(x, -dim, max(-before, 0), x.shape[-dim] + min(before, 0) + min(after, 0))
    return build.instead(
        build.pad(x, [max(each, 0) for each in amounts], 0 if fill is None else fill)
    )


@cures("pad_of_infinity")
def join_the_padding(node: Node, build: Speller) -> Edits:
    require(node.op is Op.PAD)
    x, amounts = node.input, node.args["pad"]
    require(not node.inputs[1:] and min(amounts) >= 0 < max(amounts))
    for dim, sides in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        shapes = (inference.with_size(x.shape, -dim, each) if each else None for each in sides)
        before, after = (n and build.full(n, node.args["value"], x.dtype) for n in shapes)
        x = build.cat([each for each in (before, x, after) if each], -dim) if any(sides) else x
    return build.instead(x)


@cures("infinity not_a_number")
def number_in_a_tensor(node: Node, build: Speller) -> Edits:
    odd = {n: x for n, x in node.args.items() if type(x) is float and not math.isfinite(x)}
    require(odd and not node.operator.writes)
    if node.op in (Op.CLAMP, Op.CLIP):
        require(odd.items() <= {("min", -math.inf), ("max", math.inf)})
        return _clamp_without(odd, node, build)
    if node.op in (Op.FULL, Op.FULL_LIKE, Op.NEW_FULL, Op.SCALAR_TENSOR):
        fill, result = next(iter(odd.values())), node.output
        number = build.stored(build.full([], fill, result.dtype))
        return build.instead(build.clone(build.expand(number, result.shape)))
    require(node.op in (Op.MASKED_FILL, Op.WHERE, Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE))
    dtype = next((v.dtype for v in (node.input, node.output) if v.dtype.is_float), FLOAT32)
    given = node.args | {name: build.stored(build.full([], x, dtype)) for name, x in odd.items()}
    if node.op is Op.MASKED_FILL:
        return build.instead(build.where(given["mask"], given["value"], node.input))
    if node.op is Op.WHERE:
        sides = (given[name] for name in ("self", "other"))
        x, y = (each if isinstance(each, Value) else build.full([], each, dtype) for each in sides)
        return build.instead(build.where(node.input, x, y))
    return build.instead(build.compare(node.op, node.input, given["other"]))


def _clamp_without(idle: Iterable[str], node: Node, build: Speller) -> Edits:
    """An infinite bound limits nothing, but it does make whole numbers floats."""
    x, dropped = build.to(node.input, node.output.dtype), dict.fromkeys(idle)
    if any(node.args[name] is not None for name in ("min", "max") if name not in dropped):
        return build.given(self=x, **dropped)
    build.rounds = build.graph.carries_gradient(node.input)  # clamp passes none to a NaN
    return build.instead(build.clone(x))


@cures("cast_without_blocking")
def blocking_cast(node: Node, build: Speller) -> Edits:
    require(node.args.get("non_blocking"))
    return build.given(non_blocking=False)


@cures("along_a_scalar")
def of_a_vector(node: Node, build: Speller) -> Edits:
    require(node.operator.title in ("cumsum", "sum"))
    # A sum starts from 0.0, which takes the sign off -0.0.
    total = build.to(node.input, node.output.dtype)
    is_a_sum = total.dtype.is_float and node.operator.title == "sum"
    return build.instead(build.add(total, 0) if is_a_sum else build.clone(total))


@cures("narrow_from_the_end")
def narrow_by_slicing(node: Node, build: Speller) -> Edits:
    require(node.op is Op.NARROW)
    x, dim, start = node.input, node.args["dim"], node.args["start"]
    require(not node.inputs[1:] and isinstance(size := x.shape[dim], int) and size > 0)
    return build.instead(build.clone(build.part(x, dim, start % size, node.args["length"])))


@cures("gather")
def gather_from_a_part(node: Node, build: Speller) -> Edits:
    require(node.op is Op.GATHER)
    x, index = node.input, node.args["index"]
    for dim, size in enumerate(index.shape):
        x = x if dim == node.args["dim"] % len(x.shape) else build.part(x, dim, 0, size)
    return build.given(self=x)


@cures("unsorted_topk")
def sorted_topk(node: Node, build: Speller) -> Edits:
    require("sorted" in node.args)
    build.risk = "topk's results come in another order, from the first to the last"
    return build.given(sorted=True)


@cures("maximum")
def maximum_without_indices(node: Node, build: Speller) -> Edits:
    require(node.op is Op.MAX and "dim" in node.args and node.input.shape)
    build.breaks_ties_otherwise()
    largest = build.reduced("amax", node.input, node.args["dim"])
    return build.instead(build.reshape(largest, node.output.shape))


@cures("relu_of_integers")
def clamp_of_integers(node: Node, build: Speller) -> Edits:
    require(node.op is Op.RELU and not node.operator.writes)
    return build.instead(build.extreme(Op.MAXIMUM, node.input, build.full([], 0, node.input.dtype)))


@cures("scaled_product")
def product_and_scales(node: Node, build: Speller) -> Edits:
    args, build.rounds = node.args, True
    require(node.op is Op.ADDMM and args["beta"] != 0)
    product = build.op("mm", node.output.type.packed(), args["mat1"], args["mat2"])
    return build.instead(
        build.add(build.mul(product, args["alpha"]), build.mul(node.input, args["beta"]))
    )


@cures("prelu_of_no_image")
def prelu_by_choosing(node: Node, build: Speller) -> Edits:
    require(node.op is Op.PRELU)
    x, weight = node.inputs
    slope = build.reshape(weight, [weight.type.numel, *[1] * (len(x.shape) - 2)] if x.shape else [])
    is_positive, scaled = build.compare(Op.GT, x, 0), x
    if build.graph.carries_gradient(node.output):  # else an infinity would make the slope's NaN
        scaled = build.where(is_positive, build.full([], 0, x.dtype), x)
    return build.instead(build.where(is_positive, x, build.mul(scaled, slope)))


@cures("pixel_unshuffle")
def unshuffle_by_reshaping(node: Node, build: Speller) -> Edits:
    require("downscale_factor" in node.args)
    (*batch, height, width), side = node.output.shape, node.args["downscale_factor"]
    planes = sizes.product(node.input.shape[:-2])
    blocks = build.reshape(node.input, [planes, height, side, width, side])
    moved = build.clone(build.permute(blocks, [0, 2, 4, 1, 3]))
    return build.instead(build.reshape(moved, [*batch, height, width]))


# Pools and convolutions


@cures("pool_not_spelled_out")
def spelled_out_pool(node: Node, build: Speller) -> Edits:
    require(node.op is Op.AVG_POOL2D and not pooling.is_spelled_out(node))
    sides = {name: node.args[name] for name in ("kernel_size", "stride", "padding")}
    sides["stride"] = sides["stride"] or sides["kernel_size"]
    return build.given(**{name: [each[0], each[-1]] for name, each in sides.items()})


@cures("pool_without_a_batch")
def pool_of_a_batch(node: Node, build: Speller) -> Edits:
    x, result = node.input, node.output
    require(len(x.shape) == 3 and "2d" in node.operator.title and not node.outputs[1:])
    images = build.reshape(build.laid_out_as(x, x.type.packed()), [1, *x.shape])
    (pooled,) = build.repeated([inference.fresh(result.type, [1, *result.shape])], self=images)
    return build.instead(build.reshape(pooled, result.shape))


@cures("divisor")
def pool_and_scale(node: Node, build: Speller) -> Edits:
    require(node.op is Op.AVG_POOL2D and not node.args["ceil_mode"])
    kernel, build.rounds = node.args["kernel_size"], True
    (pooled,) = build.repeated([node.output.type], divisor_override=None, count_include_pad=True)
    return build.instead(build.mul(pooled, kernel[0] * kernel[-1] / node.args["divisor_override"]))


@cures("dilated_pool")
def maximum_of_slices(node: Node, build: Speller) -> Edits:
    require(node.op is Op.MAX_POOL)
    build.breaks_ties_otherwise()
    x, windows = node.input, pooling.windows(node) or []
    require(windows and not node.outputs[1:] and not node.args["ceil_mode"] and x.dtype.is_float)
    amounts = [amount for each in reversed(windows) for amount in (each.padding,) * 2]
    x = build.pad(x, amounts, -math.inf) if any(amounts) else x
    for dim, window in enumerate(windows, -len(windows)):
        starts = range(0, window.kernel * window.dilation, window.dilation)
        parts = [build.part(x, dim, n, node.output.shape[dim], window.stride) for n in starts]
        x = reduce(lambda a, b: build.extreme(Op.MAXIMUM, a, b), parts)
    return build.instead(x)


@cures("convolution_of_volumes")
def sum_of_planes(node: Node, build: Speller) -> Edits:
    """One Conv2d for each depth of the kernel, with the result's depths as its batch."""
    args, x, build.rounds = node.args, node.input, True
    is_plain = not args.get("transposed") and "transpose" not in node.operator.title
    require(
        node.op is Op.CONVOLUTION
        and is_plain
        and len(x.shape) == 5
        and type(args["padding"]) is list
    )
    stride, padding, dilation = ((args[n] * 3)[:3] for n in ("stride", "padding", "dilation"))
    (count, channels, depth, *sides), weight = node.output.shape, args["weight"]
    x = build.pad(x, [0, 0, 0, 0, padding[0], padding[0]], 0) if padding[0] else x
    x, parts = build.swap(x, 1, 2), list[Value]()
    for step in range(sizes.example(weight.shape[2])):
        planes = build.clone(build.part(x, 1, step * dilation[0], depth, stride[0]))
        images = build.reshape(planes, [count * depth, *x.shape[2:]])
        plane = build.clone(build.part(weight, 2, step, 1))
        kernel = build.reshape(plane, [*weight.shape[:2], *weight.shape[3:]])
        result = inference.fresh(x.type, [count * depth, channels, *sides])
        geometry = (stride[1:], padding[1:], dilation[1:], False, [0, 0], args["groups"])
        bias = None if parts else args["bias"]
        parts.append(build.op("convolution", result, images, kernel, bias, *geometry))
    total = build.reshape(reduce(build.add, parts), [count, depth, channels, *sides])
    return build.instead(build.swap(total, 1, 2))


# Dynamic sizes


@cures("split_of_a_dynamic_batch")
def slices(node: Node, build: Speller) -> Edits:
    require(node.operator.aliases and not node.inputs[1:] and len(node.outputs) > 1)
    require("dim" in node.args and len(node.input.shape) == len(node.output.shape))
    dim, start, parts = node.args["dim"], 0, []
    for each in node.outputs:
        parts.append(build.part(node.input, dim, start, each.shape[dim]))
        start += sizes.example(each.shape[dim])
    require(not any(each.must_stay for each in node.outputs))
    return build.replace(node, *parts)


@cures("size_that_the_runtime_cannot_compute")
def power_by_multiplying(node: Node, build: Speller) -> Edits:
    require(node.operator.name == "scalar_pow")
    base, exponent = node.args.values()
    require(
        type(base) is Value and base.size and exponent in (2, 3, 4) and not node.output.must_stay
    )
    result = base
    for _ in range(exponent - 1):
        result = build.size_times(result, base)
    edits: list[Edit] = [Redirect(node.output, result), Remove(node)]
    return [*build.insert(node), *edits]
