"""What XNNPACK's partitioner takes, and the backend then fails on."""

import math
from collections.abc import Mapping

from edgelint_passes.analysis import pools, weights
from edgelint_passes.ir import FLOAT32, Node, Op, sizes
from edgelint_passes.lowering.conditions import Faults
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, crash
from edgelint_passes.lowering.releases import Release
from edgelint_passes.targets.xnnpack import supports
from edgelint_passes.targets.xnnpack.softmax import channels_last_origin

fault = Faults()
_GROUP, _CUT_BATCH = 32, 15
IN_GROUPS = "quantize with Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))"


def _later(outcome: Outcome, reason: str, advice: str) -> Failure:
    return Failure(outcome, Cause.BACKEND, reason, advice)


@fault(until=Release(1, 6))
def rank(node: Node) -> Failure | None:
    dims = supports.rank_of(node)
    if dims <= supports.MAX_RANK:
        return None
    reason = f"it has {dims} dimensions, and XNNPACK's runtime takes {supports.MAX_RANK}"
    return _later(Outcome.FAILS_TO_LOAD, reason, "merge dimensions")


@fault(Op.PERMUTE)
def permute_of_a_scalar(node: Node) -> Failure | None:
    reason = "XNNPACK has no permute of zero dimensions"
    return None if node.input.shape else _later(Outcome.FAILS_TO_LOAD, reason, "leave it out")


@fault(Op.UNSQUEEZE, until=Release(1, 6))
def unsqueeze_of_two_dynamic_sizes(node: Node) -> Failure | None:
    reason = "XNNPACK's reshape takes one dynamic size"
    advice = "unsqueeze another dimension, and permute"
    return crash(reason, advice) if supports.dynamic_sizes(node.output) > 1 else None


# Layers


@fault(Op.CONVOLUTION, until=Release(1, 6))
def dynamic_rows(node: Node) -> Failure | None:
    reason = "XNNPACK crashes on a 1-D convolution whose input has two dynamic sizes"
    advice = "export with a fixed batch size"
    return crash(reason, advice) if supports.has_two_dynamic_sizes(node) else None


@fault(Op.CONVOLUTION)
def channels_last_weight(node: Node) -> Failure | None:
    reason = "its weight is channels-last, and XNNPACK's layout pass crashes on that"
    advice = "leave the weights contiguous: XNNPACK chooses their layout by itself"
    is_odd = node.args["weight"].is_channels_last
    return crash(reason, advice)._replace(cause=Cause.LAYOUT) if is_odd else None


@fault(Op.CONVOLUTION)
def output_padding(node: Node) -> Failure | None:
    sides = zip(node.args["output_padding"], node.args["stride"] * 2, strict=False)
    reason = "XNNPACK's transposed convolution needs an output_padding below its stride"
    is_beyond = any(padding >= stride for padding, stride in sides)
    return _later(Outcome.FAILS_TO_RUN, reason, "pad the result instead") if is_beyond else None


@fault(Op.ADDMM)
def scaled_product(node: Node) -> Failure | None:
    reason = "XNNPACK ignores the alpha and beta of addmm"
    is_plain = node.args["alpha"] == node.args["beta"] == 1
    return None if is_plain else _later(Outcome.WRONG_RESULTS, reason, "multiply by them apart")


@fault(Op.PRELU)
def prelu_of_no_image(node: Node) -> Failure | None:
    advice = "write it as x.relu() - weight * (-x).relu()"
    failure = crash("XNNPACK's layout pass crashes on a prelu that has not four dimensions", advice)
    return None if len(node.input.shape) == 4 else failure


@fault(Op.BATCH_NORM, until=Release(1, 5), reads_neighbours=True)
def leading_digit(node: Node) -> Failure | None:
    """The passes name their new weights after the old ones, and FX takes no leading digit."""
    before = node.input.made_by(Op.CONVOLUTION, Op.LINEAR) if len(node.input.users) == 1 else None
    is_fused = before and weights.is_stored(before.args["weight"])
    given = ((before if before and is_fused else node).args[n] for n in ("weight", "bias"))
    named = next((value for value in given if value and value.state_name[:1].isdigit()), None)
    if named is None:
        return None
    reason = f"XNNPACK's batch norm passes crash on {named.state_name}, for its leading digit"
    return crash(reason, "make the nn.Sequential an attribute of a module, and export that")


