"""What XNNPACK's partitioner leaves on the CPU, though it knows the operator."""

from collections.abc import Callable

from edgelint_passes.analysis import pooling, weights
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.ir.dtypes import FLOAT16, FLOAT32
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.outcomes import Release
from edgelint_passes.targets.target import Refusal

_FLOATS = (FLOAT32, FLOAT16)


def refusal(node: Node, release: Release) -> Refusal | None:
    if release >= (1, 6) and has_two_dynamic_sizes(node):
        advice = "export with a fixed batch size"
        return Refusal("XNNPACK takes no 1-D convolution with two dynamic sizes", advice)
    if node.op in weights.HEAVY:
        return of_a_product(node)
    if node.op is Op.AVG_POOL2D:
        return _of_an_average_pool(node, release)
    condition = _CONDITIONS.get(node.op)
    reason = condition(node) if condition else None
    return Refusal(reason) if reason else None


def has_two_dynamic_sizes(node: Node) -> bool:
    """XNNPACK reshapes the input of a 1-D convolution, and its reshape takes one."""
    shape = node.input.shape if node.op is Op.CONVOLUTION else ()
    return len(shape) == 3 and sum(not isinstance(size, int) for size in shape) > 1


def of_a_product(node: Node) -> Refusal | None:
    source, weight, bias = weights.operands_of(node)
    if node.output.dtype not in _FLOATS:
        reason = f"it is {node.output.dtype}, and XNNPACK computes in float32, float16 and int8"
        return Refusal(reason, "convert the model and its inputs with .float() or .half()")
    if node.op is Op.BMM or (node.op is Op.MATMUL and len(weight.shape) > 2):
        return None
    if len(weight.shape) > 4:
        return Refusal("XNNPACK has no three-dimensional convolution")
    for name, operand in (("weight", weight), ("bias", bias)):
        if operand and not weights.is_weight(operand):
            reason = (
                f"its {name} is {weights.origin_of(operand)}, and XNNPACK packs it ahead of time"
            )
            return Refusal(reason, _how_to_store(operand, node))
    dequantize = weight.made_by(Op.DEQUANTIZE)
    if dequantize and "affine" not in dequantize.operator.title and not is_dequantized(source):
        advice = "quantize its input too, statically or dynamically"
        return Refusal("only its weight is quantized, and XNNPACK has no such operator", advice)
    return None


def is_dequantized(value: Value) -> bool:
    pad = value.made_by(Op.PAD)
    return bool((pad.input if pad else value).made_by(Op.DEQUANTIZE))


def _how_to_store(operand: Value, reader: Node) -> str:
    node = operand.producer
    if node is None or not (node.op is Op.DELEGATE or weights.comes_from_weights(operand)):
        is_product = reader.op is not Op.CONVOLUTION
        return "use torch.bmm, which takes any operands" if is_product else "make it a parameter"
    if node.op is Op.WEIGHT_NORM or "parametrizations" in node.module:
        return "remove the parametrization before export, with parametrize.remove_parametrizations"
    if node.op is Op.PERMUTE and is_part_of_linear(reader):
        return "call an nn.Linear, or lower the ATen program with to_edge_transform_and_lower"
    if node.op is Op.PERMUTE and reader.op in (Op.MATMUL, Op.MM):
        return "write `x @ weight.t()` as F.linear(x, weight)"
    if node.op in (Op.SPLIT, Op.SPLIT_WITH_SIZES, Op.CHUNK, Op.SLICE):
        return "give each projection an nn.Linear of its own"
    return "compute it before export, and keep the result as a parameter"


def _of_an_average_pool(node: Node, release: Release) -> Refusal | None:
    args = node.args
    if args["ceil_mode"] or args["divisor_override"] is not None:
        return Refusal("XNNPACK's average pool has no ceil_mode and no divisor_override")
    if args["count_include_pad"] and (release < (1, 6) or any(args["padding"])):
        return Refusal(
            "XNNPACK's average pool never counts padding", "pass count_include_pad=False"
        )
    return None


def _of_a_max_pool(node: Node) -> str | None:
    windows = pooling.windows(node)
    if pooling.reads_indices(node):
        return "max-pool's indices are read"
    if windows and len(windows) != 2:
        return f"max-pool is {len(windows)}-dimensional"
    if any(window.stride > window.kernel for window in windows or ()):
        return "max-pool's stride is larger than its kernel"
    if node.args["ceil_mode"] and not node.input.type.is_static:
        return "max-pool has ceil_mode and a dynamic size"
    return None


