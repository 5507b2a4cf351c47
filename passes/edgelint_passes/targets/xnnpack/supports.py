"""What XNNPACK's partitioner leaves on the CPU, though it knows the operator."""

from edgelint_passes.analysis import pools, quantization, weights
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.ir import CONVERSIONS, FLOAT16, FLOAT32, INT8, Node, Op, Value, sizes
from edgelint_passes.lowering.conditions import Supports
from edgelint_passes.lowering.outcomes import Refusal
from edgelint_passes.lowering.releases import Release
from edgelint_passes.patterns.expressions import ANY, Expression, Var, dequantize, maybe
from edgelint_passes.patterns.matcher import lookthrough

supports = Supports()
MAX_RANK = 6
LAYERS = (Op.LINEAR, Op.CONVOLUTION, Op.ADDMM, Op.MM)


def _unless(holds: object, otherwise: str, advice: str | None = None) -> Refusal | None:
    return None if holds else Refusal(f"XNNPACK's {otherwise}", advice)


def dynamic_sizes(value: Value) -> int:
    return sum(type(size) is not int for size in value.shape)


def rank_of(node: Node) -> int:
    return max((len(value.shape) for value in (*node.inputs, *node.outputs)), default=0)


# Conditions on every operator


@supports()
def cast_of_a_number(node: Node) -> Refusal | None:
    given = node.input if node.op is Op.CAST else None
    if given and given.is_stored and not given.shape and given.dtype.is_integer:
        advice = "write it as a float, as in x + 1.0"
        return Refusal("it casts a whole number on every call", advice)
    return None


@supports()
def dtypes(node: Node) -> Refusal | None:
    results = node.outputs[:1] if node.op is Op.MAX else node.outputs
    taken = (FLOAT32, FLOAT16, INT8) if node.op in (*CONVERSIONS, Op.MAX) else (FLOAT32, FLOAT16)
    tensors = (value for value in (*node.inputs, *results) if value.is_tensor)
    if odd := next((tensor for tensor in tensors if tensor.dtype not in taken), None):
        reason = f"it is {odd.dtype}, and XNNPACK computes in float32, float16 and int8"
        advice = "convert the model and its inputs with .float() or .half()"
        return Refusal(reason, advice if odd.dtype.is_float else None)
    given = {value.dtype for value in node.inputs if value.is_tensor}
    return _unless(len(given) < 2, "operators take inputs of one dtype")


@supports()
def sizes_as_arguments(node: Node) -> Refusal | None:
    advice = "write the dynamic size as -1" if node.op is Op.VIEW else None
    is_plain = all(value.is_tensor for value in node.inputs)
    return _unless(is_plain, "operators take no dynamic size as an argument", advice)


@supports()
def empty_inputs(node: Node) -> Refusal | None:
    shapes = (size for value in node.inputs for size in value.shape)
    is_sure = not any(size == 0 or sizes.depends_on_data(size) for size in shapes)
    return _unless(is_sure, "operators take no input that is empty, or sized by the data")


@supports(since=Release(1, 6))
def rank(node: Node) -> Refusal | None:
    return _unless(rank_of(node) <= MAX_RANK, f"tensors have at most {MAX_RANK} dimensions")


# Layers


@supports(*LAYERS, reads_neighbours=True)
def stored_weights(node: Node) -> Refusal | None:
    _, weight, bias = weights.operands_of(node)
    for name, operand in (("weight", weight), ("bias", bias)):
        if operand and not (weights.is_weight if name == "weight" else weights.is_stored)(operand):
            origin = weights.origin_of(operand)
            reason = f"its {name} is {origin}, and XNNPACK packs it ahead of time"
            return Refusal(reason, _how_to_store(operand, node))
    return None


def _how_to_store(operand: Value, reader: Node) -> str:
    node = weights.maker_of(operand)
    if node is None or not (node.op is Op.DELEGATE or weights.comes_from_weights(operand)):
        is_product = reader.op is not Op.CONVOLUTION
        return "use torch.bmm, which takes any operands" if is_product else "make it a parameter"
    if node.op is Op.WEIGHT_NORM or "parametrizations" in node.module:
        return "remove the parametrization before export, with parametrize.remove_parametrizations"
    if node.op is Op.PERMUTE and is_part_of_linear(node):
        return "call an nn.Linear, or lower the ATen program with to_edge_transform_and_lower"
    if node.op is Op.PERMUTE and reader.op is Op.MM:
        return "write `x @ weight.t()` as F.linear(x, weight)"
    if node.op in (Op.SPLIT, Op.SPLIT_WITH_SIZES, Op.CHUNK, Op.SLICE):
        return "give each projection an nn.Linear of its own"
    return "compute it before export, and keep the result as a parameter"


