"""Has the child process compare a planned fix with the original."""

import importlib.util

from edgelint.checks.checking import Project
from edgelint.child.client import Worker
from edgelint.child.protocol import NEEDS_TORCH
from edgelint.config.settings import Settings
from edgelint.disk.replacing import Original
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError
from edgelint.fix.planning import Plan, plan_fixes
from edgelint.formats.opening import open_model
from edgelint.results import Verification


def verify(
    plan: Plan,
    original: Original,
    settings: Settings,
    project: Project,
    worker: Worker,
    scratch: Scratch,
) -> None:
    """Notes the verdict in the plan's outcome. Raises ModelError if the file must stay as it is."""
    verdict = plan.outcome.verification = _verdict(
        plan, original, settings, project, worker, scratch
    )
    if verdict and verdict.outcome == "differed":
        raise ModelError(verdict.detail)
    if verdict and verdict.outcome == "unchecked" and settings.verify:
        raise ModelError(f"could not check the fix: {verdict.detail}")


def _verdict(
    plan: Plan,
    original: Original,
    settings: Settings,
    project: Project,
    worker: Worker,
    scratch: Scratch,
) -> Verification | None:
    if settings.verify is False:
        return None
    if not importlib.util.find_spec("torch"):
        return Verification("unchecked", f"verification {NEEDS_TORCH}")
    verdict, stage = worker.verify(original.path, plan.stages)
    if verdict.outcome != "differed":
        return verdict
    suspects = plan.stages[stage].rules
    for rule in suspects if len(suspects) > 1 else ():
        alone = settings._replace(selected=frozenset([rule]))
        with open_model(original.file) as file:
            stages = plan_fixes(plan.outcome.path, file, alone, project, scratch).stages
        if stages and (found := worker.verify(original.path, stages)[0]).outcome == "differed":
            suspects, verdict = [rule], found
            break
    return verdict._replace(detail=f"the fix of {' and '.join(suspects)} {verdict.detail}")
