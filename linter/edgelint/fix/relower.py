"""Recovers a .pte, fixes its programs, lowers them again, and replaces the file if that gains."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import NamedTuple

from edgelint.config.settings import Settings
from edgelint.disk.atomic_files import Original
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError, describe
from edgelint.findings.check import Check, Project
from edgelint.fix.driver import fix_file
from edgelint.fix.promises import broken_promise, work_of
from edgelint.formats.model_file import open_model
from edgelint.results import Finding, Outcome, Relowered, Verification
from edgelint.worker import protocol
from edgelint.worker.client import Worker
from edgelint.worker.protocol import Origins, Step, Times
from edgelint_passes.editing.fix import Grade
from edgelint_passes.forecast.needs import Needs, together
from edgelint_passes.ir import Medium, Model
from edgelint_passes.ir.operators import VENDOR_NAMESPACES
from edgelint_passes.lowering.recovery import why_not_recoverable
from edgelint_passes.lowering.releases import RELEASES, Release
from edgelint_passes.phrases import counted
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import Severity

# A second run has to leave the file alone, so a gain within the noise of timing does not count.
_FASTER, _SURELY_FASTER, _NO_SLOWER, _SMALLER_ARENA = 1.05, 1.02, 0.97, 0.9


class _NotLoweredError(Exception):
    """Why the file keeps its lowering. The fixes in place then apply."""


class _NotBetterError(_NotLoweredError):
    """The new file is sound, and gains nothing."""


class _Checked(NamedTuple):
    path: str
    model: Model
    outcome: Outcome

    @property
    def errors(self) -> set[str]:
        return {finding.rule for finding in self.outcome.findings if finding.rank is Severity.ERROR}

    @property
    def needs(self) -> Needs:
        return together(filter(None, (method.needs for method in self.outcome.deployments)))

    @property
    def vendors(self) -> set[str]:
        """The backends, and the kernel libraries that stand in for one."""
        namespaces = {kernel.partition("::")[0] for kernel in self.needs.kernels}
        return {*self.needs.backends, *namespaces.intersection(VENDOR_NAMESPACES)}

    @property
    def delegate_calls(self) -> int:
        return sum(len(method.delegate_calls) for method in self.model.programs)

    @property
    def workspace_bytes(self) -> int:
        methods = self.outcome.deployments
        return max((method.delegate_workspace_bytes or 0 for method in methods), default=0)


def relower_file(path: str, settings: Settings, project: Project, worker: Worker) -> Outcome:
    relowered, notices, before = None, [], []
    with closing(Original(path)) as original, Scratch() as scratch:
        with open_model(original.file) as (model, _):
            is_a_pte = model.medium is Medium.PTE
            outcome = Check(path, model, settings, project).run() if is_a_pte else None
        try:
            if outcome and not outcome.problems:
                old, before = _Checked(original.path, model, outcome), outcome.deployments
                relowered = _Relowering(old, settings, project, worker, scratch).replace(original)
        except _NotLoweredError as reason:
            notices.append(f"it was not lowered again, because {reason}")
        except (ModelError, OSError, MemoryError) as error:
            assert outcome
            outcome.problems = [f"not lowered again, and not fixed: {describe(error)}"]
            return outcome
    outcome = fix_file(path, settings, project, worker)
    outcome.relowered, outcome.notices = relowered, [*notices, *outcome.notices]
    if relowered:
        outcome.before, outcome.after = before, outcome.deployments
    return outcome


@contextmanager
def _or_else(failure: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise _NotLoweredError(f"{failure}: {error}") from None


class _Relowering:
    def __init__(
        self, old: _Checked, settings: Settings, project: Project, worker: Worker, scratch: Scratch
    ) -> None:
        self._old, self._settings, self._project = old, settings, project
        self._worker, self._scratch = worker, scratch
        named = settings.options.target
        self._target = GENERIC.most_used if named is GENERIC else named
        self._release = protocol.installed_version() or ""

    def replace(self, original: Original) -> Relowered:
        """Raises ModelError where nothing at all may be written."""
        self._check_that_it_can_be_done()
        plain, fixed = (str(self._scratch / name) for name in ("recovered.pt2", "fixed.pt2"))
        with _or_else("it cannot be recovered"):
            origins = self._worker.recover(self._old.path, plain)
        fixes = self._fix(shutil.copyfile(plain, fixed))
        try:
            new, result = self._attempt(fixed, origins, fixes)
        except _NotLoweredError as reason:
            if not fixes or isinstance(reason, _NotBetterError):
                raise
            new, result = self._attempt(plain, origins, Counter())  # a fix may be at fault
        self._write(original, new)
        return result

    def _check_that_it_can_be_done(self) -> None:
        model, settings = self._old.model, self._settings
        if not (self._release and find_spec("torch")):
            raise ModelError(f"--relower {protocol.NEEDS_TORCH}")
        wanted, installed = (
            settings.options.runtime.release_of_the_app,
            Release.parse(self._release),
        )
        if settings.named_release and installed and installed > wanted:
            advice = f"; install {wanted}" if wanted in RELEASES else ""
            raise ModelError(
                f"the installed ExecuTorch {self._release} is newer than the {wanted} that the "
                f"`executorch` setting names, which may not load what it lowers{advice}"
            )
        if why := why_not_recoverable(model):
            raise _NotLoweredError(f"it cannot be recovered: {why}")
        if settings.options.other_targets:
            raise _NotLoweredError("a file is lowered for one target, and several are named")
        if any(method.pte and method.pte.is_bundled for method in model.programs):
            raise _NotLoweredError("the test cases that are bundled with it would be lost")
        if model.external and model.external.files[1:]:
            raise _NotLoweredError("its weights are in several .ptd files")

    def _fix(self, copy: str) -> Counter[str]:
        """Applies the safe and the rounding fixes. They are verified later, all together."""
        settings = protocol.for_the_installed_release(self._settings)._replace(
            rounding_fixes=True,
            unsafe_fixes=False,
            trusted_fixes=frozenset(),
            verify=False,
            wants_page=False,
        )
        settings = settings._replace(options=settings.options._replace(target=self._target))
        outcome = fix_file(self._old.outcome.path, settings, self._project, self._worker, copy)
        return Counter(outcome.fixed)

    def _attempt(
        self, programs: str, origins: Origins, fixes: Counter[str]
    ) -> tuple[_Checked, Relowered]:
        old, target, folder = self._old, self._target, self._scratch / "new"
        folder.mkdir(exist_ok=True)
        path, recipe = str(folder / "new.pte"), self._settings.options.runtime.recipe
        with _or_else(f"lowering it for {target.name} fails"):
            self._worker.lower_again(old.path, programs, origins, target.name, recipe, path)
            fixes += self._fix(path)  # so that a second run finds nothing to fix in place
            with open_model(path) as (model, _):
                check = Check(old.outcome.path, model, self._settings, self._project)
                new = _Checked(path, model, check.run())
        if how := broken_promise(old.model, new.model):
            raise _NotLoweredError(how)
        for finding in new.outcome.findings:
            if finding.rank is Severity.ERROR and _is_new(finding, old):
                raise _NotLoweredError(f"the new file would have an error: {finding.message}")
        is_alike = work_of(new.model) == work_of(old.model)
        if is_alike and not (self._mends_an_error(new) or self._is_smaller(new)):
            raise _NotBetterError("that gives the same operators")
        times = self._times(new, programs)
        if why := self._why_no_better(new, times):
            raise _NotBetterError(why)
        return new, self._result(new, fixes, self._verify(new, programs), times)

    def _times(self, new: _Checked, programs: str) -> Times | None:
        if not self._target.runs_on_the_host:
            return None
        try:
            return self._worker.time_both(self._old.path, new.path, programs)
        except ModelError as error:
            self._verify(new, programs)  # which says best which of the two files fails
            raise ModelError(f"the files cannot be timed here: {error}") from None

    def _mends_an_error(self, new: _Checked) -> bool:
        return bool(self._old.errors - new.errors)

    def _is_smaller(self, new: _Checked) -> bool:
        return _arena_of(new.model) < _SMALLER_ARENA * _arena_of(self._old.model)

    def _why_no_better(self, new: _Checked, times: Times | None) -> str | None:
        if self._mends_an_error(new):
            return None
        if times is None:
            is_taken = new.vendors - self._old.vendors
            return None if is_taken else f"{self._target.name} takes no part of it"
        is_faster = times.speedup >= _FASTER and times.least_speedup >= _SURELY_FASTER
        if is_faster or (self._is_smaller(new) and times.speedup >= _NO_SLOWER):
            return None
        before, after = times.milliseconds
        return f"that gains too little: it took {after:.3g} ms, and takes {before:.3g} ms as it is"

    def _verify(self, new: _Checked, programs: str) -> Verification:
        step = Step(Grade.ROUNDING, [], {method.name: [] for method in new.model.programs})
        is_run = self._target.runs_on_the_host
        other = new.path if is_run else programs
        agreement = self._worker.compare_on_the_runtime(self._old.path, other, step, programs)
        if agreement.difference:
            subject = "the new file" if is_run else "the recovered program"
            raise _NotLoweredError(f"{subject} {agreement.difference}")
        if agreement.unchecked:
            raise ModelError(agreement.unchecked)
        both = (
            "both files were run" if is_run else "the recovered program and the old file were run"
        )
        gap = f"differ by at most {agreement.gap:.1e}" if agreement.gap else "match exactly"
        detail = f"{both} on {counted(agreement.inputs, 'input')}, and {gap}"
        if agreement.compared < agreement.outputs:
            detail += (
                f" in the {agreement.compared} of {agreement.outputs} outputs that are not random"
            )
        if not is_run:
            detail += f"; the new file was not run, as {self._target.name} does not run here"
            return Verification("unchecked", detail, agreement.compared)
        return Verification("close" if agreement.gap else "matched", detail, agreement.compared)

    def _result(
        self, new: _Checked, fixes: Counter[str], verification: Verification, times: Times | None
    ) -> Relowered:
        old = self._old
        left = {finding.rule for finding in new.outcome.findings}
        gone = (finding.rule for finding in old.outcome.findings if finding.rule not in left)
        kernels = (name for name in new.needs.kernels if not name.startswith("executorch_prim"))
        return Relowered(
            target=self._target.name,
            release=self._release,
            fixed=dict(Counter(gone) | fixes) or {"relower": 1},
            verification=verification,
            milliseconds=times.milliseconds if times else None,
            speedup=times.speedup if times else None,
            shape=times.shape if times else (),
            delegate_calls=(old.delegate_calls, new.delegate_calls),
            cpu_operators=(_cpu_operators_of(old.outcome), _cpu_operators_of(new.outcome)),
            arena_bytes=(_arena_of(old.model), _arena_of(new.model)),
            file_bytes=(old.model.total_bytes or 0, new.model.total_bytes or 0),
            workspace_bytes=(old.workspace_bytes, new.workspace_bytes),
            new_backends=[name for name in new.needs.backends if name not in old.needs.backends],
            new_kernels=[name for name in kernels if name not in old.needs.kernels],
        )

    def _write(self, original: Original, new: _Checked) -> None:
        """After each step, the .pte on disk finds its weights in the .ptd beside it."""
        external, folder = self._old.model.external, os.path.dirname(new.path)
        data = external and os.path.join(os.path.dirname(original.path), external.files[0])
        with original.replacement() as out, open(new.path, "rb") as contents:
            shutil.copyfileobj(contents, out)
            if data:
                _replace(data, os.path.join(folder, protocol.FOR_BOTH_FILES))
        if data:
            _replace(data, os.path.join(folder, os.path.basename(data)))


def _replace(path: str, source: str) -> None:
    with closing(Original(path)) as old, old.replacement() as out, open(source, "rb") as contents:
        shutil.copyfileobj(contents, out)


def _is_new(error: Finding, old: _Checked) -> bool:
    """A budget may stay exceeded, by another amount. Any other error has to be the very same."""
    alike = (finding for finding in old.outcome.findings if finding.rule == error.rule)
    return not any(error.is_a_figure or finding.message == error.message for finding in alike)


def _arena_of(model: Model) -> int:
    return max(method.arena_bytes or 0 for method in model.programs)


def _cpu_operators_of(outcome: Outcome) -> int:
    return sum(sum(method.cpu_operators.values()) for method in outcome.deployments)
