"""Writes a fixed .pte beside the old one, verifies it there, and only then replaces the old one."""

import importlib.util
import os
from typing import IO

from edgelint.checks.checking import Check, Project, own_fault
from edgelint.child.client import Worker
from edgelint.child.protocol import installed_version
from edgelint.config.settings import Settings
from edgelint.disk.replacing import Original, syncing
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.fix.planning import Plan
from edgelint.fix.shipped.planning import Rewrite, plan_rewrite
from edgelint.fix.shipped.replaying import MismatchError, replay
from edgelint.fix.verifying import objection_to
from edgelint.fix.writing import boundary_remarks
from edgelint.formats.pieces import write_pieces
from edgelint.formats.pte.program import read_pte
from edgelint.results import Outcome, Verification
from edgelint_passes.ir.model import Model
from edgelint_passes.lowering import outcomes
from edgelint_passes.rules.match import Grade
from edgelint_passes.wording import counted

_REPLAYED = "in the new memory plan each read sees its write"


def fix(
    path: str,
    original: Original,
    model: Model,
    settings: Settings,
    project: Project,
    worker: Worker,
    scratch: Scratch,
) -> Outcome:
    rewrite = plan_rewrite(path, original.file, model, settings, project, scratch)
    plan = rewrite.plan
    if not rewrite.pieces:
        return plan.not_fixed(plan.outcome.problems) if plan.outcome.problems else plan.outcome
    try:
        return _replace(rewrite, original, settings, project, worker)
    except (ModelError, OSError, MemoryError) as error:
        return plan.not_fixed([describe(error)])


def preview(
    path: str, file: IO[bytes], model: Model, settings: Settings, project: Project, scratch: Scratch
) -> tuple[Plan, Model]:
    """Only a written file tells its size and its arena."""
    rewrite = plan_rewrite(path, file, model, settings, project, scratch)
    if not rewrite.pieces:
        return rewrite.plan, rewrite.model
    with open(scratch / "preview", "w+b") as out:
        write_pieces(rewrite.pieces, file, out)
        out.flush()
        outcome = _outcome_of(rewrite, out, path, settings, project)
    return rewrite.plan._replace(outcome=outcome), rewrite.model


def _replace(
    rewrite: Rewrite, original: Original, settings: Settings, project: Project, worker: Worker
) -> Outcome:
    with original.replacement() as out:
        write_pieces(rewrite.pieces, original.file, out)
        with syncing(out):
            outcome = _outcome_of(rewrite, out, original.path, settings, project)
            if settings.verify is not False:
                outcome.verification = _run_both(rewrite, original.path, out.name, worker)
        rewrite.plan.outcome.verification = verdict = outcome.verification
        if objection := objection_to(verdict, settings):
            raise ModelError(objection)
    outcome.remarks += boundary_remarks(rewrite.plan.stages[-1])
    outcome.remarks.append(
        "it needs no new kernel, and an ETRecord of the old file no longer matches"
    )
    return outcome


def _outcome_of(
    rewrite: Rewrite, written: IO[bytes], path: str, settings: Settings, project: Project
) -> Outcome:
    """What a check of the written file says, with what the fix did."""
    planned = rewrite.plan.outcome
    outcome = Check(planned.path, _read_back(rewrite, written, path), settings, project).run()
    for problem in outcome.problems:
        raise ModelError(problem)
    outcome.fixed, outcome.remarks = planned.fixed, planned.remarks
    outcome.before, outcome.after = planned.before, outcome.deployments
    return outcome


def _read_back(rewrite: Rewrite, written: IO[bytes], path: str) -> Model:
    try:
        model = read_pte(written, path)
        replay(rewrite.model, rewrite.memory, model, rewrite.plan.stages[-1].constants)
    except (ModelError, MismatchError) as error:
        raise ModelError(
            own_fault(f"the fixed file does not hold the fixed graph: {error}")
        ) from None
    return model


def _run_both(rewrite: Rewrite, old: str, new: str, worker: Worker) -> Verification:
    def not_run(why: object) -> Verification:
        return Verification("replayed", f"{_REPLAYED}; it was not run, as {why}")

    if not all(map(importlib.util.find_spec, ("torch", "executorch"))):
        return not_run("that takes edgelint[torch]")
    last = rewrite.plan.stages[-1]
    try:
        attempt = worker.run_both(old, os.path.abspath(new), last)
    except ModelError as error:
        return not_run(error)
    if attempt.outcome is not outcomes.Outcome.RUNS:
        rules = " and ".join(rewrite.plan.outcome.fixed)
        return Verification(
            "differed", f"the fix of {rules} differed on the runtime: {attempt.message}"
        )
    if not attempt.errors:
        return not_run("the runtime here cannot run the original")
    where = f"{_REPLAYED}, and on the runtime of ExecuTorch {installed_version()}"
    tried, gap = counted(len(attempt.errors), "input"), max(attempt.errors)
    if not gap:
        return Verification("matched", f"{where} the results matched exactly on {tried}")
    largest = f"{where} the largest difference on {tried} was {gap:.3g}"
    return Verification("close" if last.grade is Grade.ROUNDING else "changed", largest)
