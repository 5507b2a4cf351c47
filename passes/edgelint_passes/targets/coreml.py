"""Apple's Core ML, which leaves most clean-up to coremltools."""

from edgelint_passes.analysis import padding, quantization
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT16, INT32, INT64
from edgelint_passes.ir.graph import Node, Role, Value
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    KEPT,
    NARROWED,
    Pattern,
    assumed,
    note,
)
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome
from edgelint_passes.targets.table import Table
from edgelint_passes.targets.target import Evidence, Target

_INPUT_DTYPES = (BOOL, INT16, INT32, INT64, FLOAT32, FLOAT64)  # for the default target, iOS 15
_MAX_RANK = 5


class CoreMl(Target):
    name = "coreml"
    evidence = Evidence.LOWERED
    delegate = "CoreMLBackend"
    partitioner = "executorch.backends.apple.coreml.partition.CoreMLPartitioner"
    table = Table("coreml")
    has_attention = True
    computes_sizes = True
    costs = {
        **dict.fromkeys((Pattern.IDLE_CAST, Pattern.CAST_CHAIN), FREE),
        Pattern.INT64: NARROWED,
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), FREE),
        **dict.fromkeys((Pattern.IDLE_EXPAND, Pattern.IDLE_REPEAT, Pattern.PERMUTE), FREE),
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.SCALAR_ARITHMETIC), FREE),
        Pattern.REPEATED_OPERATOR: FREE,
        Pattern.PAD_BEFORE_MAXPOOL: KEPT,
        Pattern.SOFTMAX_GUARD: note("it exists only since attention was decomposed beforehand"),
        Pattern.REQUANTIZING: assumed(ABSORBED),
        Pattern.FLOAT_IO: assumed(CONVERTED),
    }

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        if _has_another_layout(node):
            reason = "Core ML has only the contiguous memory format"
            advice = "export with contiguous samples, and leave the layout to Core ML"
            return Failure(Outcome.FAILS_TO_LOWER, Cause.LAYOUT, reason, advice)
        refused = _refused_tensor(node) or _refused_arguments(node)
        return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, *refused) if refused else None


def _has_another_layout(node: Node) -> bool:
    orders = [each.type.dim_order for each in _samples(node)]
    if node.op in (Op.CLONE, Op.CAST):
        if node.args.get("memory_format") == "channels_last":
            return True
        orders.append(node.args.get("dim_order") or [])
    return any(order != sorted(order) for order in orders)


def _samples(node: Node) -> list[Value]:
    return [each for each in node.inputs if each.role is Role.USER and each.is_tensor]


def _refused_tensor(node: Node) -> tuple[str, str] | None:
    for value in _samples(node):
        if value.dtype not in _INPUT_DTYPES:
            reason = f"Core ML takes no input of {value.dtype}, as {value.name} is"
            return reason, "pass it as float32 or int32"
    # coremltools merges the dimensions of a reshape, a permute and a reshape in a row.
    sized = _samples(node) if node.op in MOVES else (*node.inputs, *node.outputs)
    if any(len(each.shape) > _MAX_RANK for each in sized):
        return f"Core ML has no tensor of more than {_MAX_RANK} dimensions", "merge some of them"
    if quantization.reads_from_torchao(node):
        reason = "Core ML's default deployment target, iOS 15, lacks torchao's quantized weights"
        return reason, "lower with minimum_deployment_target=iOS18, and quantize weights only"
    return None


def _refused_arguments(node: Node) -> tuple[str, str] | None:
    name, args = node.operator.name, node.args
    if name == "topk" and args.get("sorted") is False:
        return "Core ML's topk is always sorted", "pass sorted=True"
    if padding.is_negative_pad(node):
        return "Core ML has no negative pad", "crop by slicing"
    if node.op is Op.GATHER and node.input.shape and node.input.type.is_static:
        sizes = enumerate(zip(node.input.shape, node.output.shape, strict=False))
        if any(a != b and dim != args["dim"] % len(node.input.shape) for dim, (a, b) in sizes):
            reason = "Core ML's gather needs an index as large as the input in the other dimensions"
            return reason, "slice the input to that size first"
    return None
