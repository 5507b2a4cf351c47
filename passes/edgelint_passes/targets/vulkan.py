"""Vulkan, the delegate for the GPUs of Android phones."""

from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    GUARDED,
    KEPT,
    NARROWED,
    Pattern,
    assumed,
    note,
)
from edgelint_passes.targets.target import Evidence, Target


class Vulkan(Target):
    name = "vulkan"
    evidence = Evidence.READ
    delegate = "VulkanBackend"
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
        Pattern.CPU_FAILURE: note("the model fails, unless the backend takes the operator"),
    }
