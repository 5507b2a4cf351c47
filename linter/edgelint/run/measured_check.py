"""Checks a model by really lowering and running it, for `--lower` and `--profile`."""

import os
import re
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import product

from edgelint.config.settings import Settings
from edgelint.disk.scratch import Scratch
from edgelint.errors import ModelError
from edgelint.findings.check import Check, Project
from edgelint.findings.corrections import LoweringResult
from edgelint.findings.deployments import deployment
from edgelint.formats.model_file import open_model
from edgelint.results import Attempt, Deployment, Outcome, Runnable
from edgelint.run.profiles import with_a_profile
from edgelint.worker.client import Worker
from edgelint.worker.journal import Journal
from edgelint.worker.protocol import NEEDS_TORCH, for_the_installed_release, installed_version
from edgelint_passes.engine.walk import Engine
from edgelint_passes.ir import Medium, Model, Op, Program
from edgelint_passes.lowering import outcomes
from edgelint_passes.lowering.releases import FIRST_WITH_A_TRACER
from edgelint_passes.rules.options import ANY_TARGET, Fidelity, Measured, worst_of
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.target import Target


def check_by_running(
    path: str,
    model: Model,
    files: Mapping[str, tuple[str, str]],
    settings: Settings,
    project: Project,
    worker: Worker,
    keep_in: Scratch | None = None,
) -> Outcome:
    """`files` gives each program's file and its name there.

    With `keep_in`, this is a base version: it is lowered, to be run beside the new one later.
    """
    installed = installed_version()
    if installed is None:
        raise ModelError(f"{'--lower' if settings.lower else '--profile'} {NEEDS_TORCH}")
    asked = settings.options.runtime.release
    settings = settings if model.medium is Medium.PTE else as_installed(settings)
    with nullcontext(keep_in) if keep_in else Scratch() as scratch:
        runs = _Runs(model, files, settings, worker, scratch)
        runs.lower(installed)
        if settings.profile and not keep_in:
            runs.profile()
    options = settings.options._replace(measured=runs.measured)
    outcome = Check(path, model, settings._replace(options=options), project).run(runs.lowered)
    outcome.runnables = runs.runnables
    outcome.notices += runs.notices
    notices = outcome.project_notices
    if runs.lowered and settings.named_release and asked != settings.options.runtime.release:
        notices.append(f"lowering uses the installed ExecuTorch {installed}, and not {asked}")
    if any(found.profile and not found.profile.instructions for found in runs.measured.values()):
        notices.append(
            f"the installed ExecuTorch {installed} has no event tracer, so only the total time is "
            f"measured, and its shares are estimates; {FIRST_WITH_A_TRACER} measures each kernel"
        )
    if model.medium is Medium.PTE and not settings.profile:
        notices.append("--lower measures nothing of a .pte, which is lowered; --profile runs it")
    return outcome


def as_installed(settings: Settings) -> Settings:
    options = for_the_installed_release(settings).options
    targets = (GENERIC.most_used if target is GENERIC else target for target in settings.targets)
    first, *others = dict.fromkeys(targets)
    return settings._replace(options=options._replace(target=first, other_targets=tuple(others)))


def uses_of(facts: Deployment) -> list[int | None]:
    """What a real .pte uses of each budget."""
    memory = facts.arena_bytes, facts.delegate_scratch_bytes, facts.delegate_persistent_bytes
    kernels = sum(facts.cpu_operators.values())
    return [facts.file_bytes, sum(filter(None, memory)), facts.delegate_calls, kernels]


