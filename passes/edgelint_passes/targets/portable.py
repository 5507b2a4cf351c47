"""No delegate: every operator is a kernel on the CPU."""

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir.dtypes import INT64
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.targets.costs import (
    CONVERTED,
    COPIES,
    FREE,
    GUARDED,
    KERNEL,
    Pattern,
    warning,
)
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome, Release
from edgelint_passes.targets.table import Table
from edgelint_passes.targets.target import Evidence, Target

_MAX_RANK = 16


class Portable(Target):
    name = "portable"
    evidence = Evidence.MEASURED
    table: Table = Table("portable")
    runs_on_the_host = states_every_condition = True
    has_attention = False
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

    def takes(self, operator: Operator) -> bool:
        return False

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        """Also for what another target leaves on the CPU."""
        rank = len(node.outputs[0].shape) if node.outputs else 0
        if rank > _MAX_RANK:
            reason = f"it has {rank} dimensions, and the runtime takes {_MAX_RANK}"
            return Failure(Outcome.FAILS_TO_LOAD, Cause.ARGUMENTS, reason, "merge dimensions")
        refused = _refused_arguments(node) if node.op in _HAVE_CONDITIONS else None
        return Failure(Outcome.FAILS_TO_RUN, Cause.ARGUMENTS, *refused) if refused else None


_HAVE_CONDITIONS = frozenset((Op.PAD, Op.CONVOLUTION, Op.GATHER, Op.SCATTER, Op.BATCH_NORM))


def _refused_arguments(node: Node) -> tuple[str, str, Release | None] | None:
    """The reason, what to write instead, and the release that mended it."""
    args = node.args
    if node.op is Op.PAD and args.get("mode", "constant") == "constant":
        if any(isinstance(amount, int) and amount < 0 for amount in args["pad"]):
            return (
                "the kernel of pad takes no negative amount",
                "crop by slicing, and then pad",
                (1, 6),
            )
    elif node.op is Op.CONVOLUTION and len(args["weight"].shape) == 5:
        advice = "write it as a sum of Conv2d, one for each depth of the kernel"
        return "the kernel of convolution has no three-dimensional form", advice, (1, 6)
    elif node.op in (Op.GATHER, Op.SCATTER) and args["index"].dtype is not INT64:
        return f"the kernel of {node.op.value} takes only int64 indices", "pass index.long()", None
    elif node.op is Op.BATCH_NORM and (dtypes := {v.dtype for v in node.inputs}) - {
        node.input.dtype
    }:
        mixed = " and ".join(sorted(dtype.name for dtype in dtypes))
        advice = "give the layer its input's dtype, as with model.half()"
        return f"the kernel of batch norm takes one dtype, and is given {mixed}", advice, None
    return None
