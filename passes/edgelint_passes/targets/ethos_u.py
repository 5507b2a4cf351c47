"""Arm's Ethos-U, an NPU for microcontrollers that computes only in integers."""

from collections.abc import Sequence

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.editing.edits import Edit, Insert, SetArgument
from edgelint_passes.ir import BOOL, FLOAT32, Op, Value
from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, assumed, note, warning
from edgelint_passes.targets.target import (
    ARM_PRECISION_ADVICE,
    Blocker,
    Evidence,
    Quantizer,
    Target,
)


class EthosU(Target):
    """Lowers as the Ethos-U85 does."""

    name = "ethos-u"
    evidence = Evidence.LOWERED
    delegate, other_delegates = "EthosUBackend", ("ArmBackend",)
    backend = "edgelint_passes.targets.tosa.EthosU85Backend"
    is_integer_only = True
    extra = "ethos-u"
    quantizer = Quantizer("EthosUQuantizer", ARM_MARK, precision_advice=ARM_PRECISION_ADVICE)
    costs = {
        Pattern.IDLE_CAST: note("lowering removes it, but its quantizer adds a rescale"),
        Pattern.CAST_CHAIN: cost.KEPT,
        Pattern.INT64: warning(
            "it and its readers run on the CPU, unless the quantizer narrows them"
        ),
        Pattern.FLOAT_COPY: cost.FREE,
        Pattern.INTEGER_COPY: cost.FREE,
        Pattern.ALIAS: cost.FREE,
        Pattern.IDLE_EXPAND: cost.FREE,
        Pattern.IDLE_REPEAT: cost.KEPT,
        Pattern.PERMUTE: cost.ABSORBED,
        Pattern.FLOAT_ARITHMETIC: cost.ABSORBED,
        Pattern.SCALAR_ARITHMETIC: cost.KEPT,
        Pattern.REPEATED_OPERATOR: cost.ABSORBED,
        Pattern.SOFTMAX_GUARD: assumed(cost.GUARDED),
        Pattern.PAD_BEFORE_MAXPOOL: cost.KEPT,
        Pattern.REFUSED_MAXPOOL: warning("it runs on the CPU, as a float kernel"),
        Pattern.REQUANTIZING: cost.ABSORBED,
        Pattern.VIEWS_AROUND_MATMUL: cost.NOT_INTEGER,
        Pattern.FLOAT_IO: warning("each conversion is a float kernel on the microcontroller"),
        Pattern.FLOAT_OPERATOR: warning(
            "it cuts the delegate in two, and needs a float kernel on the CPU"
        ),
    }

    def blocker_of(
        self, pattern: Pattern | None, edits: Sequence[Edit], graph: AnalysedGraph
    ) -> Blocker | None:
        if any(map(_casts_bool_to_float, edits)):
            return Blocker("Ethos-U has no cast from bool to float32, and goes through an integer")
        return None


class EthosU85(EthosU):
    name = "ethos-u85"


class EthosU55(EthosU):
    """It has fewer operators and dtypes, and tighter limits."""

    name = "ethos-u55"
    backend = "edgelint_passes.targets.tosa.EthosU55Backend"


def _casts_bool_to_float(edit: Edit) -> bool:
    match edit:
        case Insert(node, _) if node.op is Op.CAST:
            return (node.input.dtype, node.output.dtype) == (BOOL, FLOAT32)
        case SetArgument(node, _, Value() as source) if node.op is Op.CAST:
            return (source.dtype, node.output.dtype) == (BOOL, FLOAT32)
    return False
