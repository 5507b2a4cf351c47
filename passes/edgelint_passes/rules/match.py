"""What a rule has found at some nodes. The linter groups matches into findings, by source line."""

from collections.abc import Sequence
from typing import NamedTuple

from edgelint_passes.editing.fix import Fix, Grade
from edgelint_passes.ir import Node
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.targets.costs import Cost, Pattern
from edgelint_passes.targets.target import Target


class Variant(NamedTuple):
    """One case of a rule, and what its severity rests on."""

    basis: Cost | Pattern  # a cost on every target, or a pattern whose cost the target knows
    when: str = ""  # for the manual, where a rule has several variants
    only_where_stated: bool = False  # it is no finding on a target that says nothing of it
    outcome: Outcome | None = None  # what becomes of a model that has it
    fix_leaves: Pattern | None = None  # a pattern that the fix creates, which a target may dislike

    def cost_on(self, target: Target) -> Cost | None:
        """Returns its cost on the target, or None if it is no finding there."""
        if isinstance(self.basis, Cost):
            return self.basis
        if self.only_where_stated and self.basis not in target.costs:
            return None
        return target.cost(self.basis)


class Match(NamedTuple):
    rule: str
    variant: Variant
    nodes: Sequence[Node]  # the first gives the source line; none for a fact about the file
    message: str
    fix: Fix | None = None
    advice: str | None = None  # replaces the rule's usual advice
    topic: str = ""  # matches of one rule and line are grouped unless this differs
    amount: int | None = None  # the size to compare, instead of the node count
    held_back: str | None = None  # why its fix is withheld, for the sake of another target
    fix_with_a_target: Grade | None = None  # the grade of a fix that `generic` cannot choose
    needs_lowering: bool = False  # in a lowered model, only lowering it again fixes this

    @property
    def opt_in(self) -> str:
        """The argument of `transform_passes` that enables its fix, or "" if none is needed."""
        ways = ("", "rounding_fixes=True", f'extend_safe_fixes=["{self.rule}"]')
        return ways[self.fix.grade if self.fix else self.fix_with_a_target or Grade.SAFE]
