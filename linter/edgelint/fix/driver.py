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
from edgelint.findings.check import Check, Project, own_fault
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
    """If `copy` names a copy of the file, that is fixed in its place."""
    with closing(Original(copy or path)) as original, Scratch() as scratch:
        fixer = _Fixer(
            path, Source(original.path, original.file, settings, scratch, worker), project
        )
        return fixer.fix(original) if fixer.can_write else fixer.leave_alone()


def preview_fix(path: str, settings: Settings, project: Project, worker: Worker) -> Outcome:
    with open_regular(path) as file, Scratch() as scratch:
        fixer = _Fixer(
            path, Source(path, file, settings, scratch, worker), project, is_preview=True
        )
        return fixer.preview() if fixer.can_write else fixer.leave_alone()


class _HarmsATargetError(Exception):
    """Some of the fixes do, and the others can still be written."""


class _Fixer:
    def __init__(
        self, path: str, source: Source, project: Project, is_preview: bool = False
    ) -> None:
        self._path, self._source, self._project = path, source, project
        self._settings, self._is_preview = source.settings, is_preview
        self._unedited: list[Model] = []  # one that is read already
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
        # What is reported is what is still in the file.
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
        outcome = Check(self._path, model, self._settings, self._project).run()
        if outcome.findings:
            why = "a lowered program's delegates are already compiled"
            if model.container == "ETRecord":
                why = "an ETRecord has to match the .pte that it describes"
            outcome.notices.append(
                f"left as it is, because {why}; fix the .pte, or the model before lowering"
            )
        return outcome

    # Choosing

    def _read(self) -> Model:
        if self._unedited:
            return self._unedited.pop()
        with open_model(self._source.file) as (model, _):
            return model

    def _plan(self, admits: Admits, last_grade: Grade = Grade.UNSAFE) -> Plan:
        def is_due(kind: Kind) -> bool:
            return kind not in self._left_out and admits(kind)

        model, project = self._read(), self._project
        return plan_fixes(
            self._path, model, self._format, project, is_due, last_grade, self._is_preview
        )

    def _harmless_plan(self) -> Plan:
        """Without the fixes that would break a promise, as far as that shows without running."""
        while harm := self._foreseen_harm(plan := self._plan(lambda kind: True)):
            self._leave_out(plan, harm, self._foreseen_harm)
        plan.outcome.notices += [kind.left_out(why) for kind, why in self._left_out.items()]
        return plan

    def _foreseen_harm(self, plan: Plan) -> str | None:
        broken = plan.draft and plan.draft.broken_promise
        return broken or plan.failures.harm_beside(lambda: self._original_failures)

    @cached_property
    def _original_failures(self) -> Failures:
        check = Check(self._path, self._read(), self._settings, self._project)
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
        """Returns what a check of the written file says, with what the fix did."""
        assert plan.draft
        plan.draft.write(out)
        with syncing(out):
            try:
                written = plan.draft.read_back(out)
            except ModelError as error:
                raise ModelError(
                    own_fault(f"the fixed file cannot be read back: {error}")
                ) from None
            if self._format.needs_lowering:
                return plan.outcome
            outcome = Check(self._path, written, self._settings, self._project).run()
        for problem in outcome.problems:
            raise ModelError(problem)
        outcome.fixed, outcome.notices = plan.outcome.fixed, plan.outcome.notices
        outcome.before, outcome.after = plan.outcome.before, outcome.deployments
        return outcome

    @contextmanager
    def _on_trial(self, plan: Plan) -> Iterator[str]:
        """Yields the path of a file that is only run."""
        assert plan.draft
        path = self._source.scratch / "trial"
        with open(path, "wb") as out:
            plan.draft.write(out)
        yield str(path)
        path.unlink()

    # Verifying

    def _verify(self, plan: Plan, written: str) -> Verification:
        """Each grade is held to its own promise, so a bolder fix cannot hide a wrong safe one."""
        agreements: list[tuple[Step, Agreement]] = []
        for step in plan.steps:
            try:
                agreement = (
                    self._format.compare(written, step)
                    if step is plan.steps[-1]
                    else self._compare(self._plan(lambda kind: True, step.grade))
                )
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
        with self._on_trial(plan) as path:
            return self._format.compare(path, plan.steps[-1])

    def _blame(self, plan: Plan, step: Step, difference: str) -> Verification:
        """Names the one rule that differs alone, if there is one."""
        suspects = step.rules
        for rule in suspects if suspects[1:] else ():
            alone = self._plan({k for k in plan.kinds if k.rule == rule}.__contains__, step.grade)
            if alone.draft and (found := self._compare(alone).difference):
                suspects, difference = [rule], found
                break
        return Verification("differed", f"the fix of {' and '.join(suspects)} {difference}")

    def _harm_on_targets(self, plan: Plan) -> str | None:
        if not plan.draft:
            return None
        with self._on_trial(plan) as path:
            return self._targets.harm_in(path, plan)
