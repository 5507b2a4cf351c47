"""The cost model against the tracer, on models that it was not fitted to.

Each figure is a ratio within one run, so the speed of the machine does not count.
"""

import json
import statistics

import pytest
import torch
from torch import nn

import releases
from exports import export, noise
from helpers import in_subprocess, report
from toolchain import lower


def mobile():
    layers = [nn.Conv2d(3, 24, 3, 2, 1), nn.Hardswish(), nn.Conv2d(24, 72, 1), nn.ReLU6()]
    layers += [nn.Conv2d(72, 72, 5, 2, 2, groups=72), nn.ReLU6(), nn.Conv2d(72, 40, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)), noise(1, 3, 112, 112)


def decoder():
    layers = [nn.Conv2d(24, 12, 3, padding=1), nn.GroupNorm(3, 12), nn.Upsample(scale_factor=2)]
    return nn.Sequential(*layers, nn.Conv2d(12, 3, 3), nn.Tanh()), noise(1, 24, 60, 60)


def encoder():
    return nn.TransformerEncoderLayer(96, 6, 192, batch_first=True), noise(1, 150, 96)


@pytest.mark.slow
def test_times_and_shares_answer_to_the_profile(project):
    for build in (mobile, decoder, encoder):
        for target in ("portable", "xnnpack"):
            torch.manual_seed(0)
            model, sample = build()
            lowered = lower(export(model.eval(), sample), target).to_executorch()
            (project / f"{build.__name__}.{target}.pte").write_bytes(lowered.buffer)
    environment = releases.environment_for(releases.NAMES[-1])
    done = in_subprocess("--profile", "--output-format", "json", env=environment)
    pairs = zip(report()["models"], json.loads(done.out)["models"], strict=True)
    ratios, overlaps = [], []
    for (estimated,), (measured,) in ((a["forecasts"], b["forecasts"]) for a, b in pairs):
        assert measured["time_shares_basis"] == "measured"
        ratios.append(estimated["milliseconds"] / measured["milliseconds"])
        shares = estimated["time_shares"]
        overlaps.append(
            sum(min(n, shares.get(name, 0)) for name, n in measured["time_shares"].items())
        )
    host = statistics.median(ratios)
    # Wider than the benchmark's limits, as other tests run on the other core.
    assert sum(1 / 2 <= ratio / host <= 2 for ratio in ratios) >= 5, ratios
    assert sum(overlap >= 0.75 for overlap in overlaps) >= 5, overlaps
