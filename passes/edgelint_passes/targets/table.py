"""What probing saw when a target lowered each ATen operator.

scripts/generate_lowering_tables.py writes the files. Each line is a key, a tab and JSON.
"""

import json
import os
from functools import cached_property
from typing import Any, NamedTuple

from edgelint_passes.targets.outcomes import Cause, Failure, Outcome


class Step(NamedTuple):
    """One edge operator that a call becomes."""

    spelling: str
    dtypes: str
    is_delegated: bool
    reads: list[int]  # an earlier step's number, or ~N for the call's tensor N
    size: str  # of its result: "o0" as the call's first result, "i1" as its second tensor, ...
    work: str  # the same for the elements that it goes over


class Recipe(NamedTuple):
    steps: list[Step]
    returns: list[int]


class Row(NamedTuple):
    details: list[str] | None  # None stands for all that were tried, where they agree
    recipe: Recipe | None
    failure: Failure | None
    is_unsure: bool  # some calls failed, and others like them did not


class Entry(NamedTuple):
    rows: dict[str, list[Row]]  # by dtypes
    always: Failure | None  # whatever the arguments
    telltales: dict[tuple[int, str], Failure]  # a detail that only failing calls had
    twists: dict[str, Failure]  # with a "dynamic" first size, or "channels_last" inputs


class Table:
    def __init__(self, name: str) -> None:
        self._path = os.path.join(os.path.dirname(__file__), "tables", f"{name}.txt")
        self._entries: dict[str, Entry | None] = {}

    def entry(self, spelling: str) -> Entry | None:
        if spelling not in self._entries:
            found = self._line(spelling)
            self._entries[spelling] = found and _entry(found)
        return self._entries[spelling]

    @cached_property
    def takes(self) -> dict[str, list[str]]:
        """The edge operators that the partitioner knows, with the dtypes that it took them in."""
        found: dict[str, list[str]] = self._line("@takes")
        return found

    @cached_property
    def kernels(self) -> dict[str, dict[str, list[int]]]:
        """By library, the first release that is known to have each kernel."""
        found: dict[str, dict[str, list[int]]] = self._line("@kernels")
        return found

    @cached_property
    def _lines(self) -> dict[bytes, bytes]:
        """A model uses a few dozen of them, so each is parsed when it is asked for."""
        with open(self._path, "rb") as file:
            return dict(line.partition(b"\t")[::2] for line in file)

    def _line(self, key: str) -> Any:
        return json.loads(self._lines.get(key.encode(errors="replace"), b"null"))


def _entry(line: dict[str, Any]) -> Entry:
    recipes = [
        _without_checks([Step(*step) for step in steps], returns)
        for steps, returns in line["recipes"]
    ]
    failures = [
        Failure(Outcome(outcome), Cause[cause], reason, None, mended and tuple(mended), operator)
        for outcome, cause, reason, mended, operator in line["failures"]
    ]

    def row(details: str | None, recipe: int | None, failure: int | None) -> Row:
        return Row(
            None if details is None else details.split(" "),
            None if recipe is None else recipes[recipe],
            None if failure is None or failure < 0 else failures[failure],
            is_unsure=failure == -1,
        )

    return Entry(
        {dtypes: [row(*each) for each in rows] for dtypes, rows in line["rows"].items()},
        failures[line["always"]] if "always" in line else None,
        {(place, word): failures[n] for place, word, n in line.get("telltales", ())},
        {twist: failures[n] for twist, n in line.get("twists", {}).items()},
    )


def _without_checks(steps: list[Step], returns: list[int]) -> Recipe:
    """Lowering drops the assertions on a data-dependent size, and the numbers that they test."""
    needed = set(returns)
    for index, step in reversed(list(enumerate(steps))):
        if index in needed or not step.dtypes.endswith(">"):
            needed.update((index, *step.reads))
    places = {old: new for new, old in enumerate(sorted(n for n in needed if n >= 0))}
    kept = [
        steps[old]._replace(reads=[places.get(n, n) for n in steps[old].reads]) for old in places
    ]
    return Recipe(kept, [places.get(n, n) for n in returns])
