"""Compares a model with its fixed versions by running them. Sampling is evidence, not proof."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from edgelint.child.protocol import Stage
from edgelint.errors import ModelError, describe
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.loading import StoredProgram, deserialize, stored_programs, tensor_of
from edgelint.pytorch.verify.decoding import conversation, fused_attentions
from edgelint.pytorch.verify.observing import (
    Observation,
    differences,
    distance,
    observe,
    outputs_in_turn,
)
from edgelint.pytorch.verify.tolerances import beyond_rounding, no_longer_finite, tolerance_for
from edgelint.pytorch.verify.trials import SATURATING, trials
from edgelint_passes.ir.model import Boundary, Program
from edgelint_passes.rules.match import Grade
from edgelint_passes.wording import counted

Gaps = dict[Grade, float]  # the largest difference after each stage, on one input


class Differed(Exception):
    def __init__(self, stage: int, detail: str) -> None:
        self.stage, self.detail = stage, detail


class Candidate(NamedTuple):
    stage: int
    grade: Grade
    program: Any
    boundaries: list[Boundary]


class Trial(NamedTuple):
    description: str
    arguments: list[Any]
    expected: Observation


def verify(path: str, stages: list[Stage], inputs: str | None) -> tuple[str, str, int]:
    """The outcome, a sentence, and the stage that differed. Raises ModelError if it cannot tell."""
    gaps: list[Gaps] = []
    refusal = None
    with stored_programs(path) as programs:
        for stored in programs.values():
            try:
                gaps += (
                    _compare(stored, stages, inputs)
                    if stored.members.graph in stages[-1].graphs
                    else []
                )
            except Differed as difference:
                return "differed", difference.detail, difference.stage
            except ModelError as error:  # another program may still show a difference
                refusal = error
    if refusal:
        raise refusal
    return *_verdict(gaps, stages[-1]), 0


def _verdict(gaps: list[Gaps], last: Stage) -> tuple[str, str]:
    tried = f"{counted(len(gaps), 'input')} in PyTorch"
    gap = max(each.get(last.grade, 0) for each in gaps)
    if "kv-cache" in last.rules:
        calls = counted(sum(last.grade in each for each in gaps), "call")
        within = (
            f"the results are within rounding over {calls} in PyTorch, to the end of the context"
        )
        return "close", f"{within}, and the largest difference was {gap:.3g}"
    if not gap:
        return "matched", f"the results matched exactly on {tried}"
    largest = f"the largest difference on {tried} was {gap:.3g}"
    if last.grade is Grade.ROUNDING:
        return "close", f"the results are within rounding, and {largest}"
    return "changed", f"with {' and '.join(last.rules)} {largest}"


def _compare(stored: StoredProgram, stages: list[Stage], inputs: str | None) -> list[Gaps]:
    graph, name, state = stored.graph(), stored.members.name, stored.state()
    original, samples = deserialize(graph, state), stored.samples()
    state |= {name: tensor_of(each) for name, each in stages[-1].constants.items()}
    candidates, gaps = [], list[Gaps]()
    for index, stage in enumerate(stages):
        try:
            if fixed := stage.graphs.get(stored.members.graph):
                # The original has passed the screening, so any llama operator is the fix's own.
                is_decoding = "kv-cache" in stage.rules
                loaded = deserialize(fixed, state, will_run=not is_decoding)
                candidate = Candidate(index, stage.grade, loaded, stage.boundaries.get(name, []))
                after = read_program(name, parse_json(fixed, name))
                if fused_attentions(after):
                    gaps += _converse(candidate, original, after, samples)
                else:
                    candidates.append(candidate)
        except ModelError as error:
            raise Differed(index, f"left a program that does not load ({error})") from None
    program = read_program(name, parse_json(graph, name))
    failure, tolerance = "", tolerance_for(program)
    for description, arguments in trials(program, samples, inputs) if candidates else ():
        try:
            trial = Trial(description, arguments, observe(original, arguments, []))
        except (ModelError, MemoryError):
            raise
        except Exception as error:  # the model does not accept this input
            failure = failure or describe(error)
            continue
        gaps.append({each.grade: _try(each, original, trial, tolerance) for each in candidates})
    if not gaps:
        raise ModelError(f"the model does not run even before the fix ({failure})")
    return gaps


def _converse(
    candidate: Candidate, original: Any, program: Program, samples: Any
) -> Iterator[Gaps]:
    calls, tolerance = list(conversation(program, samples)), tolerance_for(program)
    answers = (outputs_in_turn(each, calls) for each in (original, candidate.program))
    for number, (expected, found) in enumerate(zip(*answers, strict=True), 1):
        pairs = list(zip(expected, found, strict=True))
        if gap := max(beyond_rounding(tolerance, *each) for each in pairs):
            raise Differed(candidate.stage, f"differed in call {number} of decoding, by {gap:.3g}")
        yield {candidate.grade: max(distance(*each) for each in pairs)}


def _try(candidate: Candidate, original: Any, trial: Trial, tolerance: float) -> float:
    description, arguments, expected = trial
    # Such inputs saturate a softmax, where the last bit of a score decides the whole result.
    is_saturated = candidate.grade is Grade.ROUNDING and description in SATURATING
    try:
        found = observe(candidate.program, arguments, candidate.boundaries)
    except MemoryError:
        raise
    except Exception as error:
        if "allocate memory" in str(error):
            raise MemoryError from None
        raise Differed(candidate.stage, f"fails on {description} ({describe(error)})") from None
    difference = None
    if candidate.grade is Grade.SAFE:
        difference = next(differences(expected, found), None)
    else:  # it may have dropped state that it folded
        expected = {name: sight for name, sight in expected.items() if name in found}
    if candidate.grade is Grade.ROUNDING:
        measure = no_longer_finite if is_saturated else partial(beyond_rounding, tolerance)
        difference = next(differences(expected, found, measure), None)
    if difference and any(differences(trial.expected, observe(original, arguments, []))):
        raise ModelError("the model gives other results each time that it is run")
    if difference:
        raise Differed(candidate.stage, f"differed on {description}: {difference}")
    results = [name for name in expected if not (is_saturated or name.startswith("input"))]
    return max((distance(expected[name].value, found[name].value) for name in results), default=0)
