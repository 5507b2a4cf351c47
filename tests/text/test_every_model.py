"""What holds of every rule, on the thousands of graphs that were observed."""

from pathlib import Path

import pytest

from edgelint.config.settings import combine
from edgelint.findings import baseline
from edgelint.findings.check import Check, Project
from edgelint.results import Report
from edgelint_passes.ir import Medium, Model
from edgelint_passes.ir.parser import parse_program
from helpers import ROOT
from probes import notation

TOPICS = ("kernels", "xnnpack", "devices", "samples")
LARGE_ARENA = """
    input %x: float32[8192, 8192]
    %y: float32[8192, 8192] = aten.erf.default(%x)
    %z: float32[8192, 8192] = aten.atan2.default(%x, %y)
    return %z
"""


def outcome_of(program, **layer):
    model = Model([program], Medium.ARCHIVE, "text")
    outcome = Check("model.pt2", model, combine([layer]), Project()).run()
    assert outcome.problems == []
    return outcome


def rules_that_a_baseline_silences(program, target):
    Path("model.pt2").touch()
    Path("accepted.json").unlink(missing_ok=True)
    given = outcome_of(program, target=target, executorch="1.4")
    if given.findings:
        baseline.write("accepted.json", Report([given]))
        again = outcome_of(program, target=target, executorch="1.4", baseline="accepted.json")
        assert (again.findings, again.project_notices) == ([], [])
    return {finding.rule for finding in given.findings}


@pytest.mark.parametrize("topic", TOPICS)
def test_no_rule_or_fix_crashes_and_a_baseline_silences_each(topic):
    text, rules = (ROOT / f"tests/observations/{topic}.txt").read_text(encoding="utf-8"), set()
    for observation in notation.read(text):
        for target in {seen.target.partition("/")[0] for seen in observation.seen}:
            rules |= rules_that_a_baseline_silences(observation.program(), target)
    assert len(rules) >= 8


def test_a_baseline_accepts_an_arena_that_several_tensors_make_large():
    assert "large-arena" in rules_that_a_baseline_silences(parse_program(LARGE_ARENA), "portable")


CHANNELS_LAST_PAD = """
    input %x: float32[1, 4, 8, 8] strides [256, 1, 32, 4]
    %y: float32[1, 4, 8, 10] strides [320, 1, 40, 4] = aten.constant_pad_nd.default(%x, pad=[1, 1])
    return %y
"""


@pytest.mark.parametrize(
    ("release", "severities"),
    [({}, ["warning"]), ({"executorch": "1.5"}, ["error"]), ({"executorch": "1.6"}, [])],
)
def test_a_wrong_result_of_earlier_releases_is_a_warning_unless_one_is_named(release, severities):
    outcome = outcome_of(
        parse_program(CHANNELS_LAST_PAD), target="portable", select=["deploy"], **release
    )
    assert [finding.severity for finding in outcome.findings] == severities
    if not release:
        assert "in ExecuTorch 1.4 and 1.5 and not in later" in outcome.findings[0].message
