"""Dtypes, layouts and ranks that a kernel or a backend lacks."""

from typing import Any

from edgelint_passes.analysis.aliasing import NEVER, written_by
from edgelint_passes.ir import inference, sizes
from edgelint_passes.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.op import RESHAPES, Op
from edgelint_passes.lowering.layouts import is_channels_last
from edgelint_passes.rewrites.speller import Cures, Edits, Speller, require

cures = Cures()


@cures("narrow_index")
def wide_index(node: Node, build: Speller) -> Edits:
    require(node.args.get("index") and node.args["index"].dtype is not INT64)
    return build.given(index=build.cast(node.args["index"], INT64))


@cures("logic_of_numbers")
def logic_of_booleans(node: Node, build: Speller) -> Edits:
    numbers = {n: x for n, x in node.args.items() if type(x) is Value and x.dtype is not BOOL}
    require(numbers and node.output.dtype is BOOL and not node.operator.writes)
    return build.given(**{name: build.compare(Op.NE, x, 0) for name, x in numbers.items()})


@cures("dtypes norm_of_two_dtypes integers_plus_a_float")
def in_wider_numbers(node: Node, build: Speller) -> Edits:
    """The cast is exact, and the result is rounded once."""
    tensors = [each for each in (*node.inputs, *node.outputs) if each.is_tensor]
    has_floats = any(each.dtype.is_float for each in tensors)
    wide = (
        INT64 if not has_floats else FLOAT64 if FLOAT64 in (v.dtype for v in tensors) else FLOAT32
    )
    indices = [node.args.get(name) for name in ("index", "indices", "mask", "condition")]
    narrow = {
        v.dtype for v in node.inputs if v not in indices and v.is_tensor and v.dtype is not wide
    }
    require(all(map(wide.holds, narrow)) or node.output.dtype is wide)
    build.rounds = has_floats
    return _computed_in(wide, narrow, node, build)


@cures("dtypes relu_of_integers")
def in_narrower_numbers(node: Node, build: Speller) -> Edits:
    wide = {each.dtype for each in node.inputs} & {FLOAT64, INT32, INT64}
    lost = "about 7 digits" if FLOAT64 in wide else "whole numbers only up to 16,777,216"
    build.risk = f"{node.operator.title} computes in float32, which keeps {lost}"
    return _computed_in(FLOAT32, wide, node, build)


def _computed_in(dtype: DType, old: set[DType], node: Node, build: Speller) -> Edits:
    require(old and not written_by(node) and node.op is not Op.CAST and not node.is_new)
    require(node.args.get("dtype") is None and not any(each.is_complex for each in old))

    def cast(argument: Any) -> Any:
        if type(argument) is list:
            return list(map(cast, argument))
        return (
            build.cast(argument, dtype)
            if type(argument) is Value and argument.dtype in old
            else argument
        )

    changes = {name: new for name, each in node.args.items() if (new := cast(each)) != each}
    first, *others = (each.type.densified() for each in node.outputs)
    types = [
        n._replace(dtype=dtype) if n.dtype in old and (n is first or n.dtype.is_float) else n
        for n in (first, *others)
    ]
    results = zip(build.repeated(types, **changes), node.outputs, strict=True)
    return build.instead(*(build.to(new, each.dtype) for new, each in results))


# Layouts. Lowering makes a contiguous tensor of each permute, so a channels-last tensor that a
# permute makes is channels-last only in torch, where a later `view` may rely on that.
# An edge graph has no views, so there these two cannot be spelled.


@cures("only_contiguous checks_the_layout ignores_the_layout elements_of_two_layouts")
def contiguous_operands(node: Node, build: Speller) -> Edits:
    require(build.graph.dialect is not Dialect.EDGE)
    require(not node.operator.writes and node.op is not Op.CLONE)
    odd = [each for each in node.inputs if is_channels_last(each) and not each.made_by(Op.PERMUTE)]
    require(odd)
    if node.operator.aliases:
        storage = build.graph.aliasing[node.output]
        require(storage.last_write == NEVER and not storage.marks)
        build.risk = "a result no longer shares an input's memory" if storage.exits else None
    copies = {each: build.clone(build.clone(each), each.type.dim_order) for each in odd}
    changes = {
        name: [copies.get(each, each) for each in given] if type(given) is list else copies[given]
        for name, given in node.args.items()
        if not set(odd).isdisjoint(given if type(given) is list else [given])
    }
    return build.given(**changes)


@cures("layout")
def layout_by_permuting(node: Node, build: Speller) -> Edits:
    require(node.op in (Op.CLONE, Op.CAST) and is_channels_last(node.output))
    require(not is_channels_last(node.input) and build.graph.dialect is not Dialect.EDGE)
    return build.instead(
        build.clone(build.to(node.input, node.output.dtype), node.output.type.dim_order)
    )


@cures("channels_last_weight convolution_of_two_layouts")
def contiguous_weight(node: Node, build: Speller) -> Edits:
    require(node.op is Op.CONVOLUTION)
    weight, result = node.args["weight"], node.output.type
    require(is_channels_last(weight))
    laid_out = result.packed(node.input.type.suggested_order)
    return build.instead(*build.repeated([laid_out], weight=build.stored(build.clone(weight))))


@cures("rank too_many_dimensions")
def as_a_vector(node: Node, build: Speller) -> Edits:
    """XNNPACK would take a view to the vector, and fail on that too. It leaves `as_strided`."""
    result, tensors = node.output, [each for each in node.inputs if each.is_tensor]
    require(
        all(
            v.type.is_contiguous and v.type.is_static and not v.type.offset
            for v in (*tensors, result)
        )
    )
    require(not node.operator.writes and build.graph.aliasing[result].last_write == NEVER)

    def seen_as(x: Value, shape: tuple[sizes.Size, ...]) -> Value:
        while (
            earlier := x.producer
            if x.producer and x.producer.operator.title == "as_strided" and x.producer.is_new
            else None
        ):
            x = earlier.input
        found = inference.fresh(x.type, shape)
        return (
            x
            if x.shape == shape
            else build.op("as_strided", found, x, list(shape), list(found.strides))
        )

    if node.op in RESHAPES:
        return build.replace(node, seen_as(node.input, result.shape))
    require("pointwise" in node.operator.flags and {v.shape for v in tensors} <= {result.shape, ()})
    flat = (result.type.numel,)
    changes = {n: seen_as(x, flat) for n, x in node.args.items() if x in tensors and x.shape}
    (found,) = build.repeated([inference.fresh(result.type, flat)], **changes)
    require(not result.must_stay)
    return build.replace(node, seen_as(found, result.shape))


@cures("permute_of_a_scalar")
def alias_of_a_scalar(node: Node, build: Speller) -> Edits:
    require(node.op is Op.PERMUTE)
    return build.instead(build.op("alias", node.output.type, node.input))
