"""Holds a planned fix against its targets: lowered, and run where the runtime here can."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain, product, repeat

from edgelint.child.client import RefusalError, Worker
from edgelint.config.settings import Settings
from edgelint.fix.planning import Plan
from edgelint.results import Attempt
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.wording import counted

# A backend may be beyond the tolerance by itself, as in a deep quantized model.
_MUCH_WORSE = 4


class Rehearsals:
    """Of one file. The original is lowered only if a fixed program gives cause."""

    def __init__(self, path: str, settings: Settings, worker: Worker) -> None:
        self._path, self._worker, self._recipe = path, worker, settings.options.runtime.recipe
        targets = (GENERIC.most_used if each is GENERIC else each for each in settings.targets)
        self._targets = list(dict.fromkeys(each.name for each in targets))
        self._originals: dict[tuple[str, str], Attempt] = {}
        self.done: list[str] = []  # for the last plan, a clause for each target and program

    def fault_of(self, plan: Plan) -> str | None:
        """What goes wrong with the fix, and not without it. Raises ModelError if it cannot tell."""
        if not find_spec("executorch"):
            self.done = ["nothing was lowered, as ExecuTorch is not installed"]
            return None
        self.done = []
        return next(self._faults(plan), None)

    def _faults(self, plan: Plan) -> Iterator[str]:
        for target, program in product(self._targets, plan.edited):
            subject = program if plan.changes.keys() - {program} else "it"
            try:
                fixed = self._worker.rehearse(
                    self._path, program, target, self._recipe, plan.stages[-1]
                )
                before = None if _works(fixed) else self._original(program, target)
            except RefusalError as error:  # such as a compiler that is not installed
                self.done.append(f"{subject} was not lowered for {target}, as {error}")
                continue
            if before and _is_worse(fixed, before):
                yield f"{subject} {_symptom(fixed)} on {target}"
            elif before:
                self.done.append(f"{subject} {_symptom(fixed)} on {target}, as it did before")
            elif fixed.errors:
                tried = counted(len(fixed.errors), "input")
                self.done.append(f"lowered for {target}, {subject} agrees with PyTorch on {tried}")
            else:
                self.done.append(f"{subject} lowers for {target}, and was not run there")

    def _original(self, program: str, target: str) -> Attempt:
        if (program, target) not in self._originals:
            found = self._worker.rehearse(self._path, program, target, self._recipe, None)
            self._originals[program, target] = found
        return self._originals[program, target]


def _works(attempt: Attempt) -> bool:
    is_close = all(error <= 1 for error in attempt.errors)
    return attempt.outcome in (Outcome.RUNS, Outcome.LOWERS) and is_close


def _is_worse(fixed: Attempt, original: Attempt) -> bool:
    # A decoder is tried on more calls than its original is.
    pairs = zip(
        fixed.errors,
        chain(original.errors, repeat(0)) if original.outcome is Outcome.RUNS else original.errors,
        strict=False,
    )
    if any(new > max(1, old * _MUCH_WORSE) for new, old in pairs):
        return True
    after, before = ((len(n.errors), list(Outcome).index(n.outcome)) for n in (fixed, original))
    return fixed.outcome not in (Outcome.RUNS, Outcome.LOWERS) and after < before


def _symptom(attempt: Attempt) -> str:
    if attempt.outcome is Outcome.RUNS:
        return "gives other results than PyTorch"
    return f"{attempt.outcome.value} ({attempt.message})"
