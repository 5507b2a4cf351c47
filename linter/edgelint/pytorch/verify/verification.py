"""Compares a model with its fixed versions by running them. Sampling is evidence, not proof."""

from typing import Any, NamedTuple

from edgelint.child.protocol import Stage
from edgelint.errors import ModelError, describe
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.loading import StoredProgram, deserialize, stored_programs
from edgelint.pytorch.verify.observing import Observation, differences, distance, observe
from edgelint.pytorch.verify.trials import trials
from edgelint_passes.ir.model import Boundary
from edgelint_passes.wording import counted


class Differed(Exception):
    def __init__(self, stage: int, detail: str) -> None:
        self.stage, self.detail = stage, detail


class Candidate(NamedTuple):
    stage: int
    is_risky: bool
    program: Any
    boundaries: list[Boundary]


def verify(path: str, stages: list[Stage]) -> tuple[str, str, int]:
    """The outcome, a sentence, and the stage that differed. Raises ModelError if it cannot tell."""
    gaps: list[float] = []
    refusal = None
    with stored_programs(path) as programs:
        for stored in programs.values():
            try:
                gaps += (
                    _compare(stored, stages) if stored.members.graph in stages[-1].graphs else []
                )
            except Differed as difference:
                return "differed", difference.detail, difference.stage
            except ModelError as error:  # another program may still show a difference
                refusal = error
    if refusal:
        raise refusal
    tried = counted(len(gaps), "input")
    if not stages[-1].is_risky:
        return "matched", f"the results matched exactly on {tried}", 0
    safe = "the safe fixes matched exactly, and " if stages[1:] else ""
    unsafe = " and ".join(stages[-1].rules)
    return (
        "matched",
        f"{safe}with {unsafe} the largest difference on {tried} was {max(gaps):.3g}",
        0,
    )


def _compare(stored: StoredProgram, stages: list[Stage]) -> list[float]:
    """For each input that was tried, the largest difference that an unsafe fix made."""
    graph, name, state = stored.graph(), stored.members.name, stored.state()
    original, samples = deserialize(graph, state), stored.samples()
    candidates = []
    for index, stage in enumerate(stages):
        try:
            if fixed := stage.graphs.get(stored.members.graph):
                boundaries = stage.boundaries.get(name, [])
                candidates.append(
                    Candidate(index, stage.is_risky, deserialize(fixed, state), boundaries)
                )
        except ModelError as error:
            raise Differed(index, f"left a program that does not load ({error})") from None
    gaps, failure = [], ""
    for description, arguments in trials(read_program(name, parse_json(graph, name)), samples):
        try:
            expected = observe(original, arguments, [])
        except (ModelError, MemoryError):
            raise
        except Exception as error:  # the model does not accept this input
            failure = failure or describe(error)
            continue
        gaps.append(
            max(_try(each, original, arguments, expected, description) for each in candidates)
        )
    if not gaps:
        raise ModelError(f"the model does not run even before the fix ({failure})")
    return gaps


def _try(
    candidate: Candidate,
    original: Any,
    arguments: list[Any],
    expected: Observation,
    description: str,
) -> float:
    try:
        found = observe(candidate.program, arguments, candidate.boundaries)
    except MemoryError:
        raise
    except Exception as error:
        if "allocate memory" in str(error):
            raise MemoryError from None
        raise Differed(candidate.stage, f"fails on {description} ({describe(error)})") from None
    if candidate.is_risky:
        results = (name for name in expected if not name.startswith("input"))
        return max(
            (distance(expected[name].value, found[name].value) for name in results), default=0
        )
    difference = next(differences(expected, found), None)
    if difference and any(differences(expected, observe(original, arguments, []))):
        raise ModelError("the model gives other results each time that it is run")
    if difference:
        raise Differed(candidate.stage, f"differed on {description}: {difference}")
    return 0
