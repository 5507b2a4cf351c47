"""What Arm's backends share, since all of them go through TOSA."""

from edgelint_passes.analysis import padding, quantization
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir import operators
from edgelint_passes.ir.dtypes import BFLOAT16, FLOAT64, UINT8
from edgelint_passes.ir.graph import Node, Role, Value
from edgelint_passes.ir.op import RESHAPES, Op
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome, Release
from edgelint_passes.targets.table import Step
from edgelint_passes.targets.target import Refusal, Target

_MAX_RANK = 6
_IDLE = RESHAPES | {Op.ALIAS, Op.CLONE, Op.DETACH, Op.EXPAND, Op.PERMUTE}


class Tosa(Target):
    checks_the_dialect = False

    def takes_step(self, step: Step, node: Node, release: Release) -> bool:
        """It drops a partition that computes nothing, as these were when probed alone."""
        is_idle = operators.lookup(step.spelling).op in _IDLE and step.dtypes == "f32>f32"
        return step.is_delegated or is_idle

    def refusal(self, node: Node, graph: Analysed, release: Release) -> Refusal | None:
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE):
            return None
        for value in (each for each in (*node.inputs, *node.outputs) if each.is_tensor):
            if not value.type.is_static:
                return Refusal("it has a dynamic size", "export with static sizes")
            if len(value.shape) > _MAX_RANK:
                return Refusal(f"it has more than {_MAX_RANK} dimensions", "merge some of them")
            if value.dtype in (BFLOAT16, FLOAT64, UINT8):
                return Refusal(f"it is in {value.dtype}", "export the model in float32")
        return None

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        refused = _refused_arguments(node)
        return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, *refused) if refused else None


def _refused_arguments(node: Node) -> tuple[str, str] | None:
    if node.op is Op.CONVOLUTION and _unquantized(node.args["weight"]).role is Role.USER:
        return "Arm's backends need a convolution's weight to be stored", "make it a parameter"
    if padding.is_negative_pad(node):
        return "TOSA has no negative pad", "crop by slicing"
    if node.op is Op.RELU and not node.output.dtype.is_float:
        return f"TOSA has no relu of {node.output.dtype}", "compute it in float32"
    if quantization.reads_from_torchao(node):
        return "Arm's backends cannot read torchao's weights", "use the backend's own quantizer"
    return None


def _unquantized(value: Value) -> Value:
    while conversion := value.made_by(Op.QUANTIZE, Op.DEQUANTIZE):
        value = conversion.input
    return value
