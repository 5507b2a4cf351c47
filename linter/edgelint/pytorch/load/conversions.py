"""Conversions that need torch: quantizing and dequantizing tensors, and lowering to edge."""

import io
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from edgelint.errors import ModelError
from edgelint.pytorch.load.stored_program import deserialize, stored_programs
from edgelint_passes.ir.model import Boundary


def across_boundary(tensors: list[Any], boundaries: Iterable[Boundary], side: str) -> list[Any]:
    """Quantizes inputs or dequantizes outputs, as the caller of a model with integer I/O does."""
    operators = torch.ops.quantized_decomposed
    convert = operators.quantize_per_tensor if side == "input" else operators.dequantize_per_tensor
    converted = list(tensors)
    for boundary in boundaries:
        if boundary.side == side:
            *numbers, dtype = boundary.quantization
            tensor = converted[boundary.position].detach()
            converted[boundary.position] = convert(tensor, *numbers, getattr(torch, dtype.name))
    return converted


def quantized_samples(samples: Any, boundaries: Iterable[Boundary]) -> Any:
    leaves, structure = pytree.tree_flatten(samples)
    return pytree.tree_unflatten(across_boundary(leaves, boundaries, "input"), structure)


def quantize_samples(path: str, program: str, boundaries: list[Boundary]) -> str:
    with stored_programs(path) as programs:
        samples = programs[program].samples()
    saved = io.BytesIO()
    torch.save(quantized_samples(samples, boundaries), saved)
    return saved.getvalue().hex()


def save_as_edge(path: str, program: str, destination: str) -> None:
    from executorch import exir

    with stored_programs(path) as programs:
        stored = programs[program]
        exported = deserialize(stored.graph(), stored.state(), keep_origins=True, will_run=False)
    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    try:
        edge = exir.to_edge(exported, compile_config=config)
    except RuntimeError as error:
        raise ModelError(f"to_edge failed: {str(error).strip()}") from None
    exir.save(edge.exported_program(), destination)
