"""A rough cost model: elements and multiply-adds, at speeds that were measured."""

import json
import math
import os
from functools import cache
from typing import NamedTuple

from edgelint_passes.analysis import weights
from edgelint_passes.ir import sizes
from edgelint_passes.ir.dtypes import FLOAT32
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import InnerGraph
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.lowering.listing import FOLDER

_LOOKUPS = MOVES | {Op.EMBEDDING, Op.INDEX, Op.INDEX_SELECT, Op.GATHER}
_FREE = (Op.VIEW, Op.ELIDED_VIEW, Op.POINTING_VIEW, Op.JUMP, Op.LABEL, Op.MOVE, Op.DELEGATE)


class Speeds(NamedTuple):
    """Nanoseconds on one core. scripts/measure_speeds.py writes them."""

    call: float
    by_operator: dict[str, float]  # for each element, or each multiply-add of a product
    otherwise: float


@cache
def speeds_of(target: str) -> Speeds:
    with open(os.path.join(FOLDER, f"{target}-speeds.json"), encoding="utf-8") as file:
        return Speeds(**json.load(file))


def elements(value: Value) -> int:
    return max(sizes.example(value.type.numel), 0)


def multiply_adds(node: Node) -> int:
    count, (source, weight, _) = elements(node.output), weights.operands_of(node)
    if node.op is not Op.CONVOLUTION:
        return count * sizes.example(source.shape[-1]) if source.shape else count
    is_transposed = node.args.get("transposed") or "transpose" in node.operator.title
    return (elements(source) if is_transposed else count) * sizes.example(
        sizes.product(weight.shape[1:])
    )


def on_the_cpu(node: Node) -> float:
    if node.op in _FREE or not node.outputs:
        return 0
    speeds, is_fast = speeds_of("portable"), node.output.dtype is FLOAT32
    return speeds.call + nanoseconds(node.operator, _amount(node), speeds, is_fast)


def in_a_delegate(node: Node, speeds: Speeds) -> float:
    is_done_ahead = node.op in (Op.DEQUANTIZE, Op.PERMUTE) and node.input.is_stored
    return 0 if is_done_ahead else nanoseconds(node.operator, _amount(node), speeds)


def _amount(node: Node) -> int:
    if node.op in weights.HEAVY:
        return multiply_adds(node)
    touched = node.outputs if node.op in _LOOKUPS else (*node.inputs, *node.outputs)
    return (
        sum(map(elements, touched))
        if node.op in _LOOKUPS
        else max(map(elements, touched), default=0)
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
