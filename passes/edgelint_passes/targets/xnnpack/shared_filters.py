"""Two 1-D convolutions with one stored weight, in one delegate call.

XNNPACK makes each a 2-D convolution and reshapes its weight in place, and the second one crashes.
"""

from collections.abc import Mapping, Sequence

from edgelint_passes.analysis.weights import is_stored, one_dimensional_convolutions_by
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.edits import Edit, Redirect
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome


def failure(node: Node, calls: Mapping[Node, int]) -> Failure | None:
    weight = node.args["weight"]
    if node not in calls or len(weight.shape) != 3 or not is_stored(weight):
        return None
    sharing = one_dimensional_convolutions_by(weight)
    if not any(calls.get(n) == calls[node] and n.position < node.position for n in sharing):
        return None
    reason = f"XNNPACK crashes on a second 1-D convolution with the weight {weight.state_name}"
    advice = "give each call a layer of its own, with copy.deepcopy, or use Conv2d"
    return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice)


def come_to_share(edits: Sequence[Edit]) -> bool:
    for old, new in (edit for edit in edits if type(edit) is Redirect):
        dequantize = new.made_by(Op.DEQUANTIZE)
        weight = dequantize.input if dequantize else new
        moved = one_dimensional_convolutions_by(old) if is_stored(weight) else []
        if moved and len({*moved, *one_dimensional_convolutions_by(weight)}) > 1:
            return True
    return False
