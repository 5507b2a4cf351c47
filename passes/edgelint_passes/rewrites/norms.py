"""Normalizations. They divide and subtract, as XNNPACK's quantizer takes each `mul` and `add`."""

from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Node, Op, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.rewrites.rewrite import Result, rewrite


@rewrite((Op.INSTANCE_NORM, Op.BATCH_NORM), Grade.ROUNDING, saves_time=True)
def instance_norm_by_means(node: Node, build: Builder) -> Result:
    """XNNPACK takes the mean of an image. Lowering makes this a batch norm of a batch of one."""
    x, args = node.input, node.args
    require(len(x.shape) >= 3 and not (args.get("running_mean") or args.get("running_var")))
    require(args.get("use_input_stats") or (args.get("training") and x.shape[0] == 1))
    (batch, channels, *sides), weight, bias = x.shape, args["weight"], args["bias"]
    image = x if len(sides) == 2 else build.reshape(x, [batch, channels, sizes.product(sides), 1])
    centred = build.sub(image, build.mean(image, [2, 3]))
    variance = build.mean(build.square(centred), [2, 3])
    spread = build.unary(Op.SQRT, build.sub(variance, -args["eps"]))
    if weight:
        spread = build.div(spread, build.reshape(weight, [1, channels, 1, 1]))
    result = build.div(centred, spread)
    if bias:
        result = build.sub(result, build.unary(Op.NEG, build.reshape(bias, [1, channels, 1, 1])))
    return build.reshape(result, x.shape)
