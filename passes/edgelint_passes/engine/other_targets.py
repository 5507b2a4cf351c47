"""Why a fix that suits one target of a run would harm another."""

from edgelint_passes.editing.edits import Precompute
from edgelint_passes.editing.fix import Fix, Grade
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match
from edgelint_passes.targets.costs import Pattern
from edgelint_passes.targets.target import Target


def blocker_for_another_target(match: Match, fix: Fix, other: Target, graph: Context) -> str | None:
    basis, leaves = match.variant.basis, match.variant.fix_leaves
    pattern = basis if isinstance(basis, Pattern) else None
    if blocker := other.blocker_of(pattern, fix.edits, graph):
        return f"on {other.name} {blocker.reason}"
    if pattern and other.cost(pattern) is None:
        return f"{other.name} wants it as it is"
    if leaves and other.cost(leaves):
        return f"it would leave {leaves.value}, which {other.name} does not want"
    if fix.grade is not Grade.ROUNDING or all(isinstance(edit, Precompute) for edit in fix.edits):
        return None
    gain = graph.on(other).forecast.gain_of(fix.edits) if other.has_a_forecast else 0
    if gain < 0:
        return f"it would slow {other.name}"
    is_needed = match.variant.outcome is not None
    is_of_use = is_needed or gain > 0 or other.speeds is not None
    return None if is_of_use else f"{other.name} may do better with the operators as they are"
