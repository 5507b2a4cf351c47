"""Views, copies, casts, and the operators that cut and join."""

from typing import Any

from edgelint_passes.analysis.aliasing import names_a_format
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import BOOL, INT64, Node, Value, inference, sizes
from edgelint_passes.lowering.decompositions.registry import Decompositions, Results, renamed

decomposes = Decompositions()


@decomposes("reshape _unsafe_view view_as reshape_as flatten.using_ints unflatten.int ravel")
def reshape(node: Node, build: Builder) -> Results:
    x, shape = node.input, node.output.shape
    if node.operator.title == "flatten" and x.shape == shape:
        return x
    return build.view(x, shape, node.args.get("shape") or node.args.get("size"))


@decomposes("contiguous")
def contiguous(node: Node, build: Builder) -> Results:
    if node.input.type.has_same_strides(node.output.type):
        return node.input
    return build.last("clone", node.input, memory_format=node.args["memory_format"])


@decomposes("to.dtype to.device to.dtype_layout to.other type_as")
def to(node: Node, build: Builder) -> Results:
    layout = node.args["memory_format"] if names_a_format(node) else None
    options = {"memory_format": layout, "non_blocking": node.args.get("non_blocking", False)}
    return build.last("_to_copy", node.input, dtype=node.output.dtype, **options)


@decomposes("lift_fresh_copy")
def copy_of_a_literal(node: Node, build: Builder) -> Results:
    return build.last("clone", node.input)


