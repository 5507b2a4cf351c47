"""Exports each method of a .pte, and saves the programs in one archive."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export.pt2_archive._package import package_pt2
from torch.fx import traceback
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from edgelint.errors import ModelError, describe
from edgelint.formats.model_file import open_model
from edgelint.formats.pte.method_names import program_names
from edgelint.formats.pte.weights import Block
from edgelint.pytorch.recover import interpreter
from edgelint.pytorch.recover.dynamic_sizes import InputSize, Sample, samples_for
from edgelint.pytorch.recover.stored_tensors import Attribute, StoredTensors, dtype_of
from edgelint.worker.protocol import Origins, StoredTensor
from edgelint_passes.ir import Program, Role, Value, sizes
from edgelint_passes.ir.layouts import dense_strides

_REGISTERED_BY = {
    "llama": "executorch.extension.llm.custom_ops.custom_ops",
    "quantized_decomposed": "executorch.exir.passes",
}


def recover(path: str, destination: str) -> Origins:
    with open_model(path) as (model, _):
        stored, names = StoredTensors(model), program_names(model)
        attributes = {method: stored.of(method) for method in model.programs}
    nodes = (node for method in model.programs for node in method.graph)
    for namespace in {node.operator.namespace for node in nodes} & _REGISTERED_BY.keys():
        importlib.import_module(_REGISTERED_BY[namespace])
    programs = {names[method.name]: _export(method, held) for method, held in attributes.items()}
    with open(destination, "wb") as file:
        package_pt2(file, exported_programs=programs)
    return {method.name: list(_origins(method, held)) for method, held in attributes.items()}


def _origins(method: Program, held: dict[Value, Attribute]) -> Iterator[StoredTensor]:
    for value, (name, role, _) in held.items():
        block = method.weights.storage_of(value)
        is_external = isinstance(block, Block) and bool(block.ptd)
        yield StoredTensor(name, is_external, has_first_values=bool(block) and role is Role.BUFFER)


class Recovered(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, method: Program, attributes: dict[Value, Attribute]) -> None:
        super().__init__()
        paths = {value: attribute.name.split(".") for value, attribute in attributes.items()}
        # A closure, as export would search attributes for tensors, and walk the whole graph.
        self._method_and_paths: Callable[[], Any] = lambda: (method, paths)
        for name, role, tensor in {held.name: held for held in attributes.values()}.values():
            *modules, last = name.split(".")
            owner = reduce(_submodule, modules, self)
            if role is Role.BUFFER:
                owner.register_buffer(last, tensor)
            elif role is Role.PARAMETER:
                owner.register_parameter(last, torch.nn.Parameter(tensor, requires_grad=False))
            else:
                setattr(owner, last, tensor.detach())

    def forward(self, *inputs: Any) -> Any:
        method, paths = self._method_and_paths()
        stored = {value: reduce(getattr, path, self) for value, path in paths.items()}
        with traceback.preserve_node_meta():
            results = interpreter.run(method, stored, inputs)
        # torch cannot load a program that returns a string.
        results = [_encoded(x) if isinstance(x, str) else x for x in results]
        return results[0] if len(results) == 1 else tuple(results)


def _encoded(text: str) -> Any:
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def _submodule(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        owner.add_module(name, torch.nn.Module())
    return getattr(owner, name)


def _export(method: Program, attributes: dict[Value, Attribute]) -> Any:
    module, reasons = Recovered(method, attributes), []
    for sample in samples_for(method, partial(_works, method, attributes)):
        inputs = tuple(_inputs_for(method, sample))
        shapes = tuple(_dynamic_dims(value, sample) for value in method.user_inputs)
        try:
            program = torch.export.export(
                module, inputs, dynamic_shapes=(shapes,) if sample else None, strict=False
            )
            _check_the_bounds(program, method)
            return _tidied(program)
        except MemoryError:
            raise
        except Exception as error:
            reasons.append(describe(error))
    why = next(iter(reasons), "its dynamic input has no size above 1, which export needs")
    raise ModelError(f"in {method.name[:80]}, {why}")


def _inputs_for(method: Program, sample: Sample) -> Iterator[Any]:
    assert method.pte
    generator = torch.Generator().manual_seed(0)
    for value in filter(None, method.user_inputs):
        if not value.is_tensor:
            yield method.pte.numbers[value]
            continue
        shape = _shape_of(value, sample)
        strides = dense_strides(tuple(shape), method.pte.order_of(value))
        tensor = torch.empty_strided(shape, strides, dtype=dtype_of(value))
        if tensor.is_floating_point():
            yield tensor.copy_(torch.randn(shape, generator=generator))
        else:  # valid as an index, and as a mask that hides nothing
            yield tensor.fill_(tensor.numel() > 1)


def _shape_of(value: Value, sample: Sample) -> list[int]:
    bounds = enumerate(map(sizes.largest, value.shape))
    return [sample.get(InputSize(value, dim), bound) for dim, bound in bounds]


def _dynamic_dims(value: Value | None, sample: Sample) -> dict[int, Any] | None:
    own = (size for size in sample if size.input is value)
    return {size.dim: torch.export.Dim.AUTO(max=size.bound) for size in own} or None


def _works(method: Program, attributes: dict[Value, Attribute], sample: Sample) -> bool:
    with FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True) as mode:
        stored = {value: mode.from_tensor(held.tensor) for value, held in attributes.items()}
        try:
            interpreter.run(method, stored, list(_inputs_for(method, sample)))
        except MemoryError:
            raise
        except Exception:
            return False
    return True


def _check_the_bounds(program: Any, method: Program) -> None:
    given = program.graph.find_nodes(op="placeholder")[::-1]
    for value, node in zip(method.user_inputs[::-1], given, strict=False):
        if value and not value.type.is_static:
            shape = node.meta["val"].shape
            dynamic = [dim for dim, size in enumerate(shape) if _upper_bound(size) is not None]
            bounds = [_upper_bound(size) or int(size) for size in shape]
            if not dynamic or bounds != list(map(sizes.largest, value.shape)):
                raise ModelError(f"export does not keep the dynamic sizes of {value.type}")


def _upper_bound(size: Any) -> int | None:
    if isinstance(size, int) or not size.node.expr.free_symbols:
        return None
    return int(size.node.shape_env.bound_sympy(size.node.expr).upper)


def _tidied(program: Any) -> Any:
    """Without the nodes that nothing reads, and with only the file's own stack traces."""
    for module in program.graph_module.modules():
        module.graph.eliminate_dead_code()
        for node in module.graph.nodes:
            trace = node.meta.get("stack_trace") or ""
            if trace == interpreter.NO_TRACE or __file__ in trace or interpreter.__file__ in trace:
                del node.meta["stack_trace"]
        module.recompile()
    # With the range of a size such as 2 * n, a program that was loaded cannot be decomposed.
    for size in [size for size in program.range_constraints if not size.is_Symbol]:
        del program.range_constraints[size]
    return program
