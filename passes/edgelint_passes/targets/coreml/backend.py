"""What Core ML's partitioner takes, and what coremltools then fails on."""

from edgelint_passes.analysis import pool_pads, pools, quantization, weights
from edgelint_passes.ir import MOVES, Node, Op, Role, Value, operators
from edgelint_passes.ir.dtypes import BFLOAT16, BOOL, FLOAT32, FLOAT64, INT16, INT32, INT64
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.conditions import Faults, Supports
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.outcomes import Cause, Failure, Refusal, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Recipe

supports, fault = Supports(), Faults()
_INPUT_DTYPES = (BOOL, INT16, INT32, INT64, FLOAT32, FLOAT64)  # for the default target, iOS 15
_MAX_RANK = 5
_ALWAYS_DECOMPOSED = ("tril", "triu", "repeat_interleave")
_MERGED = (Op.VIEW, Op.PERMUTE, Op.CLONE)  # coremltools lowers the rank of a chain of these
_ONLY_FLOATS = """
    acos asin atan atanh ceil cos cosh erf exp expm1 floor log10 log2 reciprocal round rsqrt sigmoid
    sin sinh sqrt tan tanh convolution max_pool avg_pool2d hardtanh relu6 pixel_shuffle
    """.split()  # noqa: SIM905
_NEWER_TARGET = "or lower with a later minimum_deployment_target"


def _tensors(node: Node) -> list[Value]:
    return [*node.inputs, *node.outputs]


def _samples(node: Node) -> list[Value]:
    return [value for value in node.inputs if value.role is Role.USER and value.is_tensor]


def _has_too_many_dimensions(node: Node) -> bool:
    large = [value for value in _tensors(node) if len(value.shape) > _MAX_RANK]
    near = (neighbour for value in large for neighbour in (value.producer, *value.users))
    return any(neighbour is None or neighbour.op not in _MERGED for neighbour in near)


@supports(Op.ADD, Op.SUB)
def alpha(node: Node) -> Refusal | None:
    return None if node.args.get("alpha", 1) == 1 else Refusal("Core ML's sum has no alpha")


@supports(Op.ARGMAX, Op.ARGMIN)
def extreme_of_all(node: Node) -> Refusal | None:
    reason = f"Core ML's {node.operator.title} needs a dim"
    advice = "call it on x.flatten(), with dim=0"
    return Refusal(reason, advice) if node.args["dim"] is None else None


@supports(since=Release(1, 6), reads_neighbours=True)
def rank(node: Node) -> Refusal | None:
    reason = f"Core ML has no tensor of more than {_MAX_RANK} dimensions"
    return Refusal(reason, "merge some of them") if _has_too_many_dimensions(node) else None


@supports(since=Release(1, 6))
def bfloat16(node: Node) -> Refusal | None:
    refusal = Refusal("Core ML has no bfloat16", "export the model in float32")
    return refusal if any(value.dtype is BFLOAT16 for value in _tensors(node)) else None


@fault(until=Release(1, 6), reads_neighbours=True)
def too_many_dimensions(node: Node) -> Failure | None:
    refusal = rank(node)
    return refusal and crash(*refusal)


@fault(until=Release(1, 6))
def in_bfloat16(node: Node) -> Failure | None:
    refusal = bfloat16(node)
    return refusal and crash(*refusal)


@fault(reads_neighbours=True)
def input_dtype(node: Node) -> Failure | None:
    odd = next((value for value in _samples(node) if value.dtype not in _INPUT_DTYPES), None)
    if odd is None:
        return None
    reason = f"Core ML takes no input of {odd.dtype}, as {odd.name} is"
    return crash(reason, "pass it as float32 or int32")


@fault(reads_neighbours=True)
def layout(node: Node) -> Failure | None:
    is_odd = any(value.type.dim_order != sorted(value.type.dim_order) for value in _samples(node))
    is_odd |= node.op in (Op.CLONE, Op.CAST) and node.output.is_channels_last
    advice = "export with contiguous samples, and leave the layout to Core ML"
    failure = crash("Core ML has only the contiguous memory format", advice)
    return failure._replace(cause=Cause.LAYOUT) if is_odd else None


@fault(reads_neighbours=True)
def weights_of_torchao(node: Node) -> Failure | None:
    reason = "Core ML's default deployment target, iOS 15, lacks torchao's quantized weights"
    failure = crash(reason, "lower with minimum_deployment_target=iOS18, and quantize weights only")
    return failure if quantization.reads_from_torchao(node) else None


@fault(Op.CONVOLUTION, "layer_norm", "native_layer_norm", "instance_norm", reads_neighbours=True)
def computed_weights(node: Node) -> Failure | None:
    """Only a plain convolution takes a weight that depends on the input."""
    is_transposed = node.args.get("transposed") or "transpose" in node.operator.title
    is_plain = node.op is Op.CONVOLUTION and not is_transposed
    for name in ["bias"] if is_plain else ["weight", "bias"]:
        if node.args[name] and not weights.comes_from_weights(node.args[name]):
            reason = f"Core ML's {node.operator.title} needs a constant {name}"
            return crash(reason, f"apply the {name} in a step of its own")
    return None