# Quantized weights


@fault(Op.DEQUANTIZE)
def groups(node: Node) -> Failure | None:
    if "block_size" not in node.args or not node.input.is_stored:
        return None
    group, limits = node.args["block_size"][-1], (node.args["quant_min"], node.args["quant_max"])
    is_taken = group == node.input.shape[-1] or (limits == (-8, 7) and not group % _GROUP)
    reason = f"XNNPACK takes groups only of 4-bit weights, in multiples of {_GROUP}"
    return None if is_taken else crash(reason, IN_GROUPS)


@fault(Op.DEQUANTIZE)
def scales_that_were_never_set(node: Node) -> Failure | None:
    scales, axis = node.args.get("scales"), node.args.get("axis")
    if scales is None or axis is None or scales.type.numel == node.input.shape[axis]:
        return None
    reason = f"its observer never ran, so it has one scale for {node.input.shape[axis]} channels"
    advice = "call the prepared model once before convert_pt2e, also for dynamic quantization"
    return crash(reason, advice)


@fault(Op.LINEAR, until=Release(1, 6), reads_neighbours=True)
def only_the_weight_is_quantized(node: Node) -> Failure | None:
    dequant = node.args["weight"].made_by(Op.DEQUANTIZE)
    if dequant is None or supports.dequantize_behind(node.input):
        return None
    reason = "only its weight is quantized, and XNNPACK reads the integers without their scales"
    return _later(Outcome.WRONG_RESULTS, reason, IN_GROUPS)


@fault(Op.SLICE, until=Release(1, 5), reads_neighbours=True)
def slice_to_another_scale(node: Node) -> Failure | None:
    reason = "XNNPACK slices the integers, and the quantizer gave the result another scale"
    failure = _later(Outcome.FAILS_TO_LOAD, reason, "take the parts with chunk or split")
    return failure if supports.is_rescaling(node) else None


def refused_too_late(node: Node) -> Failure | None:
    """The partitioner refuses the layer after it has claimed its quantize and dequantize nodes."""
    refusal = supports.transposed_channel_scales(node)
    if refusal is None or not node.input.made_by(Op.DEQUANTIZE):
        return None
    reason = f"{refusal.reason}, and it drops the conversions around one that it leaves"
    failure = _later(Outcome.WRONG_RESULTS, reason, "quantize that layer with is_per_channel=False")
    return failure._replace(fixed_in=Release(1, 6))


# Pools


def _pool(node: Node) -> str:
    return "max-pool" if node.op is Op.MAX_POOL else "the average pool"


@fault(Op.MAX_POOL, Op.AVG_POOL2D, until=Release(1, 5))
def pool_with_default_window(node: Node) -> Failure | None:
    reason = f"{_pool(node)} does not spell out its kernel and stride for both dimensions"
    return None if pools.has_explicit_window(node) else crash(reason, "pass the stride")


@fault(Op.MAX_POOL, Op.AVG_POOL2D)
def pool_without_a_batch(node: Node) -> Failure | None:
    reason = f"{_pool(node)}'s input has no batch dimension"
    return None if len(node.input.shape) == 4 else crash(reason, "pool a batch of images")


@fault(Op.MAX)
def maximum(node: Node) -> Failure | None:
    if node.args.get("dim") in (2, 3) and node.args["keepdim"]:
        return None
    reason = "XNNPACK takes this max, and can compile only dim=2 or dim=3 with keepdim"
    return crash(reason, "call amax, which stays on the CPU")


@fault(Op.UPSAMPLE_BILINEAR2D)
def resize_by_a_fraction(node: Node) -> Failure | None:
    """torch samples by the factor that it was given, and XNNPACK by the ratio of the sizes."""
    factors = node.args["scale_factors"] or ()
    sides = zip(factors, node.input.shape[2:], node.output.shape[2:], strict=False)
    is_rounded = any(abs(factor * old - new) > 1e-3 for factor, old, new in sides)
    reason = "XNNPACK resizes by the ratio of the sizes, which is not this scale_factor"
    failure = _later(Outcome.WRONG_RESULTS, reason, "pass size, or recompute_scale_factor=True")
    return failure if is_rounded and not node.args["align_corners"] else None


