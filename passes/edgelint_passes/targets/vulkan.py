"""Vulkan, the delegate for the GPUs of Android phones."""

import math

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.costs import (
    CONVERTED,
    FREE,
    KEPT,
    NARROWED,
    SPLITS,
    Pattern,
    assumed,
    warning,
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
    partitioner = "executorch.backends.vulkan.partitioner.vulkan_partitioner.VulkanPartitioner"
    table = Table("vulkan")
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: KEPT,
        Pattern.INT64: NARROWED,
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), FREE),
        Pattern.IDLE_EXPAND: FREE,
        **dict.fromkeys((Pattern.IDLE_REPEAT, Pattern.PAD_BEFORE_MAXPOOL, Pattern.PERMUTE), KEPT),
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.REPEATED_OPERATOR), KEPT),
        Pattern.SCALAR_ARITHMETIC: SPLITS,
        Pattern.SOFTMAX_GUARD: warning("lowering crashes on its comparison with -inf"),
        Pattern.REQUANTIZING: FREE,
        Pattern.FLOAT_IO: assumed(CONVERTED),
    }

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        # A number in the place of a tensor becomes a stored one, which may be infinite.
        # The order of a norm is gone once the norm is decomposed.
        names = (name for name in node.args if node.operator.kinds.get(name) != "tensor")
        numbers = (node.args[name] for name in names if name not in ("p", "ord"))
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