@supports(*LAYERS, reads_neighbours=True)
def quantized_operands(node: Node) -> Refusal | None:
    source, weight, _ = weights.operands_of(node)
    of_the_weight, of_the_input = weight.made_by(Op.DEQUANTIZE), dequantize_behind(source)
    if of_the_weight is None:
        return None
    if of_the_input is None:
        advice = "quantize its input too, statically or dynamically"
        return Refusal("only its weight is quantized, and XNNPACK has no such operator", advice)
    if not is_dynamic(of_the_input):
        return _unless(_is_quantized_next(node), "statically quantized layers give integers")
    if "per_tensor" in of_the_weight.operator.title:
        reason = "XNNPACK's dynamic quantization needs a scale for each channel"
        return Refusal(reason, "pass is_per_channel=True")
    is_plain = node.op is not Op.CONVOLUTION or (len(weight.shape) == 4 and not _is_depthwise(node))
    return _unless(is_plain, "dynamic quantization has no 1-D and no depthwise convolution")


@lookthrough
def _dequantized_and_padded(floats: Var) -> Expression:
    return maybe(Op.PAD)(floats & dequantize(ANY))


def dequantize_behind(source: Value) -> Node | None:
    match = _dequantized_and_padded.of(source)
    return match.node("floats") if match else None


def is_dynamic(dequantize: Node) -> bool:
    """Whether its scale is chosen on each call."""
    return any(not value.is_stored for value in dequantize.inputs[1:])


def _is_quantized_next(node: Node) -> bool:
    # Where it is asked whether to keep a layer whole, the layer has no users yet.
    readers = node.output.readers or getattr(node, "origin", node).output.readers
    for allowed in ((Op.VIEW,), (Op.RELU, Op.RELU6, Op.HARDTANH)):
        if len(readers) == 1 and readers[0].operator.functional_op in allowed:
            readers = readers[0].output.readers
    return len(readers) == 1 and readers[0].op is Op.QUANTIZE


def _is_depthwise(node: Node) -> bool:
    return bool(node.args["groups"] != 1 and node.args["weight"].shape[1] == 1)


@supports(Op.CONVOLUTION)
def convolution_of_volumes(node: Node) -> Refusal | None:
    is_flat = len(node.args["weight"].shape) < 5
    return None if is_flat else Refusal("XNNPACK has no three-dimensional convolution")


@supports(Op.CONVOLUTION, reads_neighbours=True)
def transposed_channel_scales(node: Node) -> Refusal | None:
    dequant = node.args["weight"].made_by(Op.DEQUANTIZE) if node.args.get("transposed") else None
    if not dequant or "axis" not in dequant.args:
        return None
    holds = node.args["groups"] == 1 and dequant.args["axis"] == 1
    return _unless(holds, "transposed convolution has scales only by output channel, in one group")


def has_two_dynamic_sizes(node: Node) -> bool:
    """XNNPACK reshapes the input of a 1-D convolution, and its reshape takes one."""
    is_1d = node.op is Op.CONVOLUTION and len(node.input.shape) == 3
    return is_1d and dynamic_sizes(node.input) > 1


@supports(Op.CONVOLUTION, since=Release(1, 6))
def dynamic_rows(node: Node) -> Refusal | None:
    reason = "1-D convolution takes one dynamic size"
    return _unless(not has_two_dynamic_sizes(node), reason, "export with a fixed batch size")


@supports(Op.BATCH_NORM, Op.PRELU, reads_neighbours=True)
def stored_statistics(node: Node) -> Refusal | None:
    is_stored = all(map(weights.is_stored, node.inputs[1:]))
    return _unless(is_stored, f"{node.operator.name} needs stored weights")


@supports(Op.BATCH_NORM)
def batch_norm(node: Node) -> Refusal | None:
    return _unless(len(node.input.shape) < 5, "batch norm takes up to 4 dimensions")


# Pools and reductions


@supports(Op.AVG_POOL2D)
def average_pool(node: Node) -> Refusal | None:
    args, kernel = node.args, node.args["kernel_size"]
    is_plain = not args["ceil_mode"] and args["divisor_override"] in (None, kernel[0] * kernel[-1])
    return _unless(is_plain, "average pool has no ceil_mode and no divisor_override")


@supports(Op.AVG_POOL2D)
def counted_padding(node: Node) -> Refusal | None:
    refusal = count_include_pad(node)
    return refusal if refusal and any(node.args["padding"]) else None


