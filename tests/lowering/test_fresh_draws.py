"""The forecast on a seeded draw that no observation holds, against the newest release itself."""

import re
import subprocess
import sys

import pytest

from helpers import ROOT


@pytest.mark.slow
def test_no_working_model_gets_an_error_and_most_failures_do():
    options = ["7", "--operators", "80", "--networks", "4", "--targets", "xnnpack"]
    command = [sys.executable, ROOT / "scripts/judge_forecast.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for mark, least in (("failures caught", 8), ("delegate calls exact", 21)):
        scores = re.findall(rf"{mark} (\d+)/(\d+)", done.stdout)
        held, tried = (sum(map(int, column)) for column in zip(*scores, strict=True))
        assert tried >= least
        assert held >= 0.9 * tried, done.stdout
