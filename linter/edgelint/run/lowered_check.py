"""Checks a model by really lowering it, for `--lower`."""

import os
import re
import tempfile
from collections.abc import Mapping
from itertools import product

from edgelint.config.settings import Settings
from edgelint.errors import ModelError
from edgelint.findings.check import Check, Project
from edgelint.findings.corrections import LoweringResult
from edgelint.findings.deployments import deployment
from edgelint.formats.model_file import open_model
from edgelint.results import Attempt, Deployment, Outcome
from edgelint.worker.client import Worker
from edgelint.worker.journal import Journal
from edgelint.worker.protocol import NEEDS_TORCH, for_the_installed_release, installed_version
from edgelint_passes.engine.walk import Engine
from edgelint_passes.ir import Model, Op
from edgelint_passes.lowering import outcomes
from edgelint_passes.rules.options import Fidelity
from edgelint_passes.targets.catalogue import GENERIC


def check_by_lowering(
    path: str,
    model: Model,
    files: Mapping[str, tuple[str, str]],
    settings: Settings,
    project: Project,
    worker: Worker,
) -> Outcome:
    """Lowers and checks a model. `files` gives each program's file and its name there."""
    installed = installed_version()
    if installed is None:
        raise ModelError(f"--lower {NEEDS_TORCH}")
    asked, settings = settings.options.runtime.release, _as_installed(settings)
    lowered_results, notices = {}, []
    to_lower = (program for program in model.programs if not program.is_lowered)
    programs = [program.name for program in to_lower if not program.is_getter]
    fidelity = {}
    for program in (program for program in model.programs if program.name in programs):
        try:
            if any(node.op is Op.DEQUANTIZE for node in program.graph):
                fidelity[program.name] = worker.measure(*files[program.name])
        except ModelError as error:
            notices.append(f"the quantization of {program.name} was not measured: {error}")
    settings = settings._replace(options=settings.options._replace(fidelity=fidelity))
    for one, name in product(settings.by_target, programs):
        target = one.options.target
        try:
            truth = _truth(name, *files[name], one, worker)
        except ModelError as error:
            notices.append(f"{name} was not lowered, so this is a prediction: {error}")
            continue
        measured = truth.deployment._replace(release=installed)
        lowered_results[target, name] = truth._replace(deployment=measured)
        if not target.runs_on_the_host:
            notices.append(f"{name} was only lowered for {target.name}, and nothing was run")
    outcome = Check(path, model, settings, project).run(lowered_results)
    for index, facts in enumerate(outcome.deployments):
        outcome.deployments[index] = facts._replace(fidelity=fidelity.get(facts.program))
    outcome.notices += notices
    if lowered_results and settings.named_release and asked != settings.options.runtime.release:
        notice = f"--lower uses the installed ExecuTorch {installed}, and not {asked}"
        outcome.project_notices.append(notice)
    return outcome


def _as_installed(settings: Settings) -> Settings:
    options = for_the_installed_release(settings).options
    targets = (GENERIC.most_used if target is GENERIC else target for target in settings.targets)
    first, *others = dict.fromkeys(targets)
    return settings._replace(options=options._replace(target=first, other_targets=tuple(others)))


def _is_only_rounding(attempt: Attempt, fidelity: Fidelity | None) -> bool:
    """Whether "wrong results" are within the quantization noise.

    A deep quantized model differs between two runtimes about as much as from its float reference.
    """
    if attempt.outcome is not outcomes.Outcome.WRONG_RESULTS or not (fidelity and fidelity.worst):
        return False
    return max(attempt.errors, default=1) < min(2 * 10 ** (-fidelity.worst[1] / 20), 1)


def _truth(
    program: str, file: str, name: str, settings: Settings, worker: Worker
) -> LoweringResult:
    options = settings.options
    with tempfile.TemporaryDirectory(prefix="edgelint-") as folder:
        attempt = worker.deploy(file, name, options.target.name, folder, options.runtime.recipe)
        pte = Journal(folder).pte
        if _is_only_rounding(attempt, options.fidelity.get(program)):
            attempt = Attempt(outcomes.Outcome.RUNS)
        if any(map(options.runtime.links, re.findall(r"\w+::\w+", attempt.message))):
            raise ModelError("the runtime here lacks one of the custom kernels")
        facts = Deployment(options.target.name, program, "lowered", attempt.outcome.value, None)
        facts = facts._replace(recipe=options.runtime.recipe.value)
        if attempt.outcome is outcomes.Outcome.FAILS_TO_LOWER or not os.path.exists(pte):
            return LoweringResult(attempt, facts, None)
        with open_model(pte) as (lowered, _):
            engine = Engine(lowered, settings.rules, options)
            matches = [located.match for located in engine.analyse()]
            counted = deployment(engine.graphs[lowered.programs[0]], ())
    facts = counted._replace(
        target=facts.target,
        program=program,
        outcome=facts.outcome,
        unknown=None,
        recipe=facts.recipe,
        milliseconds=attempt.milliseconds,
    )
    return LoweringResult(attempt, facts, matches)
