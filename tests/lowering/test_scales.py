"""The rules that read scales flag what is really ruined, in both files, and their fixes work."""

from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.arm import quantizer as arm
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from exports import export, save
from helpers import findings, slow
from quantized_models import (
    IMAGE,
    ROWS,
    attention,
    conv,
    decibels,
    detector,
    linear,
    quantized,
    seeded,
    ship,
    uneven,
)
from toolchain import arm_spec

RUINED_DB, SOUND_DB = 12, 25
SCORES, LAST = (slice(None), slice(4, None)), (..., slice(4, None))
PER_TENSOR, SPREAD = {"is_per_channel": False}, 1000.0 ** -torch.linspace(0, 1, 16)
BOXES = torch.tensor([640.0] * 4 + [1.0] * 12)


class Trial(NamedTuple):
    rule: str | None  # None for a sound model
    build: object
    part: object = ()  # of the output, where the damage is
    options: dict = {}


def with_boxes(function):
    return seeded(function, a=linear, b=linear, boxes=lambda: BOXES), ROWS


def head(size):
    model, _ = with_boxes(lambda m, x: m.a(x))
    model.a.weight.data[:4] *= size
    return model, ROWS


TRIALS = {
    "boxes beside scores": Trial("shared-scale", lambda: detector(640.0), SCORES),
    "boxes beside logits": Trial("shared-scale", lambda: detector(900.0, lambda x: x), SCORES),
    "boxes beside tanh": Trial("shared-scale", lambda: detector(640.0, torch.tanh), SCORES),
    "boxes of 20": Trial(None, lambda: detector(20.0), SCORES),
    "boxes joined by concat": Trial(None, lambda: detector(640.0, join=torch.concat), SCORES),
    "a head with large rows": Trial("shared-scale", lambda: head(500), LAST),
    "a head with alike rows": Trial(None, lambda: head(2), LAST),
    "a vector of factors": Trial(
        "shared-scale", lambda: with_boxes(lambda m, x: m.a(x).sigmoid() * m.boxes), LAST
    ),
    "a vector of offsets": Trial(
        "shared-scale", lambda: with_boxes(lambda m, x: m.a(x) + (m.boxes - 1)), LAST
    ),
    "a sum that cancels": Trial(
        "shared-scale", lambda: with_boxes(lambda m, x: (big := m.a(x) * 999) + m.b(x) - big)
    ),
    "a small term": Trial(None, lambda: with_boxes(lambda m, x: m.a(x) + m.b(x) * 1e-3)),
    "a mask of 10,000": Trial("mask-sets-scale", lambda: attention(-1e4)),
    "a mask of a billion": Trial("mask-sets-scale", lambda: attention(-1e9)),
    "a mask of 20": Trial(None, lambda: attention(-20.0)),
    "a clamped mask": Trial(None, lambda: attention(-1e4, limit=-30)),
    "channels far apart": Trial("one-weight-scale", lambda: uneven(SPREAD), (), PER_TENSOR),
    "channels rounded to nothing": Trial(
        "one-weight-scale", lambda: uneven([1, 1e-3] * 2, make=conv), (), PER_TENSOR
    ),
    "channels far apart, each with its scale": Trial("shared-scale", lambda: uneven(SPREAD)),
    "channels alike": Trial(None, lambda: uneven(SPREAD**0.1), (), PER_TENSOR),
    "dead channels": Trial(None, lambda: uneven([1, 1e-3] * 8, False), (), PER_TENSOR),
    "dynamic": Trial(None, lambda: uneven(SPREAD**0.3), (), {"is_dynamic": True}),
}
QUICK = ("boxes beside scores", "a mask of 10,000", "channels far apart", "dead channels")


def flagged(path):
    found = findings(path, "--select", "quantization", "--ignore", "float-io")
    return {finding["rule"]: finding for finding in found}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*QUICK, *slow(*(name for name in TRIALS if name not in QUICK))])
def test_a_model_is_flagged_if_and_only_if_it_is_ruined(name):
    rule, build, part, options = TRIALS[name]
    model, *inputs = build()
    program = quantized(model, *inputs, **options)
    truth = decibels(model, program, part)
    assert truth < RUINED_DB if rule else truth > SOUND_DB
    for path in ("model.pt2", ship(program)):
        found = flagged(path)
        assert rule in found if rule else not found
        assert not rule or (found[rule]["severity"], "levels" in found[rule]["message"]) == (
            "warning",
            True,
        )
    assert not rule or flagged("model.pt2")[rule]["recorded"]