@fault(Op.RELU)
def relu_of_integers(node: Node) -> Failure | None:
    failure = crash(f"Core ML has no relu of {node.output.dtype}", "write it as x.clamp(min=0)")
    return None if node.output.dtype.is_float else failure


@fault(*_ONLY_FLOATS)
def of_integers(node: Node) -> Failure | None:
    """coremltools passes integers on to an operator of Core ML that has only floats."""
    failure = crash(
        f"Core ML has no {node.operator.title} of {node.input.dtype}", "cast with .float() first"
    )
    return failure if node.input.dtype.is_discrete else None


@fault(Op.MATMUL)
def product_of_vectors(node: Node) -> Failure | None:
    failure = crash("Core ML's matmul takes no two vectors", "call torch.dot")
    return None if node.output.shape else failure


@fault(Op.CONVOLUTION, Op.MAX_POOL)
def without_a_batch(node: Node) -> Failure | None:
    is_a_layer = node.op is Op.CONVOLUTION
    rank = len(node.args["weight"].shape) if is_a_layer else len(node.args["kernel_size"]) + 2
    failure = crash(f"Core ML's {node.operator.title} needs a batch", "call it on x[None]")
    return failure if len(node.input.shape) < rank else None


@fault(Op.CONVOLUTION)
def output_padding(node: Node) -> Failure | None:
    """coremltools makes it by cropping less, and only in one or two dimensions."""
    if not any(node.args.get("output_padding") or ()):
        return None
    if any(node.args["padding"]) and len(node.args["weight"].shape) < 5:
        return None
    reason = "Core ML takes an output_padding only beside a padding, and in 1-D or 2-D"
    return crash(reason, "pad the input, and slice the result")


@fault(Op.PAD)
def circular_pad(node: Node) -> Failure | None:
    failure = crash("Core ML has no circular padding", "concatenate slices of the other ends")
    return failure if node.args.get("mode") == "circular" else None


@fault(Op.MAX_POOL)
def pool_without_a_stride(node: Node) -> Failure | None:
    """Export leaves out the arguments that are at their default, and coremltools counts them."""
    has_more = any(node.args["padding"]) or node.args["ceil_mode"]
    failure = crash("coremltools needs the stride of a max-pool", "pass the stride")
    return None if node.args["stride"] or has_more else failure


@fault("topk")
def unsorted_topk(node: Node) -> Failure | None:
    is_sorted = node.args["sorted"]
    return None if is_sorted else crash("Core ML's topk is always sorted", "pass sorted=True")


@fault("pixel_unshuffle")
def pixel_unshuffle(node: Node) -> Failure:
    reason = "Core ML's default deployment target, iOS 15, has no pixel_unshuffle"
    return crash(reason, f"write it as view, permute and reshape, {_NEWER_TARGET}")


@fault(Op.PAD)
def negative_pad(node: Node) -> Failure | None:
    crops = pool_pads.is_negative_pad(node)
    return crash("Core ML has no negative pad", "crop by slicing") if crops else None


@fault(Op.MAX_POOL)
def dilated_pool(node: Node) -> Failure | None:
    if any(window.dilation > 1 for window in pools.windows(node) or ()):
        return crash("Core ML's max-pool has no dilation", "pool strided slices")
    return None


@fault(Op.AVG_POOL2D)
def divisor(node: Node) -> Failure | None:
    failure = crash("Core ML's average pool has no divisor_override", "multiply the result instead")
    return None if node.args["divisor_override"] is None else failure


@fault("fft_fft", "fft_rfft", "fft_ifft", "fft_irfft")
def transform(node: Node) -> Failure | None:
    """Export leaves out the arguments that are at their default, and coremltools counts them."""
    reason = f"coremltools needs every argument of {node.operator.title}"
    return crash(reason, 'pass norm="backward"') if node.args["norm"] is None else None


@fault(Op.GATHER)
def gather(node: Node) -> Failure | None:
    shape = node.input.shape if node.input.type.is_static else ()
    sizes = enumerate(zip(shape, node.output.shape, strict=False))
    is_smaller = any(a != b and dim != node.args["dim"] % len(shape) for dim, (a, b) in sizes)
    reason = "Core ML's gather needs an index as large as the input in the other dimensions"
    return crash(reason, "slice the input to that size first") if is_smaller else None


class CoreMlBackend(Backend):
    title, delegate = "Core ML", "CoreMLBackend"
    operators, supports, faults = ReleaseTable("coreml"), supports, fault
    checks_ir_validity = (Recipe.DEFAULT,)

    def may_keep(self, full_name: str) -> bool:
        """Keeps every operator that coremltools knows whole, except views."""
        operator = operators.lookup(full_name)
        is_a_view = operator.op in MOVES or operator.op is Op.CAST or "view" in operator.title
        is_whole = "decomposes" in operator.flags and operator.title not in _ALWAYS_DECOMPOSED
        return is_whole and not is_a_view and self.knows(full_name)

    def keeps(self, node: EdgeNode) -> bool:
        if self.release < Release(1, 6):
            return True
        return not (bfloat16(node) or _has_too_many_dimensions(node))

    def must_delegate(self, node: EdgeNode) -> bool:
        return False
