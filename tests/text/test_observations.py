"""Replays what scripts/probe_lowering.py saw against the forecast."""

from collections import Counter, defaultdict
from functools import cache
from unittest import mock

import pytest

from edgelint_passes.lowering.conditions import Conditions
from edgelint_passes.lowering.kernel_faults import FAULTS
from edgelint_passes.lowering.outcomes import Failure
from edgelint_passes.lowering.releases import RELEASES
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.targets import tosa
from edgelint_passes.targets.catalogue import BACKENDS
from helpers import ROOT
from probes import notation, scores

TOPICS = ("kernels", "xnnpack", "devices", "samples")
# The notation has no form for the first two, and lowering alone does not show the last.
# tests/lowering has their tests.
TESTED_APART = {"loop", "scales_that_were_never_set", "integers_without_a_shader"}


def observations(topic):
    text = (ROOT / f"tests/observations/{topic}.txt").read_text(encoding="utf-8")
    return list(notation.read(text))


def known_misses(topic):
    """The (mark, case, target, release) of each miss that known-misses.txt lists for a topic."""
    lines = (ROOT / "tests/observations/known-misses.txt").read_text(encoding="utf-8").splitlines()
    for line in lines:
        if line and not line.startswith("#"):
            listed_topic, mark, case, where = line.split(" | ")
            assert listed_topic in TOPICS, line
            target, *releases = where.split()
            if listed_topic == topic:
                yield from ((mark, case, target, str(release)) for release in releases or RELEASES)


@cache
def replayed(topic):
    """The score, what it missed, and each condition's answers where the forecast was right."""
    score, missed, answers, asked = scores.Score(), defaultdict(list), defaultdict(set), []
    first = Conditions.first

    def recording(self, node, release, among=None):
        for condition in self.about(node, release) if among is None else among:
            asked.append((condition.check, bool(condition.check(node))))
        return first(self, node, release, among)

    with mock.patch.object(Conditions, "first", recording):
        for observation in observations(topic):
            program = observation.program()
            for seen in observation.seen:
                asked.clear()
                marks = score.add(scores.forecast_for(program, seen), seen)
                for mark in marks:
                    missed[mark].append((observation.name, seen.target, seen.release))
                for check, answer in [] if set(marks) - {scores.ARENA} else asked:
                    answers[check].add(answer)
    return score, missed, answers


@pytest.mark.parametrize("topic", TOPICS)
def test_no_working_model_gets_an_error(topic):
    score, missed, _ = replayed(topic)
    assert score.tried[scores.NO_ERROR] > 100
    assert missed[scores.NO_ERROR] == []


@pytest.mark.parametrize("topic", TOPICS[:-1])
def test_each_failure_of_a_written_case_is_caught(topic):
    assert replayed(topic)[1][scores.CAUGHT] == []


@pytest.mark.parametrize("topic", TOPICS)
def test_the_forecast_misses_exactly_what_is_listed(topic):
    _, missed, _ = replayed(topic)
    found = Counter((mark, *miss) for mark, misses in missed.items() for miss in misses)
    known = Counter(known_misses(topic))
    differences = [
        f"{change}: {topic} | {mark} | {case} | {target} {release}"
        for change, misses in (("new miss", found - known), ("no longer missed", known - found))
        for mark, case, target, release in misses.elements()
    ]
    assert not differences, "\n".join(
        ["Against tests/observations/known-misses.txt:", *differences]
    )


def test_each_condition_was_seen_from_both_sides():
    backends = [backend for target in BACKENDS.values() for backend in target.backends(Runtime())]
    lists = [
        FAULTS,
        tosa.on_floats,
        tosa.on_ethos_u,
        tosa.on_u55,
        *(listed for backend in backends for listed in (backend.supports, backend.faults)),
    ]
    checks = {condition.check for listed in lists for condition in listed}
    sides = {check: set().union(*(replayed(t)[2][check] for t in TOPICS)) for check in checks}
    always = {check for check in checks if check.__annotations__["return"] is Failure}
    lacking = [check for check in checks if sides[check] != {True, check in always}]
    assert [f"{n.__module__}.{n.__name__}" for n in lacking if n.__name__ not in TESTED_APART] == []


def test_each_target_was_probed_with_each_release():
    cases = (case for topic in TOPICS for case in observations(topic))
    probed = {(seen.target, seen.release) for case in cases for seen in case.seen}
    names = BACKENDS.keys() - {"ethos-u"}  # another name of the U85
    assert {(name, str(release)) for name in names for release in RELEASES} <= probed
