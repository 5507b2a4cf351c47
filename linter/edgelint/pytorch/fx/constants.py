"""Computes the constants that fixes add to a program in memory."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch

from edgelint.pytorch.fx.writer import torch_argument, torch_operator
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.state import PRECOMPUTED
from edgelint_passes.ir import Node, Value, inference, sizes


def compute(constant: Value, state: Mapping[str, Any]) -> Any:
    tensors: dict[Value, Any] = {}
    for value in ancestry(constant):
        if value.recipe:
            tensors[value] = tensors[value.recipe]
        elif value.producer is None:
            tensors[value] = state[value.state_name].detach()
        elif value not in tensors:
            tensors.update(_run(value.producer, tensors))
    return _blank(constant).copy_(tensors[constant])


def name_by_contents(tensor: Any, salt: str) -> str:
    """A name made from a hash of the tensor, since a .ptd shares constants by name."""
    digest = hashlib.sha256(repr((tensor.dtype, tensor.shape, tensor.stride(), salt)).encode())
    digest.update(tensor.reshape(-1).contiguous().view(torch.uint8).numpy())
    return f"{PRECOMPUTED}_{digest.hexdigest()[:24]}"


def _blank(value: Value) -> Any:
    dense = inference.empty_like(value.type)
    shape, strides = ([sizes.example(n) for n in dims] for dims in (dense.shape, dense.strides))
    return torch.empty_strided(shape, strides, dtype=getattr(torch, value.dtype.name))


def _run(node: Node, tensors: Mapping[Value, Any]) -> dict[Value, Any]:
    inputs = {value: tensors[value] if value in tensors else _blank(value) for value in node.inputs}
    operator = node.operator
    given = {
        name: torch_argument(argument, operator.kinds[name], inputs)
        for index, (name, argument) in enumerate(node.args.items())
        if index < operator.positional or argument != operator.defaults[name]
    }
    args = [given.pop(name) for name in list(given)[: operator.positional]]
    results = torch_operator(operator.full_name)(*args, **given)
    return dict(zip(node.outputs, [results] if torch.is_tensor(results) else results, strict=True))
