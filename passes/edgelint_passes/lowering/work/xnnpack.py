"""The work of XNNPACK's operators."""

import math

from edgelint_passes.analysis import weights
from edgelint_passes.ir import CONVERSIONS, RESHAPES, Node, Op, Value
from edgelint_passes.lowering.work.units import (
    Chosen,
    Work,
    bytes_of,
    elements,
    is_broadcast,
    is_transposed,
    kind_of_dtype,
    largest,
    multiply_adds,
    shape_of,
    window_of,
)

_TILE = 32  # a product's kernel computes this many output channels at once, wanted or not
_MOST_DEPTHWISE_TAPS = 25  # a larger filter is run as a convolution of many groups
_FEW = 8  # a transpose works on tiles of about this side
FUSED_INTO_A_LAYER = (Op.BATCH_NORM, Op.RELU, Op.HARDTANH)
_FUSING = weights.HEAVY | {Op.BATCH_NORM, Op.ADD}


def work_of(node: Node, at: Chosen) -> Work:
    result = node.output
    if node.op in weights.HEAVY:
        return _product(node, at)
    if is_a_transpose(node):
        return _transpose(node, at)
    if is_a_view(node):
        source = node.input  # it is done in place, unless the call's own memory is at one end
        is_copied = result.is_output or source.producer is None or len(source.users) > 1
        return Work({"byte": bytes_of(result, at) * is_copied}, kernel="view", dtype="")
    if node.op in (Op.SLICE, Op.CAT, Op.PAD):
        count = elements(result, at) / _innermost(result, at)
        return Work({"byte": bytes_of(result, at), "row": count}, dtype="")
    if node.op in CONVERSIONS:
        is_dynamic = "per_tensor.default" not in node.operator.full_name
        return Work({"element": elements(result, at)}, "dynamic" * is_dynamic, dtype="")
    tensors = [value for value in node.inputs if value.is_tensor]
    dtype = _dtype_of(tensors[0] if tensors else result)
    if node.op in (Op.MAX_POOL, Op.AVG_POOL2D):
        count = elements(result, at)
        return Work({"result": count, "tap": count * window_of(node)}, dtype=dtype)
    amounts = {"element": float(largest(node, at))}
    if node.op is Op.MEAN and len(node.input.shape) == 4:  # a predicted one is channels-last too
        amounts["row"] = amounts["element"] / max(shape_of(node.input, at)[1], 1)
    elif node.op is Op.SOFTMAX or is_broadcast([x for x in tensors if x.type.numel != 1], result):
        amounts["row"] = amounts["element"] / _innermost(tensors[0], at)
    return Work(amounts, dtype=dtype)


def will_be_fused(node: Node) -> bool:
    """Whether XNNPACK's compiler makes a predicted call's node a part of its neighbour."""
    if node.delegate_call is None or not node.inputs:
        return False
    before = node.inputs[0].producer
    if node.op is Op.DEQUANTIZE:
        return not node.output.is_output
    if node.op is Op.QUANTIZE:
        return before is not None and "per_tensor.default" in node.operator.full_name
    follows_a_layer = bool(before and before.op in _FUSING and len(before.output.users) == 1)
    return "choose_qparams" in node.operator.name or (
        node.op in FUSED_INTO_A_LAYER and follows_a_layer
    )


def is_a_view(node: Node) -> bool:
    return node.op in RESHAPES or (node.op is Op.CLONE and not is_a_transpose(node))


def is_a_transpose(node: Node) -> bool:
    changes_layout = node.op is Op.CLONE and not node.input.type.has_same_strides(node.output.type)
    return node.op is Op.PERMUTE or changes_layout


def _innermost(value: Value, at: Chosen) -> int:
    shape = shape_of(value, at)
    stored = shape[1:2] if value.is_channels_last else shape
    return next((size for size in reversed(stored) if size > 1), 1)


def _transpose(node: Node, at: Chosen) -> Work:
    """Where the innermost dimension stays, whole rows are copied."""
    source, result = node.input, node.output
    dims = node.args.get("dims") or list(range(len(source.shape)))
    inner = [1 if value.is_channels_last else len(dims) - 1 for value in (source, result)]
    amounts = {"byte": bytes_of(result, at)}
    if dims and dims[inner[1]] % len(dims) == inner[0]:
        amounts["row"] = elements(result, at) / _innermost(result, at)
        return Work(amounts, "rows", "permute", "")
    is_narrow = min(_innermost(source, at), _innermost(result, at)) < _FEW
    return Work({"element": elements(result, at)}, "narrow" * is_narrow, "permute", "")


def _dequantize_of(value: Value) -> Node | None:
    node = value.producer
    return node if node and node.op is Op.DEQUANTIZE else None


def _dtype_of(value: Value) -> str:
    return "int8" if _dequantize_of(value) else kind_of_dtype(value)


def _product(node: Node, at: Chosen) -> Work:
    source, weight, _ = weights.operands_of(node)
    count, results = multiply_adds(node, at), elements(node.output, at)
    stored, dtype = weight, _dtype_of(source)
    if dequantize := _dequantize_of(weight):
        stored, dtype = dequantize.input, "int8" if dtype == "int8" else "dynamic"
        if stored.dtype.bits < 8 or dequantize.args.get("quant_max") == 7:
            dtype = "4-bit"
        elif (scaled := _dequantize_of(source)) and scaled.inputs[1:]:
            dtype = "dynamic"
    name, path, channels = "linear", "", (shape_of(node.output, at) or [1])[-1]
    amounts = {"result": results, "weight_byte": bytes_of(stored, at)}
    if node.op is Op.CONVOLUTION:
        shape, groups = shape_of(weight, at), node.args.get("groups") or 1
        name, channels = "convolution", shape_of(node.output, at)[1] // groups
        if is_transposed(node):
            path = "transposed"
        elif shape[1] == 1 < groups and math.prod(shape[2:]) <= _MOST_DEPTHWISE_TAPS:
            return Work({"multiply_add": count, "result": results}, "depthwise", name, dtype)
        elif math.prod(shape[2:]) == 1:
            name = "linear"
        amounts["tap"] = count / max(channels * shape[1], 1) * math.ceil(channels / _TILE)
    elif not (stored.is_stored or weights.comes_from_weights(weight)):
        name = "bmm"  # which packs its second operand on every call
    padded = count / max(channels, 1) * _TILE * math.ceil(channels / _TILE)
    return Work(amounts | {"multiply_add": count, "padded": padded}, path, name, dtype)
