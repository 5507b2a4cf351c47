"""Fixes one file of either format: choose the fixes, write, read back, run and compare."""

import difflib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import IO

from edgelint.config.settings import Settings
from edgelint.disk.atomic_files import Original, syncing
from edgelint.disk.paths import open_regular
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.findings.check import Check, Project, internal_error
from edgelint.fix import verdicts
from edgelint.fix.chooser import Kind, first_at_fault
from edgelint.fix.format import Format, Source
from edgelint.fix.notices import boundary_notices
from edgelint.fix.on_target import TargetRuns
from edgelint.fix.plan import Admits, Plan, plan_fixes
from edgelint.fix.releases import Failures, failures_by_release
from edgelint.formats.model_file import open_model
from edgelint.results import Outcome, Verification
from edgelint.worker.client import Worker
from edgelint.worker.protocol import Agreement, Step
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Medium, Model
from edgelint_passes.ir.text import graph_lines


def fix_file(
    path: str, settings: Settings, project: Project, worker: Worker, copy: str | None = None
) -> Outcome:
    """Fixes the file at `path`, or only the copy of it at `copy` if that is given."""
    with closing(Original(copy or path)) as original, Scratch() as scratch:
        source = Source(original.path, original.file, settings, scratch, worker)
        fixer = _Fixer(path, source, project, is_preview=False)
        return fixer.fix(original) if fixer.can_write else fixer.leave_alone()


def preview_fix(path: str, settings: Settings, project: Project, worker: Worker) -> Outcome:
    with open_regular(path) as file, Scratch() as scratch:
        source = Source(path, file, settings, scratch, worker)
        fixer = _Fixer(path, source, project, is_preview=True)
        return fixer.preview() if fixer.can_write else fixer.leave_alone()


class _HarmsATargetError(Exception):
    """Some fixes make the model worse on a target. The others can still be written."""


