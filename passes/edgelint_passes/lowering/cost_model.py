"""A rough cost model: elements and multiply-adds, at speeds that were measured."""

import json
import math
import os
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from edgelint_passes.analysis import weights
from edgelint_passes.ir import FLOAT32, MOVES, Node, Op, Value, sizes
from edgelint_passes.ir.graph import FUSED
from edgelint_passes.lowering.release_table import FOLDER

Chosen = Mapping[str, int] | None  # values of dynamic sizes by name; None uses the sample's
_FUSED_ATTENTION = ("custom_sdpa", "custom_quantized_sdpa", "sdpa_with_kv_cache")
_LOOKUPS = MOVES | {Op.EMBEDDING, Op.INDEX, Op.INDEX_SELECT, Op.GATHER}
_OF_A_TAP_IN_THE_PADDING = 0.3  # the kernel only checks its bounds
_FREE = (Op.VIEW, Op.ELIDED_VIEW, Op.POINTING_VIEW, Op.JUMP, Op.LABEL, Op.MOVE, Op.DELEGATE)


class Speeds(NamedTuple):
    """Nanoseconds on one core. scripts/measure_speeds.py writes them."""

    call: float
    by_operator: dict[str, float]  # for each element, or each multiply-add of a product
    otherwise: float

    def of(self, name: str) -> float:
        return self.by_operator.get(name, self.otherwise)


@cache
def speeds_of(target: str) -> Speeds:
    with open(os.path.join(FOLDER, f"{target}-speeds.json"), encoding="utf-8") as file:
        return Speeds(**json.load(file))


def elements(value: Value, at: Chosen = None) -> int:
    return max(sizes.example(value.type.numel, at), 0)


def multiply_adds(node: Node, at: Chosen = None) -> int:
    count, (source, weight, _) = elements(node.output, at), weights.operands_of(node)
    if node.op is not Op.CONVOLUTION:
        return count * sizes.example(source.shape[-1], at) if source.shape else count
    is_transposed = node.args.get("transposed") or "transpose" in node.operator.title
    window = sizes.example(sizes.product(weight.shape[1:]), at)
    return (elements(source, at) if is_transposed else count) * window


def on_the_cpu(node: Node, at: Chosen = None) -> float:
    if node.op in _FREE or not node.outputs:
        return 0
    speeds = speeds_of("portable")
    inside = _share_inside_the_input(node, at) if node.op is Op.CONVOLUTION else 1
    work = _nanoseconds(node, _name_on_the_cpu(node), speeds, at)
    return speeds.call + work * (inside + (1 - inside) * _OF_A_TAP_IN_THE_PADDING)


def _share_inside_the_input(convolution: Node, at: Chosen) -> float:
    """Of a filter that is larger than its input, the rest lies in the padding."""
    source, weight, _ = weights.operands_of(convolution)
    pairs = zip(source.shape[:1:-1], weight.shape[:1:-1], strict=False)
    shares = (sizes.example(side, at) / max(sizes.example(taps, at), 1) for side, taps in pairs)
    return 1 if convolution.args.get("transposed") else math.prod(min(n, 1) for n in shares)


def in_a_delegate(node: Node, speeds: Speeds, at: Chosen = None) -> float:
    is_done_ahead = node.op in (Op.DEQUANTIZE, Op.PERMUTE) and node.input.is_stored
    if is_done_ahead or node.raw is FUSED or not node.outputs:
        return 0
    changes_layout = node.op is Op.CLONE and not node.input.type.has_same_strides(node.output.type)
    return _nanoseconds(node, "permute" if changes_layout else node.operator.name, speeds, at)


def _name_on_the_cpu(node: Node) -> str:
    name = node.operator.name
    if node.op in weights.PRODUCTS and node.output.dtype is not FLOAT32:
        return "slow_product"
    if name in ("mean", "sum") and node.args.get("dim") not in ([-1], [len(node.input.shape) - 1]):
        return "strided_mean"
    if node.op is Op.INDEX and node.args["indices"][:1] == [None]:
        return "index_of_several_dims" if node.inputs[2:] else "index_of_an_inner_dim"
    if node.op is Op.BATCH_NORM and node.args.get("training"):
        return "instance_norm"
    return "fused_attention" if name in _FUSED_ATTENTION else name


def _nanoseconds(node: Node, name: str, speeds: Speeds, at: Chosen) -> float:
    work = _amount(node, at) * speeds.of(name)
    if node.op not in weights.PRODUCTS:
        return work
    weight = weights.operands_of(node)[1]
    stored = dequantize.input if (dequantize := weight.made_by(Op.DEQUANTIZE)) else weight
    # A product of few rows, as in decoding, waits for its weight to come from memory.
    weight_bytes = elements(stored, at) * max(stored.dtype.bits // 8, 1)
    return max(work, weight_bytes * speeds.of("weight_byte"))


def _amount(node: Node, at: Chosen) -> int:
    """Multiply-adds for a product, and otherwise elements."""
    if node.op in weights.HEAVY:
        return multiply_adds(node, at)
    if node.operator.name in _FUSED_ATTENTION:
        keys = sizes.example(node.args.get("key_cache", node.args["key"]).shape[1], at)
        # Two products. A causal one stops at its position, here taken as a quarter of the context.
        return elements(node.output, at) * (keys // 2 if node.args["is_causal"] else 2 * keys)
    if node.operator.name.startswith("update_cache"):
        return elements(node.input, at)
    if node.op in _LOOKUPS or node.operator.name.startswith("embedding_"):
        return sum(elements(value, at) for value in node.outputs)
    return max((elements(value, at) for value in (*node.inputs, *node.outputs)), default=0)
