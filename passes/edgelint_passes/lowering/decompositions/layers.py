"""Decompositions of convolutions, pools, norms and FFTs, which depend on ranks and options."""

import math
from functools import reduce

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import FLOAT32, INT64, Node, Value, inference, sizes
from edgelint_passes.ir.dtypes import BY_NAME
from edgelint_passes.lowering.decompositions.registry import Decompositions, Results, widened

decomposes = Decompositions()


@decomposes("conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding")
@decomposes("conv_transpose1d conv_transpose2d.input conv_transpose3d.input")
def convolution(node: Node, build: Builder) -> Results:
    args, x, result = node.args, node.input, node.output.type
    weight, padding = args["weight"], args["padding"]
    rank, is_batched = len(weight.shape) - 2, len(x.shape) == len(weight.shape)
    x = x if is_batched else build.unsqueeze(x, 0)
    if isinstance(padding, str):
        reaches = zip(weight.shape[2:], (args["dilation"] * rank)[:rank], strict=True)
        totals = [(size - 1) * step * (padding == "same") for size, step in reaches]
        padding, rest = [n // 2 for n in totals], [m for n in totals[::-1] for m in (0, n % 2)]
        x = build.pad(x, rest, 0) if any(rest) else x
    found = build.op(
        "convolution",
        result if is_batched else inference.fresh(result, [1, *result.shape]),
        *(x, weight, args["bias"], args["stride"], padding, args["dilation"]),
        *("output_padding" in args, args.get("output_padding", [0] * rank), args["groups"]),
    )
    return found if is_batched else build.squeeze(found, 0)


@decomposes("max_pool2d max_pool3d")
def max_pool(node: Node, build: Builder) -> Results:
    types = [node.output.type, node.output.type._replace(dtype=INT64)]
    return build.ops(f"{node.operator.title}_with_indices", types, *node.args.values())[:1]


@decomposes("max_pool1d max_pool1d_with_indices avg_pool1d adaptive_avg_pool1d")
def pool_of_rows(node: Node, build: Builder) -> Results:
    """A 1-D pool becomes a 2-D pool of images that are one pixel high."""
    x, *options = node.args.values()
    name, shape = node.operator.title.replace("1d", "2d"), node.output.shape
    options_2d = dict(list(node.args.items())[1:])
    for key, option in options_2d.items():
        if type(option) is list:
            options_2d[key] = [0 if key == "padding" else 1, *(option or options[0])]
    types = [inference.fresh(value.type, [*shape[:-1], 1, shape[-1]]) for value in node.outputs]
    if name == "max_pool2d":
        name, types = "max_pool2d_with_indices", [types[0], types[0]._replace(dtype=INT64)]
    pooled = build.ops(name, types, build.unsqueeze(x, -2), **options_2d)
    return [build.squeeze(value, -2) for value in pooled[: len(node.outputs)]]


@decomposes("adaptive_avg_pool2d adaptive_avg_pool3d")
def adaptive_pool(node: Node, build: Builder) -> Results:
    size = node.args["output_size"]
    if any(dim_size != 1 for dim_size in size):
        return build.last(f"_{node.operator.title}", node.input, size)
    (mean,) = build.last("mean.dim", node.input, [-1, -2, -3][: len(size)], True)
    if not node.input.is_channels_last:
        return mean
    shape = build.sizes(node.output.shape, node.input)  # torch gives the result that layout too
    return build.last("as_strided", mean, shape, shape)


@decomposes("upsample_nearest2d.vec upsample_bilinear2d.vec")
def resize(node: Node, build: Builder) -> Results:
    return None  # torch has decompositions of these, and does not use them for export


@decomposes("_upsample_bilinear2d_aa.vec _upsample_bicubic2d_aa.vec")
def antialiased_resize(node: Node, build: Builder) -> Results:
    size = build.sizes(node.output.shape[2:], node.input)
    return build.last(node.operator.title, node.input, size, node.args["align_corners"])


@decomposes("upsample_bicubic2d.vec upsample_bicubic2d")
def bicubic_resize(node: Node, build: Builder) -> Results:
    """Sixteen look-ups, and their weighted sums along the width and then the height."""
    x = widened(node.input, build)
    result = inference.fresh(x.type, node.output.shape)
    (rows, down), (columns, across) = (_cubic_taps(node, dim, x, build) for dim in (2, 3))

    def pixels(row: Value, column: Value) -> Value:
        places = [build.pointwise("clamp", index, 0, 1) for index in (row, column)]
        return build.op("index.Tensor", result, x, [None, None, *places])

    def weighted(parts: list[Value], weights: list[Value]) -> Value:
        return reduce(build.add, map(build.mul, parts, weights))

    lines = [weighted([pixels(row, column) for column in columns], across) for row in rows]
    return build.to(build.clone(weighted(lines, down)), node.output.dtype)


def _cubic_taps(node: Node, dim: int, x: Value, build: Builder) -> tuple[list[Value], list[Value]]:
    """Four source indices and four weights for each pixel along one side."""
    place = build.to(build.arange(node.output.shape[dim]), x.dtype)
    if node.args["align_corners"]:
        place = build.mul(place, 0.5)
    else:
        place = build.sub(build.mul(build.add(place, 0.5), 0.5), 0.5)
    place = build.unsqueeze(place, -1) if dim == 2 else place
    whole = build.pointwise("floor", place)
    offset = build.pointwise("clamp", build.sub(place, whole), 0.0, 1.0)
    first = build.to(whole, INT64)
    places = [build.sub(first, 1), first, build.add(first, 1), build.add(first, 2)]
    pair = build.stack([offset, build.pointwise("sub.Tensor", 1.0, offset)], 0)
    far = build.stack([build.add(offset, 1.0), build.pointwise("sub.Tensor", 2.0, offset)], 0)
    outer = build.mul(build.add(build.mul(build.sub(build.mul(far, 0.5), 0.5), far), 0.5), far)
    inner = build.mul(build.mul(build.sub(build.mul(pair, 0.5), 0.5), pair), pair)
    ends, middle = build.unbind(build.sub(outer, 0.5), 0), build.unbind(build.add(inner, 1), 0)
    return places, [ends[0], *middle, ends[1]]


@decomposes("batch_norm native_batch_norm")
def batch_norm(node: Node, build: Builder) -> Results:
    state = list(node.args.values())[1:5]
    return _normalized(node.input, state, node.args["training"], build)[: len(node.outputs)]


@decomposes("instance_norm")
def instance_norm(node: Node, build: Builder) -> Results:
    x = node.input
    merged = inference.fresh(x.type, [1, x.shape[0] * x.shape[1], *x.shape[2:]])
    repeated = [
        state and build.op("repeat", inference.fresh(state.type, merged.shape[1:2]), state, [1])
        for state in list(node.args.values())[1:5]
    ]
    result = _normalized(build.view(x, merged.shape), repeated, node.args["use_input_stats"], build)
    return build.view(result[0], x.shape)


def _normalized(x: Value, state: list[Value], by_the_batch: bool, build: Builder) -> list[Value]:
    (weight, bias, mean, _), name = state, "_native_batch_norm_legit"
    statistics = inference.fresh(x.type, x.shape[1:2] if by_the_batch else [0])
    types = [inference.empty_like(x.type), statistics, statistics]
    if not by_the_batch:
        return build.ops(f"{name}_no_training", types, x, *state, 0.1, 1e-5)
    if mean is None:
        return build.ops(f"{name}.no_stats", types, x, weight, bias, True, 0.1, 1e-5)
    return build.ops(f"{name}_functional", [*types, *types[1:]], x, *state, True, 0.1, 1e-5)


@decomposes("layer_norm")
def layer_norm(node: Node, build: Builder) -> Results:
    x, count = node.input, len(node.args["normalized_shape"])
    statistics = inference.fresh(x.type, [*x.shape[:-count], *[1] * count])
    types = [node.output.type, statistics, statistics]
    return build.ops("native_layer_norm", types, *list(node.args.values())[:5])[:1]


@decomposes("group_norm")
def group_norm(node: Node, build: Builder) -> Results:
    x, args = node.input, node.args
    types = [node.output.type, *[inference.fresh(x.type, [x.shape[0], args["num_groups"]])] * 2]
    is_plain = x.type.is_contiguous or x.type.is_channels_last
    counts = build.sizes([*x.shape[:2], sizes.product(x.shape[2:])], x)
    operands = (x if is_plain else build.clone(x), args["weight"], args["bias"], *counts)
    return build.ops("native_group_norm", types, *operands, args["num_groups"], args["eps"])[:1]


@decomposes("rms_norm")
def rms_norm(node: Node, build: Builder) -> Results:
    x, weight = widened(node.input, build), node.args["weight"]
    mean = build.mean(build.square(x), range(-len(node.args["normalized_shape"]), 0))
    result = build.mul(x, build.pointwise("rsqrt", build.pointwise("add.Scalar", mean, 1e-6)))
    return build.to(build.mul(result, weight) if weight else result, node.output.dtype)


@decomposes("softmax.int log_softmax.int")
def softmax(node: Node, build: Builder) -> Results:
    x = build.to(node.input, node.output.dtype)
    return build.last(f"_{node.operator.title}", x, node.args["dim"], False)


@decomposes("linalg_vector_norm")
def vector_norm(node: Node, build: Builder) -> Results:
    order = node.args["ord"]
    x = widened(build.to(node.input, node.args["dtype"] or node.input.dtype), build)
    dims = node.args["dim"] or range(len(x.shape))
    x = x if order % 2 == 0 else build.pointwise("abs", x)
    if order == 0 or math.isinf(order):
        name = "sum.dim_IntList" if order == 0 else "amax" if order > 0 else "amin"
        return build.to(build.reduced(name, x, dims, node.args["keepdim"]), node.output.dtype)
    powers = build.pointwise("pow.Tensor_Scalar", x, order)
    total = build.reduced("sum.dim_IntList", powers, dims, node.args["keepdim"])
    return build.to(build.pointwise("pow.Tensor_Scalar", total, 1 / order), node.output.dtype)


@decomposes("grid_sampler")
def grid_sampler(node: Node, build: Builder) -> Results:
    return build.last(f"grid_sampler_{len(node.input.shape) - 2}d", *node.args.values())


@decomposes("fft_fft fft_ifft fft_rfft")
def transform(node: Node, build: Builder) -> Results:
    x, dim, length = node.input, node.args["dim"], node.args["n"]
    x = build.to(x, FLOAT32) if x.dtype.is_discrete else x
    if length not in (None, x.shape[dim]):
        resized = inference.fresh(x.type, inference.with_size(x.shape, dim, length))
        x = build.op("constant_pad_nd", resized, x, [0, 0])
    if x.dtype.is_complex:
        return build.last("_fft_c2c", x, [dim], 0, True)
    return build.last("_fft_r2c", x, [dim % len(x.shape)], 0, node.operator.title == "fft_rfft")


@decomposes("fft_irfft fft_irfft2 fft_irfftn")
def inverse_transform(node: Node, build: Builder) -> Results:
    x, dims = node.input, node.args["dim"]
    x = x if x.dtype.is_complex else build.to(x, BY_NAME["complex64"])
    along = [dim % len(x.shape) for dim in ([dims] if type(dims) is int else dims or [-1])]
    return build.last("_fft_c2r", x, along, 0, build.size(node.output.shape[along[-1]]))


@decomposes("fft_rfft2 fft_rfftn")
def transform_of_several(node: Node, build: Builder) -> Results:
    x, lengths = node.input, node.args["s"]
    x = build.to(x, FLOAT32) if x.dtype.is_discrete else x
    dims = [n % len(x.shape) for n in node.args["dim"] or range(-len(lengths or x.shape), 0)]
    for dim, length in zip(dims, lengths or (), strict=False):
        if length not in (-1, x.shape[dim]):
            resized = inference.fresh(x.type, inference.with_size(x.shape, dim, length))
            x = build.op("constant_pad_nd", resized, x, [0, 0])
    return build.last("_fft_r2c", x, dims, 0, True)


@decomposes("stft")
def short_time_transform(node: Node, build: Builder) -> Results:
    x, args, result = node.input, node.args, node.output
    is_split = not result.dtype.is_complex
    *batch, bins, count = result.shape[:-1] if is_split else result.shape
    frames = build.op("unfold", inference.fresh(x.type, [*batch, count, args["n_fft"]]), x, -1)
    frames = build.mul(frames, args["window"]) if args["window"] else frames
    dtype = BY_NAME["complex64"] if is_split else result.dtype
    spectrum, last = inference.fresh(x.type, [*batch, count, bins], dtype), [len(batch) + 1]
    if frames.dtype.is_complex:
        found = build.op("_fft_c2c", spectrum, frames, last, 0, True)
    else:
        found = build.op("_fft_r2c", spectrum, frames, last, 0, args["onesided"] is not False)
    found = build.transpose(found, -2, -1)
    return build.last("view_as_real", found) if is_split else found