class _Runs:
    """What lowering and running showed of one model. Most tables are by target and program."""

    def __init__(
        self,
        model: Model,
        files: Mapping[str, tuple[str, str]],
        settings: Settings,
        worker: Worker,
        scratch: Scratch,
    ) -> None:
        self._files, self._settings, self._worker, self._scratch = files, settings, worker, scratch
        self._programs = [program for program in model.programs if not program.is_getter]
        self._origins: dict[Runnable, dict[int, list[str]]] = {}
        self.lowered: dict[tuple[Target, str], LoweringResult] = {}
        self.measured: dict[tuple[str, str], Measured] = {}
        self.runnables: dict[tuple[str, str], Runnable] = {}
        self.notices: list[str] = []
        for program in self._programs if settings.profile else ():
            if program.pte:
                self.runnables[ANY_TARGET, program.name] = Runnable(*files[program.name])
            elif program.is_lowered:
                self.notices.append(f"{program.name} was not profiled: make a .pte of it for that")

    def lower(self, installed: str) -> None:
        programs = [program for program in self._programs if not program.is_lowered]
        for number, (settings, program) in enumerate(product(self._settings.by_target, programs)):
            target, name = settings.options.target, program.name
            (folder := self._scratch / f"lowered {number}").mkdir()
            try:
                truth = self._truth(program, settings, str(folder))
            except ModelError as error:
                self.notices.append(f"{name} was not lowered, so this is a prediction: {error}")
                self.measured[target.name, name] = Measured(self._fidelity(program, None))
                continue
            facts = truth.deployment._replace(release=installed)
            self.lowered[target, name] = truth._replace(deployment=facts)
            if not target.runs_on_the_host:
                advice = "; --profile-from reads a device's ETDump" * settings.profile
                self.notices.append(
                    f"{name} was only lowered for {target.name}, and nothing was run{advice}"
                )

    def profile(self) -> None:
        is_alone = len(self._programs) == 1
        for key, runnable in self.runnables.items():
            earlier = _earlier(key, self._settings.earlier_runnables, is_alone)
            found, origins = self.measured.get(key, Measured()), self._origins.get(runnable)
            self.measured[key], why_not = with_a_profile(
                found, runnable, earlier, origins, self._worker
            )
            self.notices += [f"{key[1]} {why_not}"] if why_not else []

    def _fidelity(self, program: Program, pte: str | None) -> Fidelity | None:
        try:
            if any(node.op is Op.DEQUANTIZE for node in program.graph):
                return self._worker.measure(*self._files[program.name], pte)
        except ModelError as error:
            notice = f"the quantization of {program.name} was not measured: {error}"
            self.notices += [notice] if notice not in self.notices else []
        return None

    def _truth(self, program: Program, settings: Settings, folder: str) -> LoweringResult:
        options, journal, stages = settings.options, Journal(folder), outcomes.Outcome
        key, recipe = (options.target.name, program.name), options.runtime.recipe
        attempt = self._worker.deploy(*self._files[program.name], key[0], folder, recipe)
        if any(map(options.runtime.links, re.findall(r"\w+::\w+", attempt.message))):
            raise ModelError("the runtime here lacks one of the custom kernels")
        has_run = attempt.outcome in (stages.RUNS, stages.WRONG_RESULTS)
        fidelity = self._fidelity(program, journal.pte if has_run else None)
        if _is_only_rounding(attempt, fidelity):
            attempt = Attempt(stages.RUNS)
        elif attempt.outcome is stages.WRONG_RESULTS and fidelity and fidelity.in_torch:
            # That is the backend's fault, and not the quantization's.
            fidelity = fidelity._replace(outputs=fidelity.in_torch, in_torch=None)
        self.measured[key] = Measured(fidelity)
        facts = Deployment(*key, "lowered", attempt.outcome.value, None, recipe=recipe.value)
        if attempt.outcome is stages.FAILS_TO_LOWER or not os.path.exists(journal.pte):
            return LoweringResult(attempt, facts, None)
        with open_model(journal.pte) as (lowered, _):
            engine = Engine(lowered, settings.rules, options)
            matches = [located.match for located in engine.analyse()]
            counted = deployment(engine.graphs[lowered.programs[0]], ())
        if settings.profile:
            self.measured[key] = Measured(fidelity, uses=uses_of(counted))
        if settings.profile and has_run:
            samples = journal.samples if os.path.exists(journal.samples) else None
            self.runnables[key] = runnable = Runnable(journal.pte, "forward", samples)
            self._origins[runnable] = journal.origins
        facts = counted._replace(
            target=facts.target,
            program=facts.program,
            outcome=facts.outcome,
            unknown=None,
            recipe=facts.recipe,
            milliseconds=attempt.milliseconds,
        )
        return LoweringResult(attempt, facts, matches)


def _earlier(
    key: tuple[str, str], runnables: Mapping[tuple[str, str], Runnable], is_alone: bool
) -> Runnable | None:
    """The base version of a program on a target. A sole method may have been renamed."""
    targets, names = ({pair[side] for pair in runnables} for side in (0, 1))
    target = next(iter(targets)) if len(targets) == 1 else key[0]
    return runnables.get((target, next(iter(names)) if is_alone and len(names) == 1 else key[1]))


def _is_only_rounding(attempt: Attempt, fidelity: Fidelity | None) -> bool:
    """Whether "wrong results" are within the quantization noise.

    A deep quantized model differs between two runtimes about as much as from its float reference.
    """
    worst = fidelity and worst_of(fidelity.in_torch or fidelity.outputs)
    if attempt.outcome is not outcomes.Outcome.WRONG_RESULTS or not (fidelity and worst):
        return False
    is_no_worse = fidelity.in_torch and fidelity.worst and fidelity.worst[1] >= worst[1]
    return bool(is_no_worse) or max(attempt.errors, default=1) < min(2 * 10 ** (-worst[1] / 20), 1)
