"""Which scale each tensor of a quantized program has, inside delegates too.

Every value here is a `definition`: the form of a tensor in the graph that computes or stores it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from edgelint_passes.analysis.delegates import definition, readers_of
from edgelint_passes.ir import CONVERSIONS, MOVES, Node, Op, Program, Quantization, Value
from edgelint_passes.ir.operators import OUTPUT

Operand = Value | float
LAYERS = ("linear", "convolution", "depthwise")
# Their results stay within the range of their first operand.
PASSING = {op.value for op in (*MOVES, *CONVERSIONS)} | {"cast", "dropout", "pad", "mean"}
PASSING |= {"max_pool", "avg_pool2d", "adaptive_avg_pool2d", "relu", "relu6", "hardtanh", "clamp"}
PASSING |= {"upsample_bilinear2d", "upsample_nearest2d"}
_WITH_NUMBERS = (Op.ADD, Op.SUB, Op.MUL, Op.DIV)
_MAX_STEPS = 24


class Stored(NamedTuple):
    """A weight or a constant, which may be stored as integers."""

    value: Value
    using: Quantization | None = None  # where it has one scale
    scales: Value | None = None  # where each output channel has its own


def tensors_of(program: Program) -> list[Value]:
    """All the program's tensors, or an empty list unless some activation has a fixed scale."""
    nodes = list(program.graph.with_delegated())
    conversions = (node for node in nodes if node.op in CONVERSIONS and node.outputs)
    results = (node.output for node in conversions if node.op is Op.QUANTIZE or node.delegate_call)
    if not any(scale_of(result) and not stored_as(result) for result in results):
        return []
    return [*program.graph.inputs, *(result for node in nodes for result in node.outputs)]


def kind_of(tensor: Operand) -> str:
    """The operator that computes it, in the words of a message."""
    if not isinstance(tensor, Value) or stored_as(tensor):
        return "constant"
    node = tensor.producer
    if node is None or node.op is not Op.CONVOLUTION:
        return node.operator.name.removesuffix("_") if node else "input"
    if node.args.get("transposed") or "transp" in node.operator.title:
        return "conv_transpose"
    is_depthwise = node.args["groups"] != 1 and node.args["weight"].shape[1:2] == (1,)
    return "depthwise" if is_depthwise else "convolution"


def stored_as(tensor: Operand) -> Stored | None:
    if not isinstance(tensor, Value) or tensor.is_stored:
        return Stored(tensor) if isinstance(tensor, Value) else None
    node = tensor.producer
    if node is None or node.op is not Op.DEQUANTIZE or not definition(node.input).is_stored:
        return None
    scales = node.args.get("scales") if node.args.get("axis") == 0 else None
    return Stored(definition(node.input), scale_of(tensor), scales)


def scale_of(tensor: Value) -> Quantization | None:
    """The parameters of a conversion's result. Laxer than `quantization.parameters`."""
    node = tensor.producer
    if node is None or node.op not in CONVERSIONS:
        return None
    dtype = (node.output if node.op is Op.QUANTIZE else node.input).dtype
    match [node.args.get(name) for name in ("scale", "zero_point", "quant_min", "quant_max")]:
        case [int(scale) | float(scale), int(zero_point), int(low), int(high)]:
            is_sane = 1e-38 < scale < 1e38 and low < high
            return Quantization(scale, zero_point, low, high, dtype) if is_sane else None
    return None


def operands_of(tensor: Value) -> list[Operand]:
    node = tensor.producer
    if node is None or stored_as(tensor):
        return []
    has_numbers = node.operator.functional_op in _WITH_NUMBERS
    given = list(node.args.values())[:2] if has_numbers else node.inputs
    return [definition(x) if isinstance(x, Value) else x for x in given]


def weight_of(layer: Value) -> Stored | None:
    operands = operands_of(layer) if kind_of(layer) in LAYERS else []
    return stored_as(operands[1]) if operands[1:] else None


def behind(tensor: Value) -> Iterator[Value]:
    """The tensors whose elements it holds, perhaps moved and rounded, from the nearest."""
    for _ in range(_MAX_STEPS):
        node = tensor.producer
        if node is None or not _passes_on(node) or stored_as(tensor):
            return
        yield (tensor := definition(node.inputs[0]))


def source_of(tensor: Value) -> Value:
    return [tensor, *behind(tensor)][-1]


def ahead(tensor: Value) -> list[Value]:
    """The tensor itself, and the later tensors that hold its elements."""
    holders = [tensor]
    for holder in holders:
        for node in filter(_passes_on, readers_of(holder) if len(holders) < 4 * _MAX_STEPS else ()):
            holders += node.outputs if definition(node.inputs[0]) is holder else ()
    return holders


def later_results(tensor: Value) -> list[Value]:
    """The results of the nodes that read a tensor's elements."""
    readers = (node for holder in ahead(tensor) for node in readers_of(holder))
    return [result for node in readers for result in node.outputs]


def is_returned(tensor: Value) -> bool:
    return any(node.operator is OUTPUT for holder in ahead(tensor) for node in readers_of(holder))


def first_scale(tensor: Value) -> Quantization | None:
    """The first scale that a tensor's elements are rounded to."""
    return next(filter(None, map(scale_of, ahead(tensor))), None)


def _passes_on(node: Node) -> bool:
    return node.operator.name.removesuffix("_") in PASSING and bool(node.inputs)
