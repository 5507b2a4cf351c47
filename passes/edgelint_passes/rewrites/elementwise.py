"""Elementwise functions.

Those that save time divide and subtract where one would multiply and add. XNNPACK's quantizer
would quantize each new `mul` and `add`, and the model would lose accuracy.
"""

import math

from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Redirect, Remove
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, MOVES, Node, Op, Role, Value, inference
from edgelint_passes.ir.inference import CannotBuildError, require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.patterns.expressions import Expression, Var, call, chain
from edgelint_passes.patterns.matcher import lookthrough
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, rewrite
from edgelint_passes.targets import tosa
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack

_SHIFTS = ("__rshift__", "bitwise_right_shift", "__lshift__", "bitwise_left_shift")


@rewrite(Op.RELU, Grade.SAFE, avoids=(tosa.relu_of_integers, coreml.relu_of_integers))
def relu_by_maximum(node: Node, build: Builder) -> Result:
    require(not node.operator.writes)
    return build.maximum(node.input, build.full([], 0, node.input.dtype))


@rewrite(Op.PRELU, Grade.SAFE, avoids=xnnpack.prelu_of_no_image)
def prelu_by_where(node: Node, build: Builder) -> Result:
    x, weight = node.inputs
    slope = build.reshape(weight, [weight.type.numel, *[1] * (len(x.shape) - 2)] if x.shape else [])
    is_positive, scaled = build.compare(Op.GT, x, 0), x
    if build.graph.carries_gradient(node.output):  # or inf makes the slope's gradient NaN
        scaled = build.where(is_positive, build.full([], 0, x.dtype), x)
    return build.where(is_positive, x, build.mul(scaled, slope))


@rewrite(_SHIFTS, Grade.SAFE, avoids=missing_kernel)
def shift_by_arithmetic(node: Node, build: Builder) -> Result:
    x, places = node.args.values()
    require(type(x) is Value and type(places) is int and 0 <= places < x.dtype.bits - 1)
    factor = build.full([], 2**places, x.dtype)
    if "lshift" in node.operator.title or "left" in node.operator.title:
        return build.mul(x, factor)
    result = inference.elementwise([x.type, factor.type], x.dtype)
    return build.op("div.Tensor_mode", result, x, factor, rounding_mode="floor")


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=kernel_faults.size_that_the_runtime_cannot_compute)
def power_of_a_size(node: Node, build: Builder) -> Result:
    require(node.operator.name == "scalar_pow")
    base, exponent = node.args.values()
    require(type(base) is Value and base.size and exponent in (2, 3, 4))
    require(not node.output.must_stay)
    result = base
    for _ in range(exponent - 1):
        result = build.size_times(result, base)
    return [*build.insert(node), Redirect(node.output, result), Remove(node)]


@rewrite(ANY_OPERATOR, Grade.SAFE, avoids=kernel_faults.negative_remainder)
def remainder_by_dividing(node: Node, build: Builder) -> Result:
    require(node.operator.name == "scalar_mod" and not node.output.must_stay)
    dividend, divisor = node.args.values()
    require(type(divisor) is int and divisor > 0 and dividend.size)
    result = build.size_modulo(dividend, divisor)
    return [*build.insert(node), Redirect(node.output, result), Remove(node)]


@rewrite(Op.POW, Grade.ROUNDING, saves_time=True)
def power_by_squaring(node: Node, build: Builder) -> Result:
    """Whole powers only: XNNPACK's roots are wrong for huge numbers, NaN for inf and 0 ** -0.5."""
    x, exponent = node.input, node.args["exponent"]
    require(x.dtype is FLOAT32 and exponent in (-2, -1, 2, 3, 4))
    if exponent < 0:
        inverse = build.div(build.number(1), x)
        return inverse if exponent == -1 else build.square(inverse)
    square = build.square(x)
    if exponent == 3:
        return build.div(x, build.div(build.number(1), square))
    return square if exponent == 2 else build.square(square)


@rewrite(Op.RECIPROCAL, Grade.ROUNDING, saves_time=True)
def reciprocal_by_dividing(node: Node, build: Builder) -> Result:
    require(node.input.dtype is FLOAT32)
    return build.div(build.number(1), node.input)


@rewrite(Op.SOFTPLUS, Grade.ROUNDING, saves_time=True)
def softplus_by_arithmetic(node: Node, build: Builder) -> Result:
    """max(x, 0) + log1p(exp(-|x|)). Beyond torch's threshold, the last term rounds away."""
    x = node.input
    require(node.args.get("beta", 1) == 1)
    require(build.graph.range_of(node.args.get("threshold", 20)).low >= 20)
    # log1p as a continued fraction, since log(1 + e) loses all of a small e. This is within 1e-7.
    term = rest = build.sub(build.unary(Op.EXP, build.unary(Op.ABS, x)), -0.5)
    for n in (4, 3, 2, 1):
        rest = build.sub(term, build.div(build.number(n * n / (16 * n * n - 4)), rest))
    return build.sub(build.unary(Op.RELU, x), build.div(build.number(-1), rest))


@rewrite(Op.MISH, Grade.ROUNDING, saves_time=True)
def mish_by_arithmetic(node: Node, build: Builder) -> Result:
    """x * tanh(softplus(x)) is x / (1 + 2 / (e * (e + 2))), for e = exp(x)."""
    power = build.unary(Op.EXP, node.input)
    ratio = build.div(build.div(build.number(2), power), build.sub(power, -2))
    return build.div(node.input, build.sub(ratio, -1))


@lookthrough
def _looked_up(table: Var) -> Expression:
    return chain(*MOVES)(call(Op.EMBEDDING)(table.where(lambda x: x.role is Role.PARAMETER)))


@rewrite(Op.WHERE, Grade.ROUNDING, saves_time=True)
def mask_by_limits(node: Node, build: Builder) -> Result:
    """Masks by clamping between two tensors of the mask's size, as for T5's position bias.

    That is right only for finite numbers, so it is only for what is looked up in a parameter.
    """
    mask, x, fill = node.args["condition"], node.args.get("self"), node.args.get("other")
    if not (isinstance(x, Value) and type(fill) is float) or math.isnan(fill):
        raise CannotBuildError
    require(_looked_up.of(x, build.graph))
    # The layer that makes the mask could change its delegate call, and XNNPACK its layout.
    require(not any(source.dtype.is_float for source in ancestry(mask)))
    highest, lowest, filled = map(build.number, (FLOAT32.high, FLOAT32.low, fill))
    upper = build.where(mask, highest, filled)
    lower = lowest if fill == FLOAT32.low else build.where(mask, lowest, filled)
    return build.maximum(build.minimum(x, upper), lower)
