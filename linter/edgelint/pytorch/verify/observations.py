"""Calls a program twice, records all that a caller could see, and compares such records."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.export.graph_signature import InputKind, OutputKind

from edgelint.errors import ModelError
from edgelint.pytorch.load.conversions import across_boundary
from edgelint_passes.ir.model import Boundary

_CALLS = 2  # the second shows what the first did to the state


class Snapshot(NamedTuple):
    value: Any
    strides: list[int] | None = None  # of the dimensions that have more than one element
    shares_with: str | None = None


Observation = dict[str, Snapshot]
Inputs = dict[tuple[bool, Any], Any]  # by whether the caller passes it, and its name


def outputs_of(program: Any, arguments: list[Any]) -> list[Any]:
    """The outputs of a first call. The arguments and the program's state stay as they are."""
    return _call(program, _bound(program, _copies(arguments))[0])


def outputs_in_turn(program: Any, calls: Iterable[list[Any]]) -> Iterator[list[Any]]:
    """Yields the outputs of consecutive calls, each on the state that the last one left."""
    state: Inputs = {}
    return (outputs_with_state(program, arguments, state)[0] for arguments in calls)


def outputs_with_state(
    program: Any, arguments: list[Any], state: Inputs
) -> tuple[list[Any], list[Any]]:
    """The outputs of a call, and its arguments afterwards. `state` takes in what it lacks."""
    arguments = _copies(arguments)
    inputs, own, _ = _bound(program, arguments, copies_state=False)
    for name in own.keys() - {name for _, name in state}:
        state[False, name] = own[name].clone()
    held = {key: state.get(key, given) for key, given in inputs.items()}
    return copy.deepcopy(_call(program, held)), arguments


def graph_inputs(program: Any, arguments: list[Any]) -> list[Any]:
    """All of the graph's inputs in order, with copies of the arguments and of the state."""
    return list(_bound(program, _copies(arguments))[0].values())


def _copies(arguments: list[Any]) -> list[Any]:
    return copy.deepcopy([x.detach() if isinstance(x, torch.Tensor) else x for x in arguments])


def _bound(
    program: Any, arguments: list[Any], copies_state: bool = True
) -> tuple[Inputs, dict[str, Any], dict[str, Any]]:
    """Returns all of the graph's inputs, and the state and the parameters among them."""
    signature = program.graph_signature
    tensors = program.state_dict | program.constants
    stored = {name: tensor.detach() for name, tensor in tensors.items()}
    # Parameters can be gigabytes, so they are not copied. `observe` checks them for writes.
    parameters = {name: stored.pop(name) for name in dict.fromkeys(signature.parameters)}
    state = copy.deepcopy(stored) if copies_state else stored
    given, held = iter(arguments), state | parameters
    inputs: Inputs = {}
    for place, spec in enumerate(signature.input_specs):
        is_passed = spec.kind is InputKind.USER_INPUT
        key = is_passed, spec.target or spec.arg.name or place
        inputs[key] = next(given) if is_passed else held[spec.target]
    return inputs, state, parameters


def observe(program: Any, arguments: list[Any], boundaries: list[Boundary]) -> Observation:
    arguments = across_boundary(_copies(arguments), boundaries, "input")
    inputs, state, parameters = _bound(program, arguments)
    versions = [tensor._version for tensor in parameters.values()]
    seen: Observation = {}
    torch.manual_seed(0)
    for call in range(1, _CALLS + 1):
        outputs = across_boundary(_call(program, inputs), boundaries, "output")
        visible = {f"input {position}": value for position, value in enumerate(arguments)}
        visible |= {f"state {name}": tensor for name, tensor in state.items()}
        visible |= {f"output {position}": value for position, value in enumerate(outputs)}
        owners = {_address(tensor): "a parameter" for tensor in parameters.values()}
        for name, value in visible.items():
            seen[f"{name} of call {call}"] = _snapshot(name, value, owners)
    if versions != [tensor._version for tensor in parameters.values()]:
        raise ModelError("it writes its own parameters")
    return seen


def _call(program: Any, inputs: Inputs) -> list[Any]:
    with torch.no_grad():
        results = program.graph_module(*inputs.values())
        outputs = []
        for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
            if spec.kind is OutputKind.USER_OUTPUT:
                outputs.append(result)
            else:
                inputs[spec.kind is OutputKind.USER_INPUT_MUTATION, spec.target].copy_(result)
    return outputs


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _snapshot(name: str, value: Any, owners: dict[int, str]) -> Snapshot:
    if not isinstance(value, torch.Tensor):
        return Snapshot(value)
    strides = [step for size, step in zip(value.shape, value.stride(), strict=True) if size > 1]
    owner = owners.setdefault(_address(value), name) if value.numel() else name
    return Snapshot(value.detach().clone(), strides if value.numel() else None, owner)


def differences(
    expected: Observation, actual: Observation, measure: Callable[[Any, Any], float] | None = None
) -> Iterator[str]:
    for name, before in expected.items():
        after = actual[name]
        if gap := (measure or distance)(before.value, after.value):
            yield f"{name} is off by {gap:.3g}"
        elif getattr(before.value, "dtype", None) != getattr(after.value, "dtype", None):
            yield f"{name} has another dtype"
        elif before.strides != after.strides:
            yield f"{name} has another layout"
        elif before.shares_with != after.shares_with:
            yield f"{name} shares memory differently"


def distance(before: Any, after: Any) -> float:
    """The largest difference between elements. NaN equals NaN, and nothing else."""
    if not (isinstance(before, torch.Tensor) and isinstance(after, torch.Tensor)):
        return 0 if repr(before) == repr(after) else math.inf
    if before.shape != after.shape:
        return math.inf
    if before.dtype == after.dtype and before.element_size() > 1 and torch.equal(before, after):
        return 0
    wide = torch.complex128 if before.is_complex() else torch.float64
    left, right = before.to(wide), after.to(wide)
    unequal = (left != right) & ~(left.isnan() & right.isnan())
    if unequal.any():
        return float((left - right)[unequal].abs().nan_to_num(math.inf, math.inf).max())
    # float64 cannot tell large neighbouring integers apart.
    return float(before.dtype == after.dtype == torch.int64 and not torch.equal(before, after))
