"""What goes wrong with dynamic sizes."""

from edgelint_passes.forecast.plans import Plan
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome
from edgelint_passes.targets.target import Target

_NOT_IN_THE_RUNTIME = frozenset(("_operator.pow", "torch.sym_sqrt", "torch._sym_sqrt"))
_SPLITS = (Op.SPLIT, Op.SPLIT_WITH_SIZES, Op.CHUNK)


def size_failure(node: Node, plan: Plan, target: Target) -> Failure | None:
    if node.operator.spelling in _NOT_IN_THE_RUNTIME and not target.lowered_by[0].computes_sizes:
        reason = f"it computes a dynamic size with {node.operator.title}, which the runtime lacks"
        advice = "multiply the size by itself, or compute with torch.full((), size) as a tensor"
        return Failure(Outcome.FAILS_TO_LOWER, Cause.DYNAMIC_SIZE, reason, advice)
    failure = plan.precedent.entry.twists.get("dynamic") if plan.precedent else None
    if failure is None or not node.inputs or not node.inputs[0].shape:
        return None
    rows = node.inputs[0].shape[0]
    if sizes.largest(rows) <= sizes.example(rows):
        return None
    return failure._replace(advice="take the parts by slicing" if node.op in _SPLITS else None)
