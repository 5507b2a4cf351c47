"""Cortex-M's passes, which turn dequantize, operator, quantize into one CMSIS-NN kernel."""

import math
from collections.abc import Iterator

from edgelint_passes.analysis import quantization, weights
from edgelint_passes.ir import CONVERSIONS, MOVES, Graph, Node, Op, Value, inference, operators
from edgelint_passes.ir.dtypes import FLOAT32, INT8, UINT8
from edgelint_passes.ir.sizes import example
from edgelint_passes.lowering.backend import Backend, aten_defaults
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
    advice = "quantize the model in float32"
    failure = crash(f"Cortex-M has no dequantize to {node.output.dtype}", advice)
    return None if node.output.dtype is FLOAT32 else failure


@fault(Op.LINEAR, Op.CONVOLUTION, reads_neighbours=True)
def computed_weight(node: Node) -> Failure | None:
    dequant = node.args["weight"].made_by(Op.DEQUANTIZE)
    reason = f"the weight of {node.operator.title} is computed, and Cortex-M packs it ahead of time"
    failure = crash(reason, "compute it before you quantize, and keep it as a parameter")
    return failure if dequant and not weights.is_stored(dequant.input) else None


class CortexMBackend(Backend):
    title, operators, faults = "Cortex-M", ReleaseTable("cortex-m"), fault
    kept = aten_defaults("linear", "hardsigmoid", "hardswish", "silu")
    checks_ir_validity = ()

    def transform(self, graph: Graph) -> Iterator[tuple[Node, Failure]]:
        nodes = edge_nodes_of(graph)
        is_quantized = quantization.quantized_among(nodes)
        candidates = (node for node in nodes if node.op not in CONVERSIONS)
        folded = dict.fromkeys(filter(is_quantized, candidates))
        due = (node for node in nodes if node in folded or node.op in CONVERSIONS)
        yield from [(node, failure) for node in due if (failure := self.fault(node))]
        for node in folded:
            _fold_conversions(node)
        drop_unused(graph)
        for node in folded:
            if (match := layer_and_activation.at(node)) and match.node("layer") in folded:
                match["layer"].type = node.output.type
                redirect(node.output, match["layer"])
        drop_unused(graph)
        for node in edge_nodes_of(graph):
            if kernel := self._kernel_for(node, node in folded):
                node.outputs += _scratch_for(node, kernel)
                node.become(operators.lookup(f"cortex_m.{kernel}.default"))

    def _kernel_for(self, node: EdgeNode, is_folded: bool) -> str | None:
        name = node.operator.name
        if node.op in CONVERSIONS:
            return node.operator.title if "per_tensor" in node.operator.title else None
        if node.op is Op.MAX_POOL:
            node.outputs[1:] = node.outputs[1:] if not is_folded else []
        elif name == "hardswish" and is_folded:
            return "quantized_mul"
        elif not self.knows(node.operator.full_name):
            return None
        if not is_folded and not (node.op is Op.PERMUTE and node.output.dtype is INT8):
            return None
        if node.op is not Op.CONVOLUTION:
            return _ON_INTEGERS.get(name, "quantized_activation")
        if node.args["transposed"]:
            return "quantized_transpose_conv2d"
        is_depthwise = node.args["groups"] == node.input.shape[1]
        return "quantized_depthwise_conv2d" if is_depthwise else "quantized_conv2d"


def _fold_conversions(node: EdgeNode) -> None:
    for value in dict.fromkeys(node.inputs):
        if dequant := value.made_by(Op.DEQUANTIZE):
            node.replace_input(value, dequant.input)
    result = node.outputs[0]
    for user in [user for user in result.users if user.op is Op.QUANTIZE]:
        result.type = result.type._replace(dtype=user.output.dtype)
        redirect(user.output, result)
    if node.op in MOVES and node.input.dtype.is_integer:
        result.type = result.type._replace(dtype=node.input.dtype)
    node.like = node


def _scratch_for(node: EdgeNode, kernel: str) -> list[Value]:
    """The scratch buffer that CMSIS-NN needs on a core with Helium. It is planned in the arena."""
    if kernel not in ("quantized_conv2d", "quantized_depthwise_conv2d"):
        return []
    _, channels, *sides = map(example, node.args["weight"].shape)
    window = math.prod(sides)
    row = _DEPTHWISE_BLOCK * window if "depthwise" in kernel else aligned(channels * window, 16)
    scratch = Value("", inference.fresh(node.output.type, [4 * row], UINT8))
    scratch.producer = node
    return [scratch] if window > 1 else []
