"""Vulkan, the delegate for the GPUs of Android phones."""

from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, assumed, warning
from edgelint_passes.targets.target import Evidence, Target


class Vulkan(Target):
    name = "vulkan"
    evidence = Evidence.LOWERED
    delegate = "VulkanBackend"
    partitioner = "executorch.backends.vulkan.partitioner.vulkan_partitioner.VulkanPartitioner"
    backend = f"{__name__}.backend.VulkanBackend"
    costs = {
        Pattern.IDLE_CAST: cost.FREE,
        Pattern.CAST_CHAIN: cost.KEPT,
        Pattern.INT64: cost.NARROWED,
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), cost.FREE),
        Pattern.IDLE_EXPAND: cost.FREE,
        **dict.fromkeys((Pattern.IDLE_REPEAT, Pattern.PAD_BEFORE_MAXPOOL), cost.KEPT),
        Pattern.PERMUTE: cost.KEPT,
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.REPEATED_OPERATOR), cost.KEPT),
        Pattern.SCALAR_ARITHMETIC: cost.SPLITS,
        Pattern.SOFTMAX_GUARD: warning("before ExecuTorch 1.5, lowering crashes on its -inf"),
        Pattern.REQUANTIZING: cost.FREE,
        Pattern.FLOAT_IO: assumed(cost.CONVERTED),
    }
