"""A rough cost model: elements and multiply-adds, at speeds that were measured."""

import math

from edgelint_passes.analysis import weights
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import InnerGraph
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.targets.target import Speeds

_ATTENTION = Op.SCALED_DOT_PRODUCT_ATTENTION


def elements(value: Value) -> int:
    return max(sizes.example(value.type.numel), 0)


def named_size(name: str, node: Node) -> int:
    """The number of elements that a step's `size` or `work` stands for."""
    if name[0] in "io":
        tensors = [
            each for each in (node.inputs if name[0] == "i" else node.outputs) if each.is_tensor
        ]
        return elements(tensors[min(int(name[1:]), len(tensors) - 1)]) if tensors else 1
    if name in ("scores", "rows", "mask") and node.op is _ATTENTION:
        *batch, rows, _ = map(sizes.example, node.output.shape)
        columns = 1 if name == "rows" else sizes.example(node.args["key"].shape[-2])
        return (1 if name == "mask" else math.prod(batch)) * rows * columns
    return max(map(elements, (*node.inputs, *node.outputs)), default=1) if name == "most" else 1


def multiply_adds(node: Node) -> int:
    """Of all of the node's products together."""
    count = elements(node.output)
    if node.op is _ATTENTION:
        depths = (sizes.example(node.args[name].shape[-1]) for name in ("query", "value"))
        return named_size("scores", node) * sum(depths)
    if node.op not in weights.HEAVY:  # such as einsum or a recurrent layer
        return count * max(
            (sizes.example(each.shape[-1]) for each in node.inputs if each.shape), default=1
        )
    source, weight, _ = weights.operands_of(node)
    if node.op is not Op.CONVOLUTION:
        return count * sizes.example(source.shape[-1]) if source.shape else count
    is_transposed = node.args.get("transposed") or "transpose" in node.operator.title
    return (elements(source) if is_transposed else count) * sizes.example(
        sizes.product(weight.shape[1:])
    )


def nanoseconds(
    operator: Operator, amount: float, speeds: Speeds, is_float32: bool = True
) -> float:
    """`amount` counts multiply-adds for a product, and otherwise elements."""
    name = operator.name if is_float32 or operator.op not in weights.PRODUCTS else "slow_product"
    return amount * speeds.by_operator.get(name, speeds.otherwise)


def delegate_nanoseconds(graph: InnerGraph, speeds: Speeds) -> float:
    total = 0.0
    for tensor in (each for each in graph.tensors.values() if each.operator):
        name, amount = tensor.operator, math.prod(tensor.shape)
        shapes = [graph.tensors[each].shape for each in tensor.operands]
        if name in ("linear", "bmm") and shapes:
            amount *= math.prod(shapes[0][-1:])
        elif name in ("convolution", "conv_transpose", "depthwise") and shapes[1:]:
            # A filter is [out, height, width, in], or [1, height, width, out] if it is depthwise.
            name, amount = (
                "convolution",
                amount * math.prod(shapes[1][1 : 3 if name == "depthwise" else 4]),
            )
        else:
            amount = max([amount, *map(math.prod, shapes)])
        total += amount * speeds.by_operator.get(name, speeds.otherwise)
    return total