@fault(Op.PAD, until=Release(1, 5))
def pad_of_infinity(node: Node) -> Failure | None:
    advice = "pad with a finite number, such as torch.finfo(x.dtype).min"
    is_infinite = node.args["value"] in (math.inf, -math.inf)
    return crash("XNNPACK cannot serialize a pad of infinity", advice) if is_infinite else None


@fault(Op.PAD, reads_neighbours=True)
def pad_between_integers_and_a_pool(node: Node) -> Failure | None:
    is_pooled = (user.op is Op.AVG_POOL2D for user in node.output.users)
    is_between = node.input.made_by(Op.DEQUANTIZE) and any(is_pooled)
    reason = "XNNPACK pads the integers, and the average pool after it expects floats"
    advice = "let the pool do the padding: F.avg_pool2d(x, ..., padding=...)"
    return _later(Outcome.FAILS_TO_LOAD, reason, advice) if is_between else None


# Failures that depend on neighbours. `calls` maps each delegated node to its call's index.


def slice_of_what_leaves_the_call(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    """The layout pass converts the tensor back for a reader on the CPU, and so for the slice."""
    source, call = node.input, calls[node]
    if not source.made_by(Op.DEQUANTIZE) or all(calls.get(user) == call for user in source.users):
        return None
    if calls.get(source.producer or node) != call or not channels_last_origin(source, calls):
        return None
    reason = "XNNPACK slices this quantized image in the wrong layout, as the CPU reads it too"
    advice = "take the parts with chunk or split"
    return _later(Outcome.FAILS_TO_RUN, reason, advice)


def dynamic_convolution_of_a_mix(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    """The layout pass does not convert a stored operand of the arithmetic ahead of the layer."""
    steps = (step for step in _turned_for(node, calls) if "pointwise" in step.operator.flags)
    others = (value for step in steps for value in step.inputs[1:])
    is_mixed = any(len(v.shape) == 4 and v.is_stored and v.type.numel != 1 for v in others)
    return _MIXED._replace(fixed_in=Release(1, 5)) if is_mixed else None


def dynamic_convolution_of_a_gate(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    """Only 1.5 converts the other operand of `x * f(x)` too, though it has followed `x` already."""
    path = _turned_for(node, calls)
    first = path[-1] if path and path[-1].op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV) else None
    other = first.inputs[-1].producer if first else None
    is_mixed = first and other and calls.get(other) == calls[node] and first.input in other.inputs
    return _MIXED._replace(fixed_in=Release(1, 6)) if is_mixed else None


def _turned_for(convolution: Node, calls: Mapping[Node, int]) -> list[Node]:
    """The nodes that the layout pass follows back by first inputs. It converts only at the end."""
    dequant = convolution.input.made_by(Op.DEQUANTIZE)
    path = [dequant] if dequant and supports.is_dynamic(dequant) else []
    for step in path:
        before = step.inputs[0].producer if step.inputs else None
        path += [before] if before and calls.get(before) == calls[convolution] else []
    return path


_MIXED = _later(
    Outcome.FAILS_TO_RUN,
    "XNNPACK mixes layouts in the arithmetic ahead of a dynamically quantized convolution",
    "quantize the convolutions statically, or only the Linear layers dynamically",
)


def cut_batch(node: Node) -> Failure | None:
    """The backend's passes ask torch which convolution to use, and that guards on a batch of 16."""
    batch, steps = node.input.shape[0], (*node.args["stride"], *node.args["dilation"])
    is_asked = node.input.dtype is FLOAT32 and set(steps) == {1}
    if not (is_asked and sizes.example(batch) <= _CUT_BATCH < sizes.bounds(batch)[1]):
        return None
    reason = f"lowering a convolution for XNNPACK cuts its dynamic batch to {_CUT_BATCH}"
    advice = f"export with a sample batch of {_CUT_BATCH + 1} or more"
    return Failure(Outcome.FAILS_TO_RUN, Cause.DYNAMIC_SIZE, reason, advice)


@fault(Op.CONVOLUTION)
def batch_of_fifteen(node: Node) -> Failure | None:
    """From a smaller sample the batch can still grow, and `unsupported-dynamic-size` only warns."""
    return cut_batch(node) if sizes.example(node.input.shape[0]) == _CUT_BATCH else None
