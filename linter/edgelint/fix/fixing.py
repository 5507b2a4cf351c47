"""Fixes one file: plan, verify, write."""

import difflib
from contextlib import closing

from edgelint.checks.checking import Check, Project
from edgelint.child.client import Worker
from edgelint.config.settings import Settings
from edgelint.disk.replacing import Original
from edgelint.errors import ModelError, describe
from edgelint.fix.planning import plan_fixes
from edgelint.fix.verifying import verify
from edgelint.fix.writing import write
from edgelint.formats.opening import open_model
from edgelint.results import Outcome
from edgelint_passes.ir.model import Medium, Model
from edgelint_passes.ir.text import graph_lines


def fix_file(path: str, settings: Settings, project: Project, worker: Worker) -> Outcome:
    with closing(Original(path)) as original:
        with open_model(original.file) as file:
            if file.model.medium is not Medium.ARCHIVE or file.archive is None:
                return _left_alone(path, file.model, settings, project)
            archive, plan = file.archive, plan_fixes(path, file, settings, project)
        del file
        problems = plan.outcome.problems
        try:
            if plan.stages and not problems:
                verify(plan, original, settings, project, worker)
                write(plan, original, archive, worker)
        except (ModelError, OSError, MemoryError) as error:
            problems = [describe(error)]
    if not problems:
        return plan.outcome
    with open_model(path) as untouched:
        outcome = Check(path, untouched.model, settings, project).run()
    outcome.problems = [f"not fixed: {problem}" for problem in problems]
    outcome.verification = plan.outcome.verification
    return outcome


def preview_fix(path: str, settings: Settings, project: Project) -> Outcome:
    with open_model(path) as file:
        if file.model.medium is not Medium.ARCHIVE:
            return _left_alone(path, file.model, settings, project)
        outcome, before = Check(path, file.model, settings, project).run(), graph_lines(file.model)
        outcome.problems = plan_fixes(path, file, settings, project).outcome.problems
        after, fixed = graph_lines(file.model), f"{path} (fixed)"
    outcome.diff = list(difflib.unified_diff(before, after, path, fixed, n=1, lineterm=""))
    return outcome


def _left_alone(path: str, model: Model, settings: Settings, project: Project) -> Outcome:
    outcome = Check(path, model, settings, project).run()
    if outcome.findings:
        why = {
            ".pte": "a .pte's memory plan depends on every operator in it",
            "ETRecord": "an ETRecord has to match the .pte that it describes",
        }.get(model.container, "a lowered program's delegates are already compiled")
        outcome.remarks.append(f"left as it is, because {why}; fix the model before lowering")
    return outcome
