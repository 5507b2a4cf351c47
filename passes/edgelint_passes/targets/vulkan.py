"""Vulkan, the delegate for the GPUs of Android phones."""

import math

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    GUARDED,
    KEPT,
    NARROWED,
    Pattern,
    assumed,
)
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome
from edgelint_passes.targets.table import Table
from edgelint_passes.targets.target import Evidence, Target

_NO_INFINITY = "Vulkan cannot serialize an infinite number"
WITHOUT_INTEGER_SHADERS = {Op.INDEX: "index_tensor_buffer"}


class Vulkan(Target):
    name = "vulkan"
    evidence = Evidence.LOWERED
    delegate = "VulkanBackend"
    table = Table("vulkan")
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: KEPT,
        Pattern.INT64: NARROWED,
        Pattern.FLOAT_COPY: FREE,
        Pattern.INTEGER_COPY: FREE,
        Pattern.ALIAS: FREE,
        Pattern.IDLE_EXPAND: FREE,
        Pattern.IDLE_REPEAT: KEPT,
        Pattern.PAD_BEFORE_MAXPOOL: assumed(KEPT),
        Pattern.PERMUTE: assumed(ABSORBED),
        Pattern.FLOAT_ARITHMETIC: assumed(ABSORBED),
        Pattern.SCALAR_ARITHMETIC: assumed(ABSORBED),
        Pattern.REPEATED_OPERATOR: assumed(ABSORBED),
        Pattern.SOFTMAX_GUARD: assumed(GUARDED),
        Pattern.REQUANTIZING: assumed(ABSORBED),
        Pattern.FLOAT_IO: assumed(CONVERTED),
    }

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        # A number in the place of a tensor becomes a stored one, which may be infinite.
        numbers = (
            each for name, each in node.args.items() if node.operator.kinds.get(name) != "tensor"
        )
        if any(type(each) is float and not math.isfinite(each) for each in numbers):
            advice = "use a finite number, such as torch.finfo(x.dtype).min"
            return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, _NO_INFINITY, advice)
        if node.op is Op.SCALED_DOT_PRODUCT_ATTENTION:
            reason = f"attention decomposes into a comparison with -inf, and {_NO_INFINITY}"
            advice = "write the attention as matmul, softmax and matmul"
            return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice)
        if node.op in WITHOUT_INTEGER_SHADERS and node.output.dtype.is_integer:
            reason = f"Vulkan takes {node.operator.title} of integers, and has no shader for it"
            return Failure(Outcome.FAILS_TO_LOAD, Cause.BACKEND, reason, "compute it in floats")
        return None