@decomposes("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def dropout(node: Node, build: Builder) -> Results:
    x = node.input
    if not (node.args["train"] and node.args["p"]):
        return build.last("clone", x) if node.operator.title == "dropout" else x
    if node.operator.title != "dropout":
        return build.mul(x, build.op("bernoulli.p", x.type.packed(), x, node.args["p"]))
    types = [node.output.type, node.output.type._replace(dtype=BOOL)]
    return build.ops("native_dropout", types, x, node.args["p"], True)[:1]


@decomposes("transpose.int t")
def transpose(node: Node, build: Builder) -> Results:
    if not node.input.shape:
        return build.last("alias", node.input)
    return build.last("permute", node.input, order_of(node))


@decomposes("mT swapaxes swapdims")
def swap(node: Node, build: Builder) -> Results:
    return build.transpose(node.input, *(node.literals or (-2, -1)))


@decomposes("expand_as broadcast_to")
def expand(node: Node, build: Builder) -> Results:
    return build.expand(node.input, node.output.shape)


@decomposes("narrow")
def narrow(node: Node, build: Builder) -> Results:
    start, length = node.args["start"], node.args["length"]
    end = start + length if type(start) is type(length) is int else length
    return build.last("slice.Tensor", node.input, node.args["dim"], start, end)


@decomposes("split.Tensor split.sizes chunk unsafe_split.Tensor unsafe_chunk split_copy.Tensor")
def split(node: Node, build: Builder) -> Results:
    dim = node.args["dim"]
    lengths = [build.size(value.shape[dim]) for value in node.outputs]
    return build.last("split_with_sizes", node.input, lengths, dim)


@decomposes("unbind.int unbind_copy.int")
def unbind(node: Node, build: Builder) -> Results:
    return build.unbind(node.input, node.args["dim"])


@decomposes("tensor_split.sections tensor_split.indices")
def tensor_split(node: Node, build: Builder) -> Results:
    x, dim = node.input, node.args["dim"]
    return [build.op("slice.Tensor", value.type, x, dim) for value in node.outputs]


@decomposes("stack")
def stack(node: Node, build: Builder) -> Results:
    return build.stack(node.inputs, node.args["dim"])


@decomposes("concat concatenate")
def concat(node: Node, build: Builder) -> Results:
    return build.last("cat", node.inputs, node.args["dim"])


@decomposes("repeat_interleave.self_int")
def repeat_interleave(node: Node, build: Builder) -> Results:
    x, dim, times = node.input, node.args["dim"], node.args["repeats"]
    x = build.view(x, [x.type.numel]) if dim is None else x
    after = (dim or 0) % len(x.shape) + 1
    x = build.unsqueeze(x, after)
    x = build.expand(x, inference.with_size(x.shape, after, getattr(times, "size", times)))
    return build.view(build.clone(x), node.output.shape)


@decomposes("roll")
def roll(node: Node, build: Builder) -> Results:
    x, dims = node.input, node.args["dims"]
    x = x if dims else build.view(x, [x.type.numel])
    for dim in dims or [0] if x.shape else ():
        size = build.size(x.shape[dim])
        places = build.pointwise("fmod.Scalar", build.add(build.arange(x.shape[dim]), 1), size)
        x = build.op("index_select", x.type.packed(), x, dim, places)
    return x if dims else build.view(x, node.output.shape)


@decomposes("pad")
def pad(node: Node, build: Builder) -> Results:
    x, amounts, mode = node.input, node.args["pad"], node.args["mode"]
    if mode == "constant":
        return build.last("constant_pad_nd", x, amounts, node.args["value"] or 0.0)
    if mode == "circular":
        return _wrapped_around(node, build)
    name = "reflection" if mode == "reflect" else "replication"
    return build.last(f"{name}_pad{len(amounts) // 2}d", x, amounts)


def _wrapped_around(node: Node, build: Builder) -> Value:
    result, amounts = node.output.type, node.args["pad"]
    whole = build.op("empty.memory_format", result, build.sizes(result.shape, node.input))
    for place, amount in [(0, 0), *((n, width) for n, width in enumerate(amounts) if width > 0)]:
        dim = len(result.shape) - 1 - place // 2
        source = build.slice(whole, dim, 0, amount) if amount else node.input
        old = build.op("slice.Tensor", source.type, whole, dim)
        piece = build.op("copy", source.type, old, source)
        whole = build.op("slice_scatter", result, whole, piece, dim)
    return whole


@decomposes("reflection_pad1d reflection_pad2d reflection_pad3d")
@decomposes("replication_pad1d replication_pad2d replication_pad3d")
def pad_by_indexing(node: Node, build: Builder) -> Results:
    x, rank = node.input, len(node.input.shape)
    for dim in range(rank - len(node.args["padding"]) // 2, rank):
        size = node.output.shape[dim]
        places = build.arange(size)
        if node.operator.title.startswith("replication"):
            places = build.pointwise("clamp", places, 0, build.size(x.shape[dim] - 1))
        else:
            for _ in range(2):
                places = build.pointwise("sub.Tensor", 1, build.pointwise("abs", places))
        result = inference.fresh(x.type, inference.with_size(x.shape, dim, size))
        indices: list[Any] = [None] * dim
        x = build.op("index.Tensor", result, x, [*indices, places])
    return x


@decomposes("tril triu")
def triangle(node: Node, build: Builder) -> Results:
    x, comparison = node.input, "le.Scalar" if node.operator.title == "tril" else "ge.Scalar"
    columns = build.unsqueeze(build.arange(x.shape[-1]), -2)
    distance = build.sub(columns, build.unsqueeze(build.arange(x.shape[-2]), -1))
    kept = build.pointwise(comparison, distance, node.args["diagonal"], dtype=BOOL)
    if x.dtype is BOOL:
        return build.last("logical_and", kept, x)
    return build.last("where.self", kept, x, build.scalar_tensor(0, x.dtype))


@decomposes("take_along_dim")
def take_along(node: Node, build: Builder) -> Results:
    x, index, dim = node.input, node.args["indices"], node.args["dim"]
    if dim is None:
        flat = (build.view(value, [value.type.numel]) for value in (x, index))
        return build.last("gather", next(flat), 0, next(flat))
    index = build.expand(index, node.output.shape)
    x = build.expand(x, inference.with_size(node.output.shape, dim, x.shape[dim]))
    index = build.pointwise("remainder.Scalar", index, sizes.example(x.shape[dim]), dtype=INT64)
    return build.last("gather", x, dim, index)


@decomposes("index_copy")
def index_copy(node: Node, build: Builder) -> Results:
    x, source = node.input, node.args["source"]
    before: list[Any] = [None] * (node.args["dim"] % max(len(x.shape), 1))
    return build.last("index_put", x, [*before, node.args["index"]], source)


@decomposes("item")
def item(node: Node, build: Builder) -> Results:
    return renamed("aten._local_scalar_dense.default", dict(node.args), build)


@decomposes("_local_scalar_dense")
def number_of_a_tensor(node: Node, build: Builder) -> Results:
    return None


@decomposes("empty_like empty_permuted")
def empty(node: Node, build: Builder) -> Results:
    return build.last("empty.memory_format", [build.size(size) for size in node.output.shape])
