"""No delegate: every operator is a kernel on the CPU."""

from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, warning
from edgelint_passes.targets.target import Evidence, Target


class Portable(Target):
    name = "portable"
    evidence = Evidence.MEASURED
    backend = "edgelint_passes.lowering.backend.Backend"
    runs_on_the_host = True
    costs = {
        Pattern.IDLE_CAST: cost.FREE,
        Pattern.CAST_CHAIN: cost.KERNEL,
        Pattern.FLOAT_COPY: cost.COPIES,
        Pattern.INTEGER_COPY: cost.COPIES,
        Pattern.ALIAS: cost.COPIES,
        Pattern.IDLE_EXPAND: cost.COPIES,
        Pattern.IDLE_REPEAT: cost.COPIES,
        Pattern.PERMUTE: cost.COPIES,
        Pattern.FLOAT_ARITHMETIC: cost.KERNEL,
        Pattern.SCALAR_ARITHMETIC: cost.KERNEL,
        Pattern.REPEATED_OPERATOR: cost.KERNEL,
        Pattern.SOFTMAX_GUARD: cost.GUARDED,
        Pattern.PAD_BEFORE_MAXPOOL: warning("the pad is a kernel that copies the tensor"),
        Pattern.REQUANTIZING: warning("each pair is two kernels"),
        Pattern.FLOAT_IO: cost.CONVERTED,
    }
