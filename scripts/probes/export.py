"""Saves a case as an ATen file."""

from pathlib import Path
from typing import Any

import torch

from edgelint.pytorch.lower.backends import quantized
from probes.case import Case, Parts


def save(case: Case, path: Path) -> None:
    torch.manual_seed(0)
    model, *inputs = case.build()
    module = model if isinstance(model, torch.nn.Module) else Parts(model)
    module = module if isinstance(module, torch.fx.GraphModule) else module.eval()
    shapes = torch.export.ShapesCollection()
    for x in (sample for sample in inputs if hasattr(sample, "dynamic_dims")):
        dims = vars(x).pop("dynamic_dims")
        shapes[x] = {dim: torch.export.Dim.DYNAMIC(max=x.shape[dim] * 2) for dim in dims}
    program: Any = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes or None)
    if case.quantized_for:
        program = quantized(program, case.quantized_for, inputs)
    torch.export.save(program, path)
