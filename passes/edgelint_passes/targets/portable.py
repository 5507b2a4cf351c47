"""No delegate: every operator is a kernel on the CPU."""

from edgelint_passes.ir.operators import Operator
from edgelint_passes.targets.costs import (
    CONVERTED,
    COPIES,
    FREE,
    GUARDED,
    KERNEL,
    Pattern,
    error,
    warning,
)
from edgelint_passes.targets.target import Evidence, Target


class Portable(Target):
    name = "portable"
    evidence = Evidence.MEASURED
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
        Pattern.MISSING_KERNEL: error("the method fails to load on the device", "1.4"),
    }

    def takes(self, operator: Operator) -> bool:
        return False
