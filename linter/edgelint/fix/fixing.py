"""Fixes one file: plan, verify, write."""

import difflib
from collections.abc import Callable
from contextlib import closing

from edgelint.checks.checking import Check, Project
from edgelint.child.client import Worker
from edgelint.config.settings import Settings
from edgelint.disk.paths import open_regular
from edgelint.disk.replacing import Original
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.fix.choosing import Kind
from edgelint.fix.planning import Plan, plan_fixes
from edgelint.fix.verifying import objection_to, verified
from edgelint.fix.writing import write
from edgelint.formats.opening import open_model
from edgelint.results import Outcome
from edgelint_passes.ir.model import Medium, Model
from edgelint_passes.ir.text import graph_lines


def fix_file(
    path: str, settings: Settings, project: Project, worker: Worker, copy: str | None = None
) -> Outcome:
    """If `copy` names a copy of the file, that is fixed in its place."""
    with (
        closing(Original(copy or path)) as original,
        Scratch() as scratch,
    ):
        with open_model(original.file) as file:
            if file.model.medium is Medium.SHIPPED:
                from edgelint.fix.shipped import fixing as shipped

                return shipped.fix(path, original, file.model, settings, project, worker, scratch)
            if file.model.medium is not Medium.ARCHIVE or file.archive is None:
                return _left_alone(path, file.model, settings, project)
            try:
                archive, plan = file.archive, plan_fixes(path, file, settings, project, scratch)
            except (ModelError, OSError) as error:
                raise ModelError(f"not fixed: {describe(error)}") from None
        del file

        def replan(admits: Callable[[Kind], bool]) -> Plan:
            with open_model(original.file) as file:
                return plan_fixes(path, file, settings, project, scratch, admits)

        try:
            if plan.stages:
                plan = verified(plan, replan, original.path, settings, worker)
            objection = objection_to(plan.outcome.verification, settings)
            problems = [objection] if objection else plan.outcome.problems
            if plan.stages and not problems:
                write(plan, original, archive, worker, scratch)
        except (ModelError, OSError, MemoryError) as error:
            problems = [describe(error)]
    return plan.not_fixed(problems) if problems else plan.outcome


def preview_fix(path: str, settings: Settings, project: Project) -> Outcome:
    with open_regular(path) as source, open_model(source) as file, Scratch() as scratch:
        model, before = file.model, graph_lines(file.model)
        if model.medium is Medium.SHIPPED:
            from edgelint.fix.shipped import fixing as shipped

            plan, model = shipped.preview(path, source, model, settings, project, scratch)
        elif model.medium is Medium.ARCHIVE:
            plan = plan_fixes(path, file, settings, project, None)
        else:
            return _left_alone(path, model, settings, project)
        after, fixed = graph_lines(model), f"{path} (fixed)"
    outcome = plan.untouched
    outcome.problems, outcome.remarks = plan.outcome.problems, plan.outcome.remarks
    outcome.before, outcome.after = plan.outcome.before, plan.outcome.after
    outcome.diff = list(difflib.unified_diff(before, after, path, fixed, n=1, lineterm=""))
    return outcome


def _left_alone(path: str, model: Model, settings: Settings, project: Project) -> Outcome:
    outcome = Check(path, model, settings, project).run()
    if outcome.findings:
        why = "a lowered program's delegates are already compiled"
        if model.container == "ETRecord":
            why = "an ETRecord has to match the .pte that it describes"
        outcome.remarks.append(
            f"left as it is, because {why}; fix the .pte, or the model before lowering"
        )
    return outcome