@supports(Op.AVG_POOL2D, until=Release(1, 5))
def count_include_pad(node: Node) -> Refusal | None:
    holds = not node.args["count_include_pad"]
    return _unless(holds, "average pool never counts padding", "pass count_include_pad=False")


@supports(Op.MAX_POOL)
def max_pool(node: Node) -> Refusal | None:
    if any(window.stride > window.kernel for window in pools.windows(node) or ()):
        return Refusal("max-pool's stride is larger than its kernel")
    is_sure = not node.args["ceil_mode"] or node.input.type.is_static
    return None if is_sure else Refusal("max-pool has ceil_mode and a dynamic size")


@supports(Op.MEAN)
def mean(node: Node) -> Refusal | None:
    dims = sorted(dim % 4 for dim in node.args.get("dim") or () if type(dim) is int)
    is_a_pool = len(node.input.shape) == 4 and dims == [2, 3] and node.args["dtype"] is None
    advice = "pass keepdim=True, and flatten the result" if is_a_pool else None
    holds = is_a_pool and node.args["keepdim"]
    return _unless(holds, "mean is over the last two of four dimensions, with keepdim", advice)


@supports(Op.MAX, reads_neighbours=True)
def maximum(node: Node) -> Refusal | None:
    holds = len(node.input.shape) == 4 and not pools.reads_indices(node)
    return _unless(holds, "max needs four dimensions, and gives no indices")


@supports(Op.SOFTMAX)
def softmax(node: Node) -> Refusal | None:
    is_last = node.args["dim"] in (-1, len(node.input.shape) - 1)
    return _unless(is_last, "softmax is along the last dimension")


# Elements


@supports(Op.ADD, Op.SUB)
def alpha(node: Node) -> Refusal | None:
    return _unless(node.args.get("alpha", 1) == 1, "sum has no alpha")


@supports(Op.POW)
def power(node: Node) -> Refusal | None:
    return _unless(repr(node.args.get("exponent")) == "2", "only power is the integer 2")


@supports(Op.GELU)
def gelu(node: Node) -> Refusal | None:
    return _unless(node.output.dtype is not FLOAT16, "gelu has no float16")


@supports("silu", since=Release(1, 6))
def silu(node: Node) -> Refusal | None:
    return _unless(node.output.dtype is FLOAT16, "silu is only for float16")


@supports(Op.ELU, since=Release(1, 6))
def elu(node: Node) -> Refusal | None:
    is_plain = node.args["scale"] == node.args["input_scale"] == 1 and node.args["alpha"] > 0
    return _unless(is_plain, "elu has no scale, and a positive alpha")


# Shapes


@supports(Op.CAST)
def cast(node: Node) -> Refusal | None:
    return _unless(node.input.dtype is node.output.dtype, "copy keeps the dtype")


@supports(Op.CLONE)
def clone(node: Node) -> Refusal | None:
    is_alike = node.input.is_channels_last == node.output.is_channels_last
    return _unless(is_alike, "clone keeps the layout")


@supports(Op.CAT, reads_neighbours=True)
def cat(node: Node) -> Refusal | None:
    return _unless(len(set(node.inputs)) > 1, "cat needs two different tensors")


@supports(Op.PAD)
def pad(node: Node) -> Refusal | None:
    return _unless(all(type(n) is not int or n >= 0 for n in node.args["pad"]), "pad does not crop")


@supports(Op.SLICE)
def slice_(node: Node) -> Refusal | None:
    holds = node.args["step"] == 1 and node.input.type.is_static and 0 not in node.output.shape
    return _unless(holds, "slice has no step and no dynamic size")


@supports(Op.SLICE, since=Release(1, 5), reads_neighbours=True)
def slice_of_integers(node: Node) -> Refusal | None:
    return _unless(not is_rescaling(node), "slice keeps the scale of its input")


def is_rescaling(node: Node) -> bool:
    before, readers = quantization.dequantized_by(node.input), node.output.readers
    after = quantization.parameters(readers[0]) if len(readers) == 1 else None
    return bool(before and after and after != quantization.parameters(before))


@supports(Op.UNSQUEEZE)
def unsqueeze(node: Node) -> Refusal | None:
    is_last = node.args["dim"] in (-1, len(node.input.shape))
    return _unless(is_last, "unsqueeze adds only a last dimension")


@supports(Op.UNSQUEEZE, since=Release(1, 6))
def dynamic_unsqueeze(node: Node) -> Refusal | None:
    return _unless(dynamic_sizes(node.output) < 2, "reshape takes one dynamic size")


@supports(Op.UPSAMPLE_BILINEAR2D)
def resize(node: Node) -> Refusal | None:
    return _unless(node.output.type.is_static, "resize has no dynamic size")
