"""Fixes one file: edit, verify, write beside it, validate, and only then replace it."""

import gc
import importlib.util
from collections import Counter
from contextlib import closing
from typing import IO, NamedTuple

from edgelint.checking import Check, Project, own_fault
from edgelint.errors import ModelError, describe
from edgelint.formats import ModelFile, io_record, open_regular, read_model
from edgelint.formats.archive import Archive
from edgelint.formats.archive_writer import rewrite
from edgelint.formats.program_writer import write_program
from edgelint.formats.pt2 import locate_programs
from edgelint.pytorch import NEEDS_TORCH
from edgelint.pytorch.worker_client import Stage, Worker
from edgelint.replacing import Original, syncing
from edgelint.report.graph_text import graph_lines, unified_diff
from edgelint.results import Outcome, Verification
from edgelint.settings import Settings
from edgelint_passes.edits import Precompute
from edgelint_passes.findings import Finding
from edgelint_passes.model import Boundary, Medium, Model


class Plan(NamedTuple):
    """A fix that is worked out, but not yet written. It keeps no graph alive."""

    outcome: Outcome
    stages: list[Stage]  # after the safe fixes, and after the unsafe ones
    outline: list[object]


def fix_file(path: str, settings: Settings, project: Project, worker: Worker) -> Outcome:
    with closing(Original(path)) as original:
        file = read_model(original.file)
        if file.model.medium is not Medium.ARCHIVE or file.archive is None:
            return _left_alone(path, file.model, settings, project)
        archive, plan = file.archive, _plan(path, file, settings, project)
        del file
        if not plan.stages and not plan.outcome.problems:
            return plan.outcome
        problems = plan.outcome.problems
        if not problems:
            try:
                _carry_out(plan, original, archive, settings, project, worker)
                return plan.outcome
            except (ModelError, OSError, MemoryError) as error:
                problems = [describe(error)]
    with open_regular(path) as untouched:
        outcome = Check(path, read_model(untouched).model, settings, project).run()
    outcome.problems = [f"not fixed: {problem}" for problem in problems]
    outcome.verification = plan.outcome.verification
    return outcome


def preview_fix(path: str, settings: Settings, project: Project) -> Outcome:
    with open_regular(path) as stream:
        file = read_model(stream)
        if file.model.medium is not Medium.ARCHIVE:
            return _left_alone(path, file.model, settings, project)
        outcome, before = Check(path, file.model, settings, project).run(), graph_lines(file.model)
        outcome.problems = _plan(path, file, settings, project).outcome.problems
        outcome.diff = unified_diff(before, graph_lines(file.model), path, f"{path} (fixed)")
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


def _plan(path: str, file: ModelFile, settings: Settings, project: Project) -> Plan:
    check = Check(path, file.model, settings, project)
    engine = check.engine

    def is_wanted(finding: Finding, risky: bool) -> bool:
        fix = finding.fix
        if not fix or (fix.risk and not risky) or isinstance(fix.edits[0], Precompute):
            return False
        return settings.allows_fix(finding) and not check.silencer.is_silenced(finding)

    stages = []
    # The safe fixes go first and alone, so that verification can hold them to exact results.
    for risky in (False, True) if settings.unsafe_fixes or settings.trusted_fixes else (False,):
        done = len(engine.fixed)
        remaining = engine.fix(lambda finding: is_wanted(finding, risky))  # noqa: B023
        if len(engine.fixed) > done and not engine.faults:
            rules = list(dict.fromkeys(engine.fixed[done:]))
            stages.append(Stage(rules, risky, _graphs(file), _boundaries(file.model)))
    outcome = check.outcome(remaining)
    outcome.fixed = dict(Counter(engine.fixed))
    return Plan(outcome, stages, _outline(file.model))


def _graphs(file: ModelFile) -> dict[str, bytes]:
    located = locate_programs(file.archive) if file.archive else []
    return {
        members.graph: write_program(program, quotes_infinity=not members.is_flat)
        for members, program in zip(located, file.model.programs, strict=True)
        if program.is_edited
    }


def _boundaries(model: Model) -> dict[str, list[Boundary]]:
    return {each.name: list(each.new_boundaries) for each in model.programs if each.new_boundaries}


def _outline(model: Model) -> list[object]:
    return [
        (
            [hash((node.op, *(value.name for value in node.inputs))) for node in program.nodes],
            [(side, position, str(value.type)) for side, position, value in program.boundary()],
        )
        for program in model.programs
    ]


def _carry_out(
    plan: Plan,
    original: Original,
    archive: Archive,
    settings: Settings,
    project: Project,
    worker: Worker,
) -> None:
    final = plan.stages[-1]
    replacements = final.graphs | _boundary_members(
        archive, final.boundaries, original.path, worker
    )
    verification = plan.outcome.verification = _verify(plan, original, settings, project, worker)
    if verification and verification.outcome == "differed":
        raise ModelError(verification.detail)
    if verification and verification.outcome == "unchecked" and settings.verify:
        raise ModelError(f"could not check the fix: {verification.detail}")
    gc.collect(0)  # frees the first graph before the second is read
    with original.replacement() as out:
        rewrite(archive, replacements, out)
        with syncing(out):
            _validate(out, plan)
    plan.outcome.remarks += [
        f"{side} {position} ({name}) is now {using.dtype}, with scale {using.scale!r} "
        f"and zero point {using.zero_point}"
        for boundaries in final.boundaries.values()
        for side, position, name, using in boundaries
    ]


def _boundary_members(
    archive: Archive, boundaries: dict[str, list[Boundary]], path: str, worker: Worker
) -> dict[str, bytes]:
    members = {}
    located = [each for each in locate_programs(archive) if each.name in boundaries]
    for each in located:
        inputs = [boundary for boundary in boundaries[each.name] if boundary.side == "input"]
        if (
            inputs
            and each.sample_inputs in archive.members
            and archive.members[each.sample_inputs].file_size
        ):
            if not importlib.util.find_spec("torch"):
                raise ModelError(f"float-io has to convert the sample inputs, which {NEEDS_TORCH}")
            members[each.sample_inputs] = worker.quantize_samples(path, each.name, inputs)
    if located:
        name = f"{located[0].extra_folder}/{io_record.NAME}"
        members[name] = io_record.updated(
            archive.read(name) if name in archive.members else None, boundaries
        )
    return members


def _verify(
    plan: Plan, original: Original, settings: Settings, project: Project, worker: Worker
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
        stages = _plan(plan.outcome.path, read_model(original.file), alone, project).stages
        if stages and (found := worker.verify(original.path, stages)[0]).outcome == "differed":
            suspects, verdict = [rule], found
            break
    return verdict._replace(detail=f"the fix of {' and '.join(suspects)} {verdict.detail}")


def _validate(written: IO[bytes], plan: Plan) -> None:
    try:
        is_as_planned = _outline(read_model(written).model) == plan.outline
    except ModelError as error:
        raise ModelError(own_fault(f"the fixed file cannot be read back: {error}")) from None
    if not is_as_planned:
        raise ModelError(own_fault("the fixed file does not hold the fixed graph"))
