"""What XNNPACK's partitioner takes, and the backend then fails on."""

import math
from collections.abc import Callable

from edgelint_passes.analysis import pooling, weights
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome, Release
from edgelint_passes.targets.xnnpack.refusals import (
    has_two_dynamic_sizes,
    is_dequantized,
    of_a_product,
)

_GROUP = 32


def _crash(reason: str, advice: str, mended_in: Release | None = None) -> Failure:
    return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice, mended_in)


def _in_a_product(node: Node) -> Failure | None:
    source, weight, _ = weights.operands_of(node)
    if has_two_dynamic_sizes(node):
        reason = "XNNPACK crashes on a 1-D convolution whose input has two dynamic sizes"
        return _crash(reason, "export with a fixed batch size", (1, 6))
    if node.op is Op.CONVOLUTION and len(weight.shape) == 4 and not weight.type.is_contiguous:
        reason = "its weight is channels-last, and XNNPACK's layout pass crashes on that"
        advice = "leave the weights contiguous: XNNPACK chooses their layout by itself"
        failure = _crash(reason, advice)._replace(cause=Cause.LAYOUT)
        return failure if weight.type.is_channels_last else None
    dequantize = weight.made_by(Op.DEQUANTIZE)
    if dequantize is None or "affine" not in dequantize.operator.title:
        return None
    advice = "quantize with Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))"
    if not is_dequantized(source):
        reason = "only its weight is quantized, and XNNPACK reads the codes without their scales"
        return Failure(Outcome.WRONG_RESULTS, Cause.BACKEND, reason, advice)
    group, limits = (
        dequantize.args["block_size"][-1],
        (dequantize.args["quant_min"], dequantize.args["quant_max"]),
    )
    if group != weight.shape[-1] and (limits != (-8, 7) or group % _GROUP):
        return _crash(
            f"XNNPACK takes groups only of 4-bit weights, in multiples of {_GROUP}", advice
        )
    return None


def _in_a_batch_norm(node: Node) -> Failure | None:
    """The passes name their new weights after the old ones, and FX takes no leading digit."""
    before = node.input.made_by(Op.CONVOLUTION, Op.LINEAR) if len(node.input.users) == 1 else None
    named = before.args["weight"] if before and not of_a_product(before) else node.args["weight"]
    if named is None or not named.state_name[:1].isdigit():
        return None
    reason = f"XNNPACK's batch norm passes crash on {named.state_name}, for its leading digit"
    return _crash(
        reason, "make the nn.Sequential an attribute of a module, and export that", (1, 5)
    )


def _in_a_max_pool(node: Node) -> Failure | None:
    if node.operator.title != "max_pool2d":  # its decomposition is never delegated
        return None
    if not pooling.is_spelled_out(node):
        reason = "max-pool does not spell out its kernel and stride for both dimensions"
        return _crash(reason, "pass the stride", (1, 5))
    if len(node.input.shape) != 4:
        return _crash("max-pool's input has no batch dimension", "pool a batch of images")
    return None


def _in_a_pad(node: Node) -> Failure | None:
    if node.input.made_by(Op.DEQUANTIZE) and any(n.op is Op.AVG_POOL2D for n in node.output.users):
        reason = "XNNPACK pads the integers, and the average pool after it expects floats"
        advice = "let the pool do the padding: F.avg_pool2d(x, ..., padding=...)"
        return Failure(Outcome.FAILS_TO_LOAD, Cause.BACKEND, reason, advice)
    if node.args["value"] not in (math.inf, -math.inf):
        return None
    advice = "pad with a finite number, such as torch.finfo(x.dtype).min"
    return _crash("XNNPACK cannot serialize a pad of infinity", advice, (1, 5))


def _in_a_max(node: Node) -> Failure | None:
    if node.args.get("dim") in (2, 3) and node.args["keepdim"]:
        return None
    reason = "XNNPACK takes this max, and can compile only dim=2 or dim=3 with keepdim"
    return _crash(reason, "call amax, which stays on the CPU")


FAULTS: dict[Op, Callable[[Node], Failure | None]] = {
    **dict.fromkeys(weights.HEAVY - {Op.BMM}, _in_a_product),
    Op.BATCH_NORM: _in_a_batch_norm,
    Op.MAX: _in_a_max,
    Op.MAX_POOL: _in_a_max_pool,
    Op.PAD: _in_a_pad,
}
