"""The cost model against the tracer, on models that it was not fitted to.

Each figure is a ratio within one run, so the speed of the machine does not count.
"""

import pytest
import torch
from torch import nn

import releases
from exports import export, noise
from profiled import accuracies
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
    models = accuracies([str(project)], releases.environment_for(releases.NAMES[-1]))
    # Wider than the benchmark's limits, as other tests run on the other core.
    assert sum(1 / 2 <= model.ratio <= 2 for model in models) >= 5, models
    assert sum(model.overlap >= 0.75 for model in models) >= 5, models
