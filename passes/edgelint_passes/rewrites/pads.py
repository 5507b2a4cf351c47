"""Pads that a kernel or a backend refuses, or computes slowly."""

from edgelint_passes.analysis.known_indices import indices_in
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Node, Op, Value, inference, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.rewrites.rewrite import Result, rewrite, rounding_in_training
from edgelint_passes.targets import tosa
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack

_MAX_SLICES = 9  # of one dimension, which a border of four takes


@rewrite(
    Op.PAD, Grade.SAFE, avoids=(kernel_faults.negative_pad, tosa.negative_pad, coreml.negative_pad)
)
def crop_then_pad(node: Node, build: Builder) -> Result:
    x, amounts, fill = node.input, node.args["pad"], node.args["value"]
    require(node.args.get("mode", "constant") == "constant" and not node.inputs[1:])
    for dim, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        if min(before, after) < 0:
            length = x.shape[-dim] + min(before, 0) + min(after, 0)
            x = build.slice(x, -dim, max(-before, 0), length)
    return build.pad(x, [max(amount, 0) for amount in amounts], 0 if fill is None else fill)


@rewrite(Op.PAD, Grade.SAFE, avoids=xnnpack.pad_of_infinity)
def pad_by_concatenating(node: Node, build: Builder) -> Result:
    x, amounts = node.input, node.args["pad"]
    require(not node.inputs[1:] and min(amounts) >= 0 < max(amounts))
    for dim, sides in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        shapes = (inference.with_size(x.shape, -dim, n) if n else None for n in sides)
        before, after = (n and build.full(n, node.args["value"], x.dtype) for n in shapes)
        x = build.cat([piece for piece in (before, x, after) if piece], -dim) if any(sides) else x
    return x


@rewrite(Op.PAD, Grade.SAFE, avoids=xnnpack.pad_between_integers_and_a_pool)
def pad_of_floats(node: Node, build: Builder) -> Result:
    """XNNPACK's quantizer leaves `maximum` alone, so the pad after it stays in floats."""
    return {"self": build.maximum(node.input, node.input)}


@rewrite(Op.PAD, rounding_in_training, avoids=coreml.circular_pad)
def border_from_the_other_end(node: Node, build: Builder) -> Result:
    x, amounts = node.input, node.args["pad"]
    require(not node.inputs[1:] and min(amounts) >= 0 < max(amounts))
    for dim, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        require(not before or type(x.shape[-dim]) is int)
        left = (
            [build.slice(x, -dim, sizes.example(x.shape[-dim]) - before, before)] if before else []
        )
        right = [build.slice(x, -dim, 0, after)] if after else []
        x = build.cat([*left, x, *right], -dim) if left or right else x
    return x


@rewrite(Op.PAD, Grade.ROUNDING, saves_time=True)
def border_from_slices(node: Node, build: Builder) -> Result:
    """A pad that reflects or replicates is lowered to an `index`, which looks up each element."""
    x, amounts, mode = node.input, node.args["pad"], node.args.get("mode")
    require(mode in ("reflect", "replicate") and x.type.is_static and not node.inputs[1:])
    require(min(amounts) >= 0 < max(amounts) < _MAX_SLICES)
    for dim, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        last = sizes.example(x.shape[-dim]) - 1
        places = range(-before, last + after + 1)
        if mode == "reflect":
            x = _picked(x, -dim, [last - abs(last - abs(at)) for at in places], build)
        else:
            x = _picked(x, -dim, [min(max(at, 0), last) for at in places], build)
    return x


@rewrite(Op.INDEX, Grade.ROUNDING, saves_time=True)
def index_by_slices(node: Node, build: Builder) -> Result:
    """Such a pad once it is lowered. Along the first dimension, the kernel copies whole rows."""
    given = [(dim, index) for dim, index in enumerate(node.args["indices"]) if index]
    require(len(given) == 1 and node.input.type.is_static)
    ((dim, index),), graph = given, build.graph
    require(dim and len(index.shape) == 1 and (graph.program.pte or index in graph.constants))
    places, size = indices_in(index, graph.program.weights), sizes.example(node.input.shape[dim])
    require(places and 0 <= min(places) <= max(places) < size and places != list(range(size)))
    return _picked(node.input, dim, places or [], build)


def _picked(x: Value, dim: int, places: list[int], build: Builder) -> Value:
    """The elements at those places along a dimension, as slices of consecutive ones."""
    starts = [at for at, place in enumerate(places) if not at or place != places[at - 1] + 1]
    require(len(starts) <= _MAX_SLICES)
    runs = zip(starts, [*starts[1:], len(places)], strict=True)
    pieces = [build.slice(x, dim, places[start], end - start) for start, end in runs]
    return build.cat(pieces, dim) if pieces[1:] else pieces[0]
