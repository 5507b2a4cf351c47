"""Max-pools and average pools."""

import math
from functools import reduce

from edgelint_passes.analysis import pools
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Dialect, Node, Op, Value, inference, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, grade_for_ties, rewrite
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack


@rewrite(Op.AVG_POOL2D, Grade.SAFE, avoids=xnnpack.pool_with_default_window)
def pool_with_every_argument(node: Node, build: Builder) -> Result:
    require(not pools.has_explicit_window(node))
    sides = {name: node.args[name] for name in ("kernel_size", "stride", "padding")}
    sides["stride"] = sides["stride"] or sides["kernel_size"]
    return {name: [pair[0], pair[-1]] for name, pair in sides.items()}


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=xnnpack.pool_without_a_batch)
def pool_of_a_batch(node: Node, build: Builder) -> Result:
    x, result = node.input, node.output
    require(len(x.shape) == 3 and "2d" in node.operator.title and not node.outputs[1:])
    images = build.reshape(build.laid_out_as(x, x.type.packed()), [1, *x.shape])
    (pooled,) = build.repeated([inference.fresh(result.type, [1, *result.shape])], self=images)
    return build.reshape(pooled, result.shape)


@rewrite(Op.AVG_POOL2D, Grade.ROUNDING, avoids=coreml.divisor)
def pool_and_scale(node: Node, build: Builder) -> Result:
    require(not node.args["ceil_mode"])
    kernel = node.args["kernel_size"]
    (pooled,) = build.repeated([node.output.type], divisor_override=None, count_include_pad=True)
    return build.mul(pooled, kernel[0] * kernel[-1] / node.args["divisor_override"])


@rewrite(Op.MAX_POOL, grade_for_ties, avoids=coreml.dilated_pool)
def maximum_of_slices(node: Node, build: Builder) -> Result:
    x, windows = node.input, pools.windows(node) or []
    require(windows and not node.outputs[1:] and not node.args["ceil_mode"] and x.dtype.is_float)
    amounts = [amount for window in reversed(windows) for amount in (window.padding,) * 2]
    x = build.pad(x, amounts, -math.inf) if any(amounts) else x
    for dim, window in enumerate(windows, -len(windows)):
        starts = range(0, window.kernel * window.dilation, window.dilation)
        slices = [build.slice(x, dim, n, node.output.shape[dim], window.stride) for n in starts]
        x = reduce(build.maximum, slices)
    return x


@rewrite(Op.ADAPTIVE_AVG_POOL2D, Grade.ROUNDING, saves_time=True)
def pool_with_a_fixed_window(node: Node, build: Builder) -> Result:
    require(_is_a_static_image(node.input))
    old, new = ([sizes.example(n) for n in x.shape[2:]] for x in (node.input, node.output))
    window, rest = zip(*map(divmod, old, new), strict=True)
    require(not any(rest) and window != (1, 1))
    return build.average_pool(node.input, window, window)


@rewrite(Op.AVG_POOL2D, Grade.ROUNDING, saves_time=True)
def pad_then_pool(node: Node, build: Builder) -> Result:
    x, args = node.input, node.args
    require(_is_a_static_image(x) and args["count_include_pad"])
    require(not args["ceil_mode"] and args["divisor_override"] is None)
    given = (args["kernel_size"], args["stride"] or args["kernel_size"], args["padding"])
    window, stride, (rows, columns) = ([pair[0], pair[-1]] for pair in given)
    require(window != [1, 1])
    if rows or columns:
        # The model may yet be quantized, and XNNPACK fails to load a pad of integers here.
        floats = x if build.dialect is Dialect.EDGE else build.maximum(x, x)
        x = build.pad(floats, [columns, columns, rows, rows], 0)
    return build.average_pool(x, window, stride)


def _is_a_static_image(x: Value) -> bool:
    return len(x.shape) == 4 and all(isinstance(size, int) for size in x.shape[1:])


@rewrite(Op.MAX_POOL, Grade.SAFE, avoids=coreml.pool_without_a_stride)
def pool_with_its_stride(node: Node, build: Builder) -> Result:
    return {"stride": list(node.args["kernel_size"])}