@pytest.mark.slow
def test_the_filter_in_the_advice_fixes_a_mask():
    model, *inputs = attention(-1e4)
    quantized(model, *inputs)
    code = flagged("model.pt2")["mask-sets-scale"]["help"].partition("in floats with ")[2]
    program = quantized(model, *inputs, tune=lambda n: exec(code, {"quantizer": n, "torch": torch}))
    assert (decibels(model, program) > SOUND_DB, flagged("model.pt2")) == (True, {})


def test_a_model_from_arms_quantizer_gets_arms_advice():
    model, image = detector(640.0)

    def by_arm(code=""):
        quantizer = arm.EthosUQuantizer(arm_spec())
        quantizer.set_global(arm.get_symmetric_quantization_config())
        exec(code, {"quantizer": quantizer, **vars(arm)})
        prepared = prepare_pt2e(export(model, image).module(check_guards=False), quantizer)
        prepared(image)
        return torch.export.export(convert_pt2e(prepared), (image,))

    code = flagged(save(by_arm()))["shared-scale"]["help"].partition("16 bits with ")[2]
    assert decibels(model, requantized := by_arm(code), SCORES) > SOUND_DB
    assert "shared-scale" not in flagged(save(requantized))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "calibrated_on", "severity", "words"),
    [
        (IMAGE, lambda x: x * 255, "warning", "uses 1 of 256 levels"),
        (IMAGE, lambda x: x / 20, "warning", "of its elements clipped"),
        (IMAGE.sigmoid(), lambda x: x * 255, "warning", "uses 1 of 256 levels"),
        (IMAGE, lambda x: (x * 9).sigmoid() * 255, "note", "was calibrated for 0 to 255"),
        (IMAGE * 0, lambda _: IMAGE * 255, None, ""),
        (IMAGE * 0 + 1, lambda _: IMAGE * 255, None, ""),
        (IMAGE, lambda x: x.clamp(-2.1, 2.6), None, ""),
    ],
    ids=["bytes", "narrow", "fractions", "noise for pixels", "zeros", "ones", "normalized pixels"],
)
def test_a_sample_is_held_against_its_inputs_range(sample, calibrated_on, severity, words):
    model = seeded(lambda m, other, x: m.a(x) + other.sum(), a=conv)
    quantized(
        model, IMAGE.flip(1), sample, calibrated_on=lambda x: calibrated_on(x) if x is sample else x
    )
    found = flagged("model.pt2").get(
        "sample-out-of-range", {"severity": None, "message": "input 1"}
    )
    assert found["severity"] == severity
    assert found["message"].startswith("input 1") and words in found["message"]


@pytest.mark.parametrize("is_per_channel", [True, False])
@pytest.mark.parametrize("target", ["generic", "portable", "xnnpack"])
def test_dynamic_quantization_whose_observers_never_ran(is_per_channel, target):
    model, options = seeded(lambda m, x: m.a(x), a=linear), {"is_per_channel": is_per_channel}
    quantized(model, ROWS, calibrated_on=None, is_dynamic=True, **options)
    (error,) = (n for n in findings("model.pt2", "--target", target) if "observer" in n["message"])
    assert (error["rule"], error["severity"]) == ("uncalibrated-quantization", "error")
    quantized(model, ROWS, is_dynamic=True, **options)
    assert not flagged("model.pt2")


def test_a_float_embedding_is_named_with_the_call_that_quantizes_it():
    def build():
        layers = {"table": lambda: nn.Embedding(8192, 64), "a": lambda: nn.Linear(64, 128)}
        return seeded(
            lambda m, x: m.b(F.gelu(m.a(m.table(x)))), b=lambda: nn.Linear(128, 64), **layers
        )

    tokens = torch.arange(8)[None]
    program = quantized(build(), tokens, is_dynamic=True)
    for path in ("model.pt2", ship(program)):
        (found,) = findings(path, "--select", "float-weights")
        assert found["message"].startswith("2.0 MB of 2.1 MB are embeddings in floats")
    (left,) = findings("model.pt2", "--select", "unused-weight")
    assert left["message"] == "the quantizer left 2 float weights behind (65.5 kB)"

    call, module = found["help"].partition("call ")[2].partition(", and link")[0].split(", from ")
    names = {"model": build()}
    exec(f"from {module} import *; model = {call}", names)
    with open(ship(quantized(names["model"], tokens, is_dynamic=True)), "rb") as file:
        size = len(file.read())
    promised = float(found["message"].rpartition("about ")[2].split()[0]) * 1000
    assert size == pytest.approx(promised, rel=0.1)
    assert not [
        n for n in findings("model.pte") if n["severity"] != "note" or n["rule"] == "float-weights"
    ]