def _of_a_view(node: Node) -> str | None:
    size = node.args.get("size", node.args.get("shape", node.output.shape))
    is_plain = all(type(each) is int for each in size)
    return None if is_plain else "XNNPACK's reshape takes no dynamic size but one -1"


def _of_a_mean(node: Node) -> str | None:
    dims = sorted(dim % 4 for dim in node.args.get("dim") or () if type(dim) is int)
    is_pool = len(node.input.shape) == 4 and dims == [2, 3] and node.args["keepdim"]
    if is_pool and node.args["dtype"] is None:
        return None
    return "XNNPACK's mean is over the last two of four dimensions, with keepdim"


def _of_a_batch_norm(node: Node) -> str | None:
    is_stored = all(map(weights.is_stored, node.inputs[1:])) and node.args.get("running_mean")
    if len({each.dtype for each in node.inputs}) > 1:
        return "XNNPACK's batch norm takes one dtype"
    is_plain = is_stored and len(node.input.shape) < 5 and not node.args.get("training")
    return (
        None if is_plain else "XNNPACK's batch norm needs stored statistics, and up to 4 dimensions"
    )


def _of_a_clone(node: Node) -> str | None:
    to_channels_last = node.args.get("memory_format") == "channels_last"
    order = node.args.get("dim_order")
    changes = to_channels_last or (order is not None and order != node.input.type.dim_order)
    return "XNNPACK's copy keeps the layout" if changes else None


def _of_quantizing(node: Node) -> str | None:
    """Per tensor it is an operator. Otherwise it is only ever a part of a product."""
    if node.operator.spelling.endswith("per_tensor.default"):
        return None
    readers = [reader for value in node.outputs for reader in value.readers]
    for reader in readers:
        if reader.op in (Op.QUANTIZE, Op.DEQUANTIZE, Op.PERMUTE, Op.VIEW) and len(readers) < 16:
            readers += reader.output.readers
        elif reader.op not in weights.HEAVY or of_a_product(reader):
            return f"XNNPACK takes {node.operator.title} only as a part of a product"
    return None


def _is_last(dim: int, rank: int) -> bool:
    return dim in (-1, rank - 1)


def _unless(holds: Callable[[Node], object], otherwise: str) -> Callable[[Node], str | None]:
    return lambda node: None if holds(node) else f"XNNPACK's {otherwise}"


_CONDITIONS: dict[Op, Callable[[Node], str | None]] = {
    **dict.fromkeys(
        (Op.ADD, Op.SUB), _unless(lambda n: n.args.get("alpha", 1) == 1, "sum has no alpha")
    ),
    **dict.fromkeys(
        (Op.QUANTIZE, Op.DEQUANTIZE, Op.CHOOSE_QPARAMS, Op.CHOOSE_QPARAMS_AFFINE), _of_quantizing
    ),
    Op.BATCH_NORM: _of_a_batch_norm,
    Op.CAT: _unless(lambda n: len(set(n.inputs)) > 1, "cat needs two different tensors"),
    Op.CLONE: _of_a_clone,
    Op.MAX: _unless(
        lambda n: len(n.input.shape) == 4 and "dim" in n.args and not pooling.reads_indices(n),
        "max needs four dimensions, and gives no indices",
    ),
    Op.MAX_POOL: _of_a_max_pool,
    Op.MEAN: _of_a_mean,
    Op.PAD: _unless(
        lambda n: all(type(each) is int and each >= 0 for each in n.args["pad"]),
        "pad does not crop",
    ),
    Op.POW: _unless(lambda n: repr(n.args.get("exponent")) == "2", "only power is the integer 2"),
    Op.PRELU: _unless(lambda n: weights.is_stored(n.args["weight"]), "prelu needs a stored weight"),
    Op.SLICE: _unless(
        lambda n: n.args["step"] == 1 and n.input.type.is_static,
        "slice has no step and no dynamic size",
    ),
    Op.SOFTMAX: _unless(
        lambda n: _is_last(n.args["dim"], len(n.input.shape)), "softmax is along the last dimension"
    ),
    Op.UNSQUEEZE: _unless(
        lambda n: _is_last(n.args["dim"], len(n.output.shape)),
        "unsqueeze adds only a last dimension",
    ),
    Op.UPSAMPLE_BILINEAR2D: _unless(
        lambda n: n.output.type.is_static, "resize has no dynamic size"
    ),
    Op.VIEW: _of_a_view,
}
