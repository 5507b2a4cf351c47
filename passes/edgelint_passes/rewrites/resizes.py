"""Resizes of images, as two matrix products."""

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import FLOAT64, Node, Op, Value, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.kernels import missing_kernel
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
