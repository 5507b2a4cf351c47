"""Chooses which of the fixes that the rules offer go into a file."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from edgelint.config.settings import Settings
from edgelint.fix.constants import folding_blocker
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.edits import MakeContiguous, Precompute
from edgelint_passes.editing.fix import Fix, Grade
from edgelint_passes.ir import Model, Node, Program, Value
from edgelint_passes.rules.match import Match


class Kind(NamedTuple):
    """One rule's fixes of one operator. If one of them is at fault, all are left out."""

    rule: str
    operator: str

    def left_out(self, fault: str) -> str:
        return f"left out the {self.rule} fix of {self.operator}, because with that {fault}"


def first_at_fault(
    kinds: Sequence[Kind], fault: str, fault_with: Callable[[Callable[[Kind], bool]], str | None]
) -> tuple[Kind, str]:
    """Bisects for the first kind of fix that causes a fault, and returns it with that fault.

    `fault` is the fault with all kinds applied. `fault_with` applies those that a filter accepts.
    """
    faults: dict[int, str | None] = {}

    def does_harm(place: int) -> bool:
        faults[place] = fault_with(kinds[: place + 1].__contains__)
        return bool(faults[place])

    first = bisect_left(range(len(kinds) - 1), True, key=does_harm)
    return kinds[first], faults.get(first) or fault


class Chooser:
    def __init__(self, model: Model, settings: Settings, admits: Callable[[Kind], bool]) -> None:
        self._model, self._settings, self._admits = model, settings, admits
        self._lack_numpy: set[str] = set()
        self._reserved: set[Node] = set()  # for an unsafe fix, which a rounding fix would spoil
        self._blockers: dict[Value, str | None] = {}
        self.kinds: dict[Kind, None] = {}  # of the accepted fixes, in order

    def wants(self, grade: Grade, match: Match) -> bool:
        fix = None if match.needs_lowering else match.fix
        if not (fix and self._settings.allows_fix(match)):
            return False
        kind = Kind(match.rule, match.nodes[0].operator.title if match.nodes else "the model")
        if fix.grade is Grade.UNSAFE and self._admits(kind):
            self._reserved.update(match.nodes)
        is_in_the_way = fix.grade is Grade.ROUNDING and not match.variant.outcome
        if fix.grade > grade or (is_in_the_way and not self._reserved.isdisjoint(match.nodes)):
            return False
        if _computes_a_tensor(fix) and not find_spec("numpy"):
            self._lack_numpy.add(match.rule)
            return False
        stored = (edit.value for edit in fix.edits if isinstance(edit, Precompute))
        if not self._admits(kind) or any(map(self._blocker_of, stored)):
            return False
        self.kinds[kind] = None
        return True

    @property
    def notices(self) -> list[str]:
        notices = list(dict.fromkeys(filter(None, self._blockers.values())))
        if self._lack_numpy:
            names = ", ".join(sorted(self._lack_numpy))
            notices.append(f"fixing {names} needs numpy: install edgelint[numpy]")
        return notices

    def _blocker_of(self, value: Value) -> str | None:
        if value not in self._blockers:
            self._blockers[value] = folding_blocker(_owner(value, self._model), value)
        return self._blockers[value]


def _owner(constant: Value, model: Model) -> Program:
    """The program whose state a constant is computed from, or the first if it reads none."""
    sources = set(ancestry(constant))
    owners = (program for program in model.programs if sources.intersection(program.graph.inputs))
    return next(owners, model.programs[0])


def _computes_a_tensor(fix: Fix) -> bool:
    return any(isinstance(edit, Precompute | MakeContiguous) for edit in fix.edits)
