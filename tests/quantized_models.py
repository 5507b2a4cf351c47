"""Small models that XNNPACKQuantizer ruins or keeps, each beside its true signal-to-noise ratio."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from exports import Function, noise, save
from toolchain import lower

IMAGE, ROWS = noise(1, 4, 12, 12), noise(1, 12, 16)


def quantized(model, *inputs, calibrated_on=torch.clone, tune=None, path="model.pt2", **options):
    config = xnnpack.get_symmetric_quantization_config(**{"is_per_channel": True, **options})
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    if tune:
        tune(quantizer)
    prepared = prepare_pt2e(torch.export.export(model, inputs).module(), quantizer)
    if calibrated_on:
        prepared(*map(calibrated_on, inputs))
    program = torch.export.export(convert_pt2e(prepared), inputs)
    save(program, path)
    return program


def decibels(model, program, part=()):
    inputs = program.example_inputs[0]
    with torch.no_grad():
        expected, found = model(*inputs)[part], program.module()(*inputs)[part]
    return float(20 * torch.log10(expected.norm() / (found - expected).norm()))


def ship(program, path="model.pte"):
    Path(path).write_bytes(lower(program, "xnnpack").to_executorch().buffer)
    return path


def seeded(function, **layers):
    """Each layer is given as a function, so that the seed comes first."""
    torch.manual_seed(0)
    return Function(function, **{name: make() for name, make in layers.items()}).eval()


def conv():
    return nn.Conv2d(4, 4, 3, padding=1)


def linear():
    return nn.Linear(16, 16)


def detector(size, scores=torch.sigmoid, join=torch.cat):
    def head(m, x):
        return join([m.boxes(x).flatten(2).sigmoid() * size, scores(m.scores(x).flatten(2))], 1)

    return seeded(head, boxes=conv, scores=conv), IMAGE


def attention(fill, limit=None):
    def masked(m, x, mask):
        mask = mask.clamp(min=limit) if limit else mask
        return (m.query(x) @ x.transpose(1, 2) / 4 + mask).softmax(-1) @ x

    return seeded(masked, query=linear), ROWS, torch.full((12, 12), fill).triu(1)


def uneven(gains, is_made_up_for=True, make=linear):
    """With the next layer making up for them, any gains give the same function."""
    model = seeded(lambda m, x: m.b(m.a(x).relu()), a=make, b=make)
    gains = torch.as_tensor(gains, dtype=torch.float32)
    spread = gains.view(-1, *[1] * (model.a.weight.dim() - 1))
    model.a.weight.data *= spread
    model.a.bias.data *= gains
    model.b.weight.data /= spread.transpose(0, 1) if is_made_up_for else 1
    return model, ROWS if make is linear else IMAGE
