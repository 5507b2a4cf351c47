"""A call of torch's as a node of edgelint's."""

from typing import Any

import torch

from decompositions.calls import Call, tensors_in
from edgelint_passes.ir import Node, Role, TensorType, Value, dtypes, operators
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.layouts import dense_strides


def literal(argument: Any) -> Any:
    """As a file of torch.export spells it."""
    if isinstance(argument, torch.dtype):
        return dtypes.named(str(argument).removeprefix("torch."))
    if argument is None or isinstance(argument, int | float | str):
        return argument
    return str(argument).removeprefix("torch.").removesuffix("_format")


def node_of(call: Call) -> Node:
    """Its tensors are contiguous inputs."""

    def argument(given: Any) -> Any:
        if isinstance(given, list | tuple):
            return list(map(argument, given))
        if not isinstance(given, torch.Tensor):
            return literal(given)
        shape = tuple(given.shape)
        value = Value("", TensorType(literal(given.dtype), shape, dense_strides(shape)))
        value.role = Role.USER
        return value

    arguments = [(name, argument(each)) for name, each in call.named().items()]
    results = list(map(argument, tensors_in(call.results)))
    return make_node("", operators.lookup(str(call.operator)), arguments, results, {})
