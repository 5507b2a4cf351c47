"""No delegate: every operator is a kernel on the CPU."""

from edgelint_passes.targets.costs import (
    CONVERTED,
    COPIES,
    FREE,
    GUARDED,
    KERNEL,
    Pattern,
    warning,
)
from edgelint_passes.targets.target import Evidence, Target


class Portable(Target):
    name = "portable"
    evidence = Evidence.MEASURED
    backend = "edgelint_passes.lowering.backend.Backend"
    runs_on_the_host = True
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: KERNEL,
        Pattern.FLOAT_COPY: COPIES,
        Pattern.INTEGER_COPY: COPIES,
        Pattern.ALIAS: COPIES,
        Pattern.IDLE_EXPAND: COPIES,
        Pattern.IDLE_REPEAT: COPIES,
        Pattern.PERMUTE: COPIES,
        Pattern.FLOAT_ARITHMETIC: KERNEL,
        Pattern.SCALAR_ARITHMETIC: KERNEL,
        Pattern.REPEATED_OPERATOR: KERNEL,
        Pattern.SOFTMAX_GUARD: GUARDED,
        Pattern.PAD_BEFORE_MAXPOOL: warning("the pad is a kernel that copies the tensor"),
        Pattern.REQUANTIZING: warning("each pair is two kernels"),
        Pattern.FLOAT_IO: CONVERTED,
    }
