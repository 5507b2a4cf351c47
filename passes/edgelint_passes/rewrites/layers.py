"""Matrix products, convolutions and their weights."""

from functools import reduce

from edgelint_passes.analysis import weights
from edgelint_passes.editing.attention import batched_product
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, SetArgument
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, Node, Op, Value, inference, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.stages import left_whole
from edgelint_passes.rewrites.rewrite import Result, rewrite
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack
from edgelint_passes.targets.xnnpack.shared_layers import shared_by_two_layers


@rewrite(Op.ADDMM, Grade.ROUNDING, avoids=xnnpack.scaled_product)
def product_and_scales(node: Node, build: Builder) -> Result:
    args = node.args
    require(args["beta"] != 0)
    product = build.op("mm", node.output.type.packed(), args["mat1"], args["mat2"])
    return build.add(build.mul(product, args["alpha"]), build.mul(node.input, args["beta"]))


@rewrite(Op.LINEAR, Grade.ROUNDING, avoids=left_whole)
def linear_as_a_product(node: Node, build: Builder) -> Result:
    require(len(node.args["weight"].shape) == 2)
    x, weight, bias = weights.operands_of(node)
    rows = build.reshape(x, [sizes.product(x.shape[:-1]), x.shape[-1]])
    product = batched_product(build, rows, weight, is_transposed=True)
    product = build.reshape(product, node.output.shape)
    return build.add(product, bias) if bias else product


@rewrite((Op.MATMUL, Op.MM, Op.ADDMM, Op.LINEAR), Grade.ROUNDING, saves_time=True)
def product_by_bmm(node: Node, build: Builder) -> Result:
    """`bmm` takes operands that are computed, and needs no `expand` before it."""
    x, y, bias = weights.operands_of(node)
    require(y in node.inputs and len(x.shape) >= 2 and len(y.shape) >= 2 and 0 not in x.shape)
    require(node.args.get("alpha", 1) == node.args.get("beta", 1) == 1)
    if len(y.shape) > 2:
        require(x.shape[:-2] == y.shape[:-2])
    else:  # a delegate packs a constant weight, which is faster still
        require(y not in build.graph.constants and x.type.is_static)
    product = batched_product(build, x, y, is_transposed=node.op is Op.LINEAR)
    product = build.reshape(product, node.output.shape)
    return build.sub(product, build.unary(Op.NEG, bias)) if bias else product


@rewrite(Op.CONVOLUTION, Grade.ROUNDING, avoids=kernel_faults.convolution_of_volumes)
def sum_of_planes(node: Node, build: Builder) -> Result:
    """One Conv2d for each depth of the kernel, with the result's depths as its batch."""
    args, x = node.args, node.input
    is_plain = not args.get("transposed") and "transpose" not in node.operator.title
    require(is_plain and len(x.shape) == 5 and type(args["padding"]) is list)
    stride, padding, dilation = ((args[n] * 3)[:3] for n in ("stride", "padding", "dilation"))
    (count, channels, depth, *sides), weight = node.output.shape, args["weight"]
    x = build.pad(x, [0, 0, 0, 0, padding[0], padding[0]], 0) if padding[0] else x
    x, terms = build.transpose(x, 1, 2), list[Value]()
    for step in range(sizes.example(weight.shape[2])):
        planes = build.clone(build.slice(x, 1, step * dilation[0], depth, stride[0]))
        images = build.reshape(planes, [count * depth, *x.shape[2:]])
        plane = build.clone(build.slice(weight, 2, step, 1))
        kernel = build.reshape(plane, [*weight.shape[:2], *weight.shape[3:]])
        result = inference.fresh(x.type, [count * depth, channels, *sides])
        geometry = (stride[1:], padding[1:], dilation[1:], False, [0, 0], args["groups"])
        bias = None if terms else args["bias"]
        terms.append(build.op("convolution", result, images, kernel, bias, *geometry))
    total = build.reshape(reduce(build.add, terms), [count, depth, channels, *sides])
    return build.transpose(total, 1, 2)


@rewrite(Op.CONVOLUTION, Grade.ROUNDING, avoids=coreml.output_padding)
def pad_before_a_transposed_convolution(node: Node, build: Builder) -> Result:
    """One more row of zeros adds a stride to the result, and the output_padding is less."""
    x, result, rank = node.input, node.output, len(node.args["weight"].shape) - 2
    extra, strides = (list(node.args[name] * rank)[:rank] for name in ("output_padding", "stride"))
    require(x.type.is_static and all(n < step for n, step in zip(extra, strides, strict=True)))
    padded = build.pad(x, [side for n in reversed(extra) for side in (0, int(n > 0))], 0)
    grown = (step - n if n else 0 for n, step in zip(extra, strides, strict=True))
    sides = (side + more for side, more in zip(result.shape[-rank:], grown, strict=True))
    whole = result.type._replace(shape=(*result.shape[:-rank], *sides)).packed()
    (y,) = build.repeated([whole], **{node.input_name: padded}, output_padding=[0] * rank)
    for dim in range(-rank, 0):
        y = build.slice(y, dim, 0, result.shape[dim]) if extra[dim] else y
    return y


@rewrite(Op.MATMUL, Grade.ROUNDING, avoids=coreml.product_of_vectors)
def sum_of_products(node: Node, build: Builder) -> Result:
    require(node.output.dtype is FLOAT32 and len(node.inputs) == 2)
    return build.reduced("sum.dim_IntList", build.mul(*node.inputs), [0], keepdim=False)


@rewrite(Op.BATCH_NORM, Grade.ROUNDING, avoids=xnnpack.leading_digit)
def weights_by_other_names(node: Node, build: Builder) -> Result:
    before = node.input.made_by(Op.CONVOLUTION, Op.LINEAR)
    edits: list[Edit] = []
    for layer in filter(None, (before, node)):
        for name in ("weight", "bias"):
            if (weight := layer.args[name]) and weight.state_name[:1].isdigit():
                copy = build.stored(build.clone(weight))
                edits += [*build.insert(layer), SetArgument(layer, name, copy)]
    return edits


@rewrite(tuple(weights.HEAVY), Grade.ROUNDING, avoids=shared_by_two_layers)
def weights_of_its_own(node: Node, build: Builder) -> Result:
    _, weight, bias = weights.operands_of(node)
    name, shared = ("weight", weight) if len(weight.shape) == 3 else ("bias", bias)
    require(shared)
    assert shared
    return {name: build.stored(build.clone(shared))}


@rewrite((Op.CONVOLUTION, Op.MAX_POOL), Grade.ROUNDING, avoids=coreml.without_a_batch)
def in_a_batch_of_one(node: Node, build: Builder) -> Result:
    require(len(node.outputs) == 1)
    batched = node.output.type._replace(shape=(1, *node.output.shape)).packed()
    (result,) = build.repeated([batched], **{node.input_name: build.unsqueeze(node.input, 0)})
    return build.squeeze(result, 0)
