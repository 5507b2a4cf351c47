"""Vulkan, the delegate for the GPUs of Android phones."""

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
from edgelint_passes.targets.target import Evidence, Target


class Vulkan(Target):
    name = "vulkan"
    evidence = Evidence.LOWERED
    delegate = "VulkanBackend"
    partitioner = "executorch.backends.vulkan.partitioner.vulkan_partitioner.VulkanPartitioner"
    backend = f"{__name__}.backend.VulkanBackend"
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: KEPT,
        Pattern.INT64: NARROWED,
        **dict.fromkeys((Pattern.FLOAT_COPY, Pattern.INTEGER_COPY, Pattern.ALIAS), FREE),
        Pattern.IDLE_EXPAND: FREE,
        **dict.fromkeys((Pattern.IDLE_REPEAT, Pattern.PAD_BEFORE_MAXPOOL, Pattern.PERMUTE), KEPT),
        **dict.fromkeys((Pattern.FLOAT_ARITHMETIC, Pattern.REPEATED_OPERATOR), KEPT),
        Pattern.SCALAR_ARITHMETIC: SPLITS,
        Pattern.SOFTMAX_GUARD: warning("before ExecuTorch 1.5, lowering crashes on its -inf"),
        Pattern.REQUANTIZING: FREE,
        Pattern.FLOAT_IO: assumed(CONVERTED),
    }
