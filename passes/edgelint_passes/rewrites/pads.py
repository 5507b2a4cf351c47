"""Pads that a kernel or a backend refuses."""

from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Node, Op, inference
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.rewrites.rewrite import Result, rewrite
from edgelint_passes.targets import tosa
from edgelint_passes.targets.coreml import backend as coreml
from edgelint_passes.targets.xnnpack import faults as xnnpack


@rewrite(
    Op.PAD, Grade.SAFE, avoids=(kernel_faults.negative_pad, tosa.negative_pad, coreml.negative_pad)
)
def crop_then_pad(node: Node, build: Builder) -> Result:
    x, amounts, fill = node.input, node.args["pad"], node.args["value"]
    require(node.args.get("mode", "constant") == "constant" and not node.inputs[1:])
    for dim, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        if min(before, after) < 0:
            length = x.shape[-dim] + min(before, 0) + min(after, 0)
            x = build.slice(x, -dim, max(-before, 0), length)
    return build.pad(x, [max(amount, 0) for amount in amounts], 0 if fill is None else fill)


@rewrite(Op.PAD, Grade.SAFE, avoids=xnnpack.pad_of_infinity)
def pad_by_concatenating(node: Node, build: Builder) -> Result:
    x, amounts = node.input, node.args["pad"]
    require(not node.inputs[1:] and min(amounts) >= 0 < max(amounts))
    for dim, sides in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        shapes = (inference.with_size(x.shape, -dim, n) if n else None for n in sides)
        before, after = (n and build.full(n, node.args["value"], x.dtype) for n in shapes)
        x = build.cat([piece for piece in (before, x, after) if piece], -dim) if any(sides) else x
    return x


@rewrite(Op.PAD, Grade.SAFE, avoids=xnnpack.pad_between_integers_and_a_pool)
def pad_of_floats(node: Node, build: Builder) -> Result:
    """XNNPACK's quantizer leaves `maximum` alone, so the pad after it stays in floats."""
    return {"self": build.maximum(node.input, node.input)}
