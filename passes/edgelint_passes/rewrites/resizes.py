"""Resizes of images."""

from collections.abc import Sequence

from edgelint_passes.analysis.known_indices import indices_in
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, FLOAT64, Node, Op, Value, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, Unsafe, rewrite
from edgelint_passes.targets.xnnpack import faults as xnnpack

_MAX_SIDE = 2048  # of a stored matrix
_REFUSED = (kernel_faults.antialiasing_of_a_dynamic_size, xnnpack.resize_by_a_fraction)
_SPREADS_NAN = Unsafe("a pixel that is NaN or infinite spoils its whole image")


@rewrite("_upsample_bicubic2d_aa", _SPREADS_NAN, avoids=missing_kernel)
@rewrite(ANY_OPERATOR, _SPREADS_NAN, avoids=_REFUSED)
def resize_by_matrices(node: Node, build: Builder) -> Result:
    x, factors = node.input, node.args.get("scale_factors")
    require("scale_factors" in node.args and len(x.shape) == 4 and x.dtype.is_float)
    require(not node.args["align_corners"])
    for dim in (3, 2):
        require(all(type(v.shape[dim]) is int for v in (x, node.output)))
        old, new = (sizes.example(image.shape[dim]) for image in (x, node.output))
        require(max(old, new) <= _MAX_SIDE)
        step = 1 / factors[dim - 2] if factors else old / new
        x = build.along(x, dim, build.stored(build.to(_taps(node, old, new, step, build), x.dtype)))
    return x


def _taps(node: Node, old: int, new: int, step: float, build: Builder) -> Value:
    """The matrix of the weights with which each old pixel contributes to each new one."""
    row, column = build.grid(new, old)
    width = max(step, 1) if node.operator.title.endswith("_aa") else 1
    offset = build.sub(build.add(column, 0.5), build.mul(build.add(row, 0.5), step))
    far = build.pointwise("clamp", build.unary(Op.ABS, build.div(offset, width)), 0, 2)
    taps = build.unary(Op.RELU, build.sub(build.full([], 1, FLOAT64), far))
    if "cubic" in node.operator.title:  # Keys's kernel, with a = -1/2
        inner = build.add(build.mul(build.sub(build.mul(far, 1.5), 2.5), build.square(far)), 1)
        outer = build.mul(build.mul(build.sub(far, 1), build.square(build.sub(far, 2))), -0.5)
        taps = build.where(build.compare(Op.LT, far, 1), inner, outer)
    return build.div(taps, build.reduced("sum.dim_IntList", taps, [1]))


@rewrite(Op.UPSAMPLE_NEAREST2D, Grade.ROUNDING, saves_time=True)
def nearest_by_broadcasting(node: Node, build: Builder) -> Result:
    args = node.args
    factors = args.get("scale_factors") or [args.get("scales_h"), args.get("scales_w")]
    sources = []
    for (old, new), factor in zip(_sides_of(node), factors, strict=True):
        step = FLOAT32.nearest(1 / factor if factor else old / new)  # as the kernel has it
        sources.append([min(int(FLOAT32.nearest(at * step)), old - 1) for at in range(new)])
    return _repeated_pixels(node, sources, build)


@rewrite(Op.INDEX, Grade.ROUNDING, saves_time=True)
def nearest_that_is_an_index(node: Node, build: Builder) -> Result:
    """Older releases lower a nearest upsampling to `x[:, :, rows[:, None], columns]`."""
    (_, height), (_, width) = _sides_of(node)
    indices, graph = node.args["indices"], build.graph
    require([x and x.shape for x in indices] == [None, None, (height, 1), (width,)])
    require(graph.program.pte or all(index in graph.constants for index in indices[2:]))
    sources = [indices_in(index, graph.program.weights) for index in indices[2:]]
    return _repeated_pixels(node, sources, build)


def _sides_of(node: Node) -> list[tuple[int, int]]:
    """The height before and after, and the width."""
    images = node.input, node.output
    require(all(len(x.shape) == 4 and all(type(n) is int for n in x.shape[1:]) for x in images))
    sides = [(sizes.example(images[0].shape[d]), sizes.example(images[1].shape[d])) for d in (2, 3)]
    require(all(0 < old <= new <= _MAX_SIDE for old, new in sides))
    return sides


def _repeated_pixels(node: Node, sources: Sequence[list[int] | None], build: Builder) -> Value:
    """Repeats each pixel by dividing it by a block of ones. `sources` are what the node picks."""
    x, sides = node.input, _sides_of(node)
    down, across = (new // old for old, new in sides)
    for (_, new), count, picked in zip(sides, (down, across), sources, strict=True):
        require(picked == [at // count for at in range(new)])
    (batch, channels, height, width), new_sides = x.shape, node.output.shape[2:]
    require(new_sides == (height * down, width * across))
    # With the channels last, a pixel is one run of memory.
    pixels = build.reshape(build.permute(x, [0, 2, 3, 1]), [batch, height, 1, width, 1, channels])
    blocks = build.div(pixels, build.full([down, 1, across, 1], 1, x.dtype))
    return build.permute(build.reshape(blocks, [batch, *new_sides, channels]), [0, 3, 1, 2])
