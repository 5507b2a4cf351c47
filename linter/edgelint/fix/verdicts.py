"""Words the result of verification, and claims no more than was compared."""

from collections.abc import Sequence

from edgelint.config.settings import Settings
from edgelint.fix.format import Format
from edgelint.results import Verification
from edgelint.worker.protocol import Agreement, Step
from edgelint_passes.editing.fix import Grade
from edgelint_passes.phrases import counted


def of(agreements: Sequence[tuple[Step, Agreement]], format: Format) -> Verification:
    """The verdict on a fix for which no grade showed a difference."""
    for _, agreement in agreements:
        if agreement.unchecked:
            return Verification("unchecked", agreement.unchecked)
    verdicts = [_of_one(step, agreement, format.runs_where) for step, agreement in agreements]
    clauses = [
        f"with the {step.grade.name.lower()} fixes {verdict.detail}"
        for (step, _), verdict in zip(agreements, verdicts, strict=True)
    ]
    last, compared = verdicts[-1], agreements[-1][1]
    outputs = f"{compared.compared} of {counted(compared.outputs, 'output')} compared"
    if compared.compared < compared.outputs:
        outputs += ", as the rest depend on random numbers"
    detail = f"{'; '.join(clauses) if clauses[1:] else last.detail} ({outputs})"
    return Verification(last.outcome, detail, compared.compared)


def _of_one(step: Step, agreement: Agreement, where: str) -> Verification:
    gap, tried = agreement.gap, f"{counted(agreement.inputs, 'input')} {where}"
    if agreement.is_decoding:
        calls = f"{counted(agreement.inputs, 'call')} {where}, to the end of the context"
        largest = f"the largest difference was {gap:.3g}"
        return Verification("close", f"the results are within rounding over {calls}, and {largest}")
    if not gap:
        return Verification("matched", f"the results matched exactly on {tried}")
    largest = f"the largest difference on {tried} was {gap:.3g}"
    if step.grade is Grade.ROUNDING:
        return Verification("close", f"the results are within rounding, and {largest}")
    return Verification("changed", f"for {' and '.join(step.rules)} {largest}")


def not_run(format: Format, why: str) -> Verification:
    if format.outcome_if_not_run == "replayed":
        why = f"it was read back, but not run, as {why}"
    return Verification(format.outcome_if_not_run, why)


def reason_not_to_write(verdict: Verification, settings: Settings) -> str | None:
    """Why the file must stay as it is."""
    if verdict.outcome in ("unchecked", "replayed") and settings.verify:
        return f"could not check the fix: {verdict.detail}"
    return verdict.detail if verdict.outcome == "differed" else None
