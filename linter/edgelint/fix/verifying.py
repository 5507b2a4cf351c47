"""Has the child process compare a planned fix with the original, in torch and on its targets."""

import importlib.util
from collections.abc import Callable

from edgelint.child.client import Worker
from edgelint.child.protocol import NEEDS_TORCH
from edgelint.config.settings import Settings
from edgelint.errors import ModelError
from edgelint.fix.choosing import Kind, first_at_fault
from edgelint.fix.on_target import Rehearsals
from edgelint.fix.planning import Plan
from edgelint.results import Verification
from edgelint_passes.rules.match import Grade

Replan = Callable[[Callable[[Kind], bool]], Plan]  # anew, with only the fixes that it is told to


def verified(plan: Plan, replan: Replan, path: str, settings: Settings, worker: Worker) -> Plan:
    """The plan with its verdict, or another without the fixes that break the model on a target."""
    if settings.verify is False:
        return plan
    is_for_a_target = plan.stages[-1].grade is not Grade.SAFE
    rehearsals, left_out = Rehearsals(path, settings, worker), dict[Kind, str]()
    while plan.stages and not plan.outcome.problems:
        verdict = plan.outcome.verification = _in_torch(plan, replan, path, worker)
        if verdict.outcome in ("differed", "unchecked") or not is_for_a_target:
            break
        try:
            fault = rehearsals.fault_of(plan)
        except ModelError as error:
            detail = f"{verdict.detail}, but in lowering {error}"
            plan.outcome.verification = Verification("unchecked", detail)
            break
        if fault is None:
            detail = "; ".join([verdict.detail, *rehearsals.done])
            plan.outcome.verification = verdict._replace(detail=detail)
            break
        kind, why = first_at_fault(
            plan.kinds, fault, lambda admits: rehearsals.fault_of(replan(admits))
        )
        left_out[kind] = why
        plan = replan(lambda kind: kind not in left_out)
    plan.outcome.remarks += [kind.left_out(why) for kind, why in left_out.items()]
    return plan


def objection_to(verdict: Verification | None, settings: Settings) -> str | None:
    """Why the file must stay as it is."""
    if verdict and verdict.outcome in ("unchecked", "replayed") and settings.verify:
        return f"could not check the fix: {verdict.detail}"
    return verdict.detail if verdict and verdict.outcome == "differed" else None


def _in_torch(plan: Plan, replan: Replan, path: str, worker: Worker) -> Verification:
    if not importlib.util.find_spec("torch"):
        return Verification("unchecked", f"verification {NEEDS_TORCH}")
    verdict, stage = worker.verify(path, plan.stages)
    if verdict.outcome != "differed":
        return verdict
    suspects = plan.stages[stage].rules
    for rule in suspects if len(suspects) > 1 else ():
        stages = replan({kind for kind in plan.kinds if kind.rule == rule}.__contains__).stages
        if stages and (found := worker.verify(path, stages)[0]).outcome == "differed":
            suspects, verdict = [rule], found
            break
    return verdict._replace(detail=f"the fix of {' and '.join(suspects)} {verdict.detail}")
