"""Checks a fixed .pt2 on its targets: lowers it, and runs it if this machine can."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain, product, repeat

from edgelint.fix.format import Source
from edgelint.fix.plan import Plan
from edgelint.results import Attempt
from edgelint.worker.client import RefusalError
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.phrases import counted
from edgelint_passes.targets.catalogue import GENERIC

# A backend may be beyond the tolerance by itself, as in a deep quantized model.
_MUCH_WORSE = 4


class TargetRuns:
    """Lowers and runs the fixed versions of one file, and the original only if one fails."""

    def __init__(self, source: Source) -> None:
        self._path, self._worker = source.path, source.worker
        self._recipe, targets = source.settings.options.runtime.recipe, source.settings.targets
        names = ((GENERIC.most_used if target is GENERIC else target).name for target in targets)
        self._targets = list(dict.fromkeys(names))
        self._originals: dict[tuple[str, str], Attempt] = {}
        self.done: list[str] = []  # what the last call did, a clause for each target and program

    def harm_in(self, fixed: str, plan: Plan) -> str | None:
        """What goes wrong with the fix, and not without it. Raises ModelError if it cannot tell."""
        if not find_spec("executorch"):
            self.done = ["nothing was lowered, as ExecuTorch is not installed"]
            return None
        self.done = []
        return next(self._harms(fixed, plan), None)

    def _harms(self, path: str, plan: Plan) -> Iterator[str]:
        edited, decodes = plan.steps[-1].edited, plan.steps[-1].fuses_a_cache
        for target, program in product(self._targets, edited):
            subject = program if plan.outcome.has_several_programs else "it"
            try:
                fixed = self._worker.try_on_target(path, program, target, self._recipe, decodes)
                before = None if _works(fixed) else self._original(program, target)
            except RefusalError as error:  # such as a compiler that is not installed
                self.done.append(f"{subject} was not lowered for {target}, as {error}")
                continue
            if before and _is_worse(fixed, before):
                yield f"{subject} {_symptom(fixed)} on {target}"
            elif before:
                self.done.append(f"{subject} {_symptom(fixed)} on {target}, as it did before")
            else:
                self.done.append(_success(subject, target, fixed))

    def _original(self, program: str, target: str) -> Attempt:
        if (program, target) not in self._originals:
            attempt = self._worker.try_on_target(self._path, program, target, self._recipe, False)
            self._originals[program, target] = attempt
        return self._originals[program, target]


def _success(subject: str, target: str, attempt: Attempt) -> str:
    if not attempt.errors:
        return f"{subject} lowers for {target}, and was not run there"
    compared, outputs = attempt.compared
    if not compared:
        return f"lowered for {target}, {subject} runs, and no output could be compared"
    share = f", in {compared} of {outputs} outputs" if compared < outputs else ""
    tried = counted(len(attempt.errors), "input")
    return f"lowered for {target}, {subject} agrees with PyTorch on {tried}{share}"


def _works(attempt: Attempt) -> bool:
    is_close = all(error <= 1 for error in attempt.errors)
    return attempt.outcome in (Outcome.RUNS, Outcome.LOWERS) and is_close


def _is_worse(fixed: Attempt, original: Attempt) -> bool:
    # A fixed decoder is run for more calls than its original, which counts as exact on the rest.
    padding = repeat(0) if original.outcome is Outcome.RUNS else ()
    pairs = zip(fixed.errors, chain(original.errors, padding), strict=False)
    if any(new > max(1, old * _MUCH_WORSE) for new, old in pairs):
        return True
    stages = list(Outcome)
    after, before = ((len(run.errors), stages.index(run.outcome)) for run in (fixed, original))
    return fixed.outcome not in (Outcome.RUNS, Outcome.LOWERS) and after < before


def _symptom(attempt: Attempt) -> str:
    if attempt.outcome is Outcome.RUNS:
        return "gives other results than PyTorch"
    return f"{attempt.outcome.value} ({attempt.message})"
