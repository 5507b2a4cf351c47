"""Turns a recorded torch call into a node of edgelint's graph."""

from typing import Any

import torch

from decompositions.calls import Call, tensors_in
from edgelint_passes.ir import Node, Role, TensorType, Value, dtypes, operators
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.layouts import dense_strides


def literal(argument: Any) -> Any:
    """An argument that is no tensor, as edgelint reads it from a torch.export file."""
    if isinstance(argument, torch.dtype):
        return dtypes.named(str(argument).removeprefix("torch."))
    if argument is None or isinstance(argument, int | float | str):
        return argument
    return str(argument).removeprefix("torch.").removesuffix("_format")


def node_of(call: Call) -> Node:
    """The node for a call, with a contiguous graph input for each tensor."""

    def argument(given: Any) -> Any:
        if isinstance(given, list | tuple):
            return list(map(argument, given))
        if not isinstance(given, torch.Tensor):
            return literal(given)
        shape = tuple(given.shape)
        value = Value("", TensorType(literal(given.dtype), shape, dense_strides(shape)))
        value.role = Role.USER
        return value

    arguments = [(name, argument(given)) for name, given in call.named().items()]
    results = list(map(argument, tensors_in(call.results)))
    return make_node("", operators.lookup(str(call.operator)), arguments, results, {})