class _Fixer:
    def __init__(self, path: str, source: Source, project: Project, is_preview: bool) -> None:
        self._path, self._source, self._project = path, source, project
        self._settings, self._is_preview = source.settings, is_preview
        self._unedited: list[Model] = []  # a model that is already read, for `_read` to hand out
        self._unedited.append(model := self._read())
        self._medium, self.can_write = model.medium, model.medium is not Medium.RECORD
        self._left_out: dict[Kind, str] = {}
        self._targets = TargetRuns(source)
        self._verdict: Verification | None = None

    @cached_property
    def _format(self) -> Format:
        if self._medium is Medium.PTE:
            from edgelint.fix.pte import Pte

            return Pte(self._source)
        from edgelint.fix.pt2 import Pt2

        return Pt2(self._source)

    def fix(self, original: Original) -> Outcome:
        try:
            plan = self._harmless_plan()
        except (ModelError, OSError) as error:
            raise ModelError(f"not fixed: {describe(error)}") from None
        try:
            while plan.draft:
                try:
                    return self._replace(original, plan)
                except _HarmsATargetError as harm:
                    self._leave_out(plan, str(harm), self._harm_on_targets)
                    plan, self._verdict = self._harmless_plan(), None
            problems = plan.outcome.problems
        except (ModelError, OSError, MemoryError) as error:
            problems = [describe(error)]
        if not problems:
            return plan.outcome
        # Nothing was written, so report the findings of the original.
        plan.untouched.problems = [f"not fixed: {problem}" for problem in problems]
        plan.untouched.verification = self._verdict
        return plan.untouched

    def preview(self) -> Outcome:
        before = graph_lines(self._unedited[0])
        plan = self._harmless_plan()
        fixed, outcome = plan.outcome, plan.untouched
        if plan.draft and not self._format.needs_lowering:
            with open(self._source.scratch / "preview", "w+b") as out:
                fixed = self._write(plan, out)
        outcome.problems, outcome.notices = fixed.problems, fixed.notices
        outcome.before, outcome.after = fixed.before, fixed.after
        after, names = plan.graph_lines or before, (self._path, f"{self._path} (fixed)")
        outcome.diff = list(difflib.unified_diff(before, after, *names, n=1, lineterm=""))
        return outcome

    def leave_alone(self) -> Outcome:
        model = self._read()
        outcome = self._check(model).run()
        if outcome.findings:
            why = "a lowered program's delegates are already compiled"
            if model.container == "ETRecord":
                why = "an ETRecord has to match the .pte that it describes"
            advice = "fix the .pte, or the model before lowering"
            outcome.notices.append(f"left as it is, because {why}; {advice}")
        return outcome

    # Choosing

    def _read(self) -> Model:
        if self._unedited:
            return self._unedited.pop()
        with open_model(self._source.file) as (model, _):
            return model

    def _check(self, model: Model) -> Check:
        return Check(self._path, model, self._settings, self._project)

    def _plan(self, admits: Admits, last_grade: Grade = Grade.UNSAFE) -> Plan:
        def is_allowed(kind: Kind) -> bool:
            return kind not in self._left_out and admits(kind)

        model = self._read()
        check = self._check(model)
        return plan_fixes(check, model, self._format, is_allowed, last_grade, self._is_preview)

    def _harmless_plan(self) -> Plan:
        """A plan without the fixes that are known to do harm before anything is run."""
        while harm := self._predicted_harm(plan := self._plan(lambda kind: True)):
            self._leave_out(plan, harm, self._predicted_harm)
        plan.outcome.notices += [kind.left_out(why) for kind, why in self._left_out.items()]
        return plan

    def _predicted_harm(self, plan: Plan) -> str | None:
        blocker = plan.draft and plan.draft.blocker
        return blocker or plan.failures.first_regression(lambda: self._original_failures)

    @cached_property
    def _original_failures(self) -> Failures:
        check = self._check(self._read())
        check.run()
        return failures_by_release(check, is_the_original=True)

    def _leave_out(self, plan: Plan, harm: str, harm_of: Callable[[Plan], str | None]) -> None:
        kind, why = first_at_fault(plan.kinds, harm, lambda admits: harm_of(self._plan(admits)))
        self._left_out[kind] = why

    # Writing

    def _replace(self, original: Original, plan: Plan) -> Outcome:
        with original.replacement() as out:
            outcome = self._write(plan, out)
            if self._settings.verify is not False:
                outcome.verification = self._verdict = self._verify(plan, out.name)
                if reason := verdicts.reason_not_to_write(self._verdict, self._settings):
                    raise ModelError(reason)
        assert plan.draft
        outcome.notices += [*boundary_notices(plan.steps[-1]), *plan.draft.notices]
        return outcome

    def _write(self, plan: Plan, out: IO[bytes]) -> Outcome:
        """Writes the fixed file, reads it back, and returns the findings left and the fixes."""
        assert plan.draft
        plan.draft.write(out)
        with syncing(out):
            try:
                written = plan.draft.read_back(out)
            except ModelError as error:
                message = internal_error(f"the fixed file cannot be read back: {error}")
                raise ModelError(message) from None
            if self._format.needs_lowering:
                return plan.outcome
            outcome = self._check(written).run()
        for problem in outcome.problems:
            raise ModelError(problem)
        outcome.fixed, outcome.notices = plan.outcome.fixed, plan.outcome.notices
        outcome.before, outcome.after = plan.outcome.before, outcome.deployments
        return outcome

    @contextmanager
    def _temporary_file(self, plan: Plan) -> Iterator[str]:
        """Writes the plan to a scratch file to run it, and yields the path."""
        assert plan.draft
        path = self._source.scratch / "trial"
        with open(path, "wb") as out:
            plan.draft.write(out)
        yield str(path)
        path.unlink()

    # Verifying

    def _verify(self, plan: Plan, written: str) -> Verification:
        """Verifies each grade separately, so that an unsafe fix cannot hide a wrong safe one."""
        agreements: list[tuple[Step, Agreement]] = []
        for step in plan.steps:
            try:
                if step is plan.steps[-1]:
                    agreement = self._format.compare(written, step)
                else:
                    agreement = self._compare(self._plan(lambda kind: True, step.grade))
            except ModelError as error:
                return verdicts.not_run(self._format, str(error))
            if agreement.difference:
                return self._blame(plan, step, agreement.difference)
            agreements.append((step, agreement))
        verdict = verdicts.of(agreements, self._format)
        if not self._format.needs_lowering or verdict.outcome == "unchecked":
            return verdict
        try:
            harm = self._targets.harm_in(written, plan)
        except ModelError as error:
            return Verification("unchecked", f"{verdict.detail}, but in lowering {error}")
        if harm:
            raise _HarmsATargetError(harm)
        return verdict._replace(detail="; ".join([verdict.detail, *self._targets.done]))

    def _compare(self, plan: Plan) -> Agreement:
        with self._temporary_file(plan) as path:
            return self._format.compare(path, plan.steps[-1])

    def _blame(self, plan: Plan, step: Step, difference: str) -> Verification:
        """The verdict for a difference. It names a single rule if that one differs by itself."""
        suspects = step.rules
        for rule in suspects if suspects[1:] else ():
            alone = self._plan({k for k in plan.kinds if k.rule == rule}.__contains__, step.grade)
            if alone.draft and (own_difference := self._compare(alone).difference):
                suspects, difference = [rule], own_difference
                break
        return Verification("differed", f"the fix of {' and '.join(suspects)} {difference}")

    def _harm_on_targets(self, plan: Plan) -> str | None:
        if not plan.draft:
            return None
        with self._temporary_file(plan) as path:
            return self._targets.harm_in(path, plan)
