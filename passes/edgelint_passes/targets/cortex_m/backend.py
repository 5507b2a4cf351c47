"""Cortex-M's passes, which turn dequantize, operator, quantize into one CMSIS-NN kernel."""

import math
from collections.abc import Iterator

from edgelint_passes.analysis import quantization, weights
from edgelint_passes.ir import (
    CONVERSIONS,
    FLOAT32,
    INT8,
    MOVES,
    UINT8,
    Graph,
    Node,
    Op,
    Value,
    inference,
    operators,
    sizes,
)
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.conditions import Faults
from edgelint_passes.lowering.edge_node import EdgeNode, drop_unused, edge_nodes_of, redirect
from edgelint_passes.lowering.outcomes import Failure, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.memory.offsets import aligned
from edgelint_passes.patterns.expressions import Expression, Var, call
from edgelint_passes.patterns.matcher import pattern

fault = Faults()
_ON_INTEGERS = {
    "linear": "quantized_linear",
    "bmm": "quantized_batch_matmul",
    "avg_pool2d": "quantized_avg_pool2d",
    "max_pool": "quantized_max_pool2d",
    "permute": "transpose",
    **{name: f"quantized_{name}" for name in ("add", "sub", "mul", "div")},
    **{name: name for name in ("softmax", "pad", "minimum", "maximum")},
}
_DEPTHWISE_BLOCK = 124  # channels that CMSIS-NN takes at a time


@pattern
def layer_and_activation(layer: Var) -> Expression:
    clamping = call(Op.RELU, Op.HARDTANH, Op.HARDSIGMOID, Op.CLAMP)
    return clamping(layer & call(Op.LINEAR, Op.CONVOLUTION, Op.ADD, Op.MAX_POOL)())


@fault(Op.DEQUANTIZE, until=Release(1, 6))
def half_precision(node: Node) -> Failure | None:
    found = crash(
        f"Cortex-M has no dequantize to {node.output.dtype}", "quantize the model in float32"
    )
    return None if node.output.dtype is FLOAT32 else found


@fault(Op.LINEAR, Op.CONVOLUTION, looks_around=True)
def computed_weight(node: Node) -> Failure | None:
    codes = node.args["weight"].made_by(Op.DEQUANTIZE)
    reason = f"the weight of {node.operator.title} is computed, and Cortex-M packs it ahead of time"
    found = crash(reason, "compute it before you quantize, and keep it as a parameter")
    return found if codes and not weights.is_stored(codes.input) else None


class CortexMBackend(Backend):
    title, operators, faults = "Cortex-M", ReleaseTable("cortex-m"), fault
    kept = frozenset(
        f"aten.{each}.default" for each in ("linear", "hardsigmoid", "hardswish", "silu")
    )
    checks_the_dialect = ()

    def transform(self, graph: Graph) -> Iterator[tuple[Node, Failure]]:
        parts = edge_nodes_of(graph)
        is_quantized = quantization.quantized_among(parts)
        folded = dict.fromkeys(p for p in parts if p.op not in CONVERSIONS and is_quantized(p))
        due = (part for part in parts if part in folded or part.op in CONVERSIONS)
        yield from [(part, failure) for part in due if (failure := self.fault(part))]
        for part in folded:
            _fold_conversions(part)
        drop_unused(graph)
        for part in folded:
            if (found := layer_and_activation.at(part)) and found.node("layer") in folded:
                found["layer"].type = part.output.type
                redirect(part.output, found["layer"])
        drop_unused(graph)
        for part in edge_nodes_of(graph):
            if kernel := self._kernel_for(part, part in folded):
                part.outputs += _scratch_for(part, kernel)
                part.become(operators.lookup(f"cortex_m.{kernel}.default"))

    def _kernel_for(self, part: EdgeNode, is_folded: bool) -> str | None:
        name = part.operator.name
        if part.op in CONVERSIONS:
            return part.operator.title if "per_tensor" in part.operator.title else None
        if part.op is Op.MAX_POOL:
            part.outputs[1:] = part.outputs[1:] if not is_folded else []
        elif name == "hardswish" and is_folded:
            return "quantized_mul"
        elif not self.knows(part.operator.full_name):
            return None
        if not is_folded and not (part.op is Op.PERMUTE and part.output.dtype is INT8):
            return None
        if part.op is not Op.CONVOLUTION:
            return _ON_INTEGERS.get(name, "quantized_activation")
        if part.args["transposed"]:
            return "quantized_transpose_conv2d"
        is_depthwise = part.args["groups"] == part.input.shape[1]
        return "quantized_depthwise_conv2d" if is_depthwise else "quantized_conv2d"


def _fold_conversions(part: EdgeNode) -> None:
    for value in dict.fromkeys(part.inputs):
        if codes := value.made_by(Op.DEQUANTIZE):
            part.replace_input(value, codes.input)
    result = part.outputs[0]
    for user in [each for each in result.users if each.op is Op.QUANTIZE]:
        result.type = result.type._replace(dtype=user.output.dtype)
        redirect(user.output, result)
    if part.op in MOVES and part.input.dtype.is_integer:
        result.type = result.type._replace(dtype=part.input.dtype)
    part.like = part


def _scratch_for(part: EdgeNode, kernel: str) -> list[Value]:
    """What CMSIS-NN asks for on a core with Helium. It is planned in the arena."""
    if kernel not in ("quantized_conv2d", "quantized_depthwise_conv2d"):
        return []
    _, channels, *sides = map(sizes.example, part.args["weight"].shape)
    window = math.prod(sides)
    row = _DEPTHWISE_BLOCK * window if "depthwise" in kernel else aligned(channels * window, 16)
    scratch = Value("", inference.fresh(part.output.type, [4 * row], UINT8))
    scratch.producer = part
    return [scratch] if window > 1 else []
