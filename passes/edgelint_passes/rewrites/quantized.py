"""torchao's quantization, which only some delegates run, and dynamic quantization."""

from edgelint_passes.analysis import quantization
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import SetArgument
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, Node, Op, Value, inference, sizes
from edgelint_passes.ir.inference import CannotBuildError, require
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.rewrites.rewrite import Result, Unsafe, rewrite, substitute
from edgelint_passes.targets.xnnpack import faults as xnnpack

_DYNAMIC_CONVOLUTION = (xnnpack.dynamic_convolution_of_a_mix, xnnpack.dynamic_convolution_of_a_gate)
_IN_FLOATS = Unsafe("it computes in floats, and so is slower than 4-bit groups would be")


def _in_blocks(node: Node, x: Value, build: Builder) -> tuple[Value, list[sizes.Size]]:
    """`x` with a dimension for the elements of each block, and the shape of the scales."""
    block = node.args.get("block_size")
    require(block and all(type(size) is int for size in block) and set(block[:-1]) <= {1})
    assert block
    count = sizes.divided(x.shape[-1], block[-1])
    require(count is not None)
    assert count is not None
    return build.reshape(x, [*x.shape[:-1], count, block[-1]]), [*x.shape[:-1], count, 1]


@rewrite("dequantize_affine", _IN_FLOATS, avoids=(missing_kernel, xnnpack.groups))
@rewrite(Op.LINEAR, _IN_FLOATS, avoids=xnnpack.only_the_weight_is_quantized)
def dequantize_by_arithmetic(node: Node, build: Builder) -> Result:
    if node.op is Op.LINEAR:
        dequantize = node.args["weight"].made_by(Op.DEQUANTIZE)
        require(dequantize and "block_size" in dequantize.args)
        node = dequantize
    # The casts come first: a cast of a view of a stored tensor fails on the device.
    x, shape = _in_blocks(node, build.cast(node.input, FLOAT32), build)
    if zero_point := node.args["zero_point"]:
        x = build.sub(x, build.reshape(build.to(zero_point, FLOAT32), shape))
    x = build.mul(build.to(x, node.output.dtype), build.reshape(node.args["scale"], shape))
    x = build.reshape(build.to(x, node.output.dtype), node.output.shape)
    return substitute(node, [x], build)


@rewrite("quantize_affine", Grade.ROUNDING, avoids=missing_kernel)
def quantize_by_arithmetic(node: Node, build: Builder) -> Result:
    (blocks, shape), args = _in_blocks(node, node.input, build), node.args
    require(None not in (args["quant_min"], args["quant_max"]))
    step = build.pointwise("reciprocal", build.reshape(args["scale"], shape))
    x = build.pointwise("round", build.mul(blocks, step))
    if args["zero_point"]:
        x = build.add(x, build.to(build.reshape(args["zero_point"], shape), x.dtype))
    x = build.pointwise("clamp", x, args["quant_min"], args["quant_max"])
    return build.reshape(build.cast(x, node.output.dtype), node.output.shape)


@rewrite("choose_qparams_affine", Grade.ROUNDING, avoids=missing_kernel)
def choose_by_arithmetic(node: Node, build: Builder) -> Result:
    (blocks, _), args = _in_blocks(node, node.input, build), node.args
    low, high = args["quant_min"], args["quant_max"]
    require(args["mapping_type"] == "ASYMMETRIC" and None not in (low, high))
    least = build.pointwise("clamp", build.reduced("amin", blocks, [-1]), None, 0)
    most = build.pointwise("clamp", build.reduced("amax", blocks, [-1]), 0)
    smallest = args["eps"] or 2.0 ** (1 - blocks.dtype.precision)
    scale = build.pointwise("clamp", build.div(build.sub(most, least), float(high - low)), smallest)
    steps_to_least = build.pointwise("round", build.div(least, scale))
    zero = build.add(build.unary(Op.NEG, steps_to_least), float(low))
    pairs = zip((scale, build.pointwise("clamp", zero, low, high)), node.outputs, strict=True)
    return tuple((build.to(build.reshape(x, old.shape), old.dtype) for x, old in pairs))


@rewrite(Op.CONVOLUTION, Grade.SAFE, avoids=_DYNAMIC_CONVOLUTION)
def convolution_in_a_call_of_its_own(node: Node, build: Builder) -> Result:
    found = quantization.fake_quantized.of(node.input)
    if not found or not (quantize := found.node("integers")).inputs[1:]:
        raise CannotBuildError
    floats, chooser = quantize.input, quantize.inputs[1].producer
    require(chooser and chooser.input is floats and not floats.made_by(Op.FLIP))
    assert chooser
    # No delegate takes an empty flip and no pass removes it, so the delegate call ends there.
    copy = build.op("flip", inference.empty_like(floats.type), floats, [])
    readers = (chooser, quantize)
    return [*build.insert(chooser), *(SetArgument(n, n.input_name, copy) for n in readers)]
