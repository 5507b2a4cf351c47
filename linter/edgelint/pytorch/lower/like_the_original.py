"""Lowers recovered programs with the options that their .pte shows it was lowered with."""

import os
from typing import Any

import torch
from executorch import exir
from executorch.exir.passes import MemoryPlanningPass
from executorch.runtime import Runtime

from edgelint.errors import ModelError
from edgelint.formats.model_file import open_model
from edgelint.formats.pte.method_names import is_constant, program_names
from edgelint.pytorch.load.stored_program import deserialize, stored_programs
from edgelint.pytorch.lower import data_files
from edgelint.pytorch.lower.backends import Lowering
from edgelint.pytorch.lower.stages import innermost_cause
from edgelint.pytorch.verify.observations import outputs_of
from edgelint.worker.protocol import Origins
from edgelint_passes.analysis.signatures import signature_of
from edgelint_passes.ir import Model, Program, Role, Value
from edgelint_passes.lowering.runtime import Recipe


def lower_again(
    path: str, recovered: str, origins: Origins, target: str, recipe: Recipe, destination: str
) -> None:
    """Writes the new .pte, and beside it what `data_files.write` does, if weights are external."""
    Runtime.get()
    import executorch.kernels.quantized  # noqa: F401  (after the runtime, which it links to)

    lowering = Lowering(target, recipe)
    with open_model(path) as (model, _), stored_programs(recovered) as stored:
        own = {method: stored[name] for method, name in program_names(model).items()}
        programs = {
            name: deserialize(program.graph(), program.state(), keep_origins=True, will_run=False)
            for name, program in own.items()
        }
    constants = {
        method.name: _constants_of(method, programs.pop(method.name))
        for method in filter(is_constant, model.programs)
    }
    if not programs:
        raise ModelError("it has only constant methods")
    config = _config_for(model)
    inline = data_files.InlineWeights(programs, origins) if model.external else None
    config.external_constants = inline.tag_of if inline else False
    try:
        # The first lowering may have skipped the check, and the new file is run in any case.
        manager = lowering.methods_to_backend(programs, constants or None, is_checked=False)
        for name in programs:
            _store_first_values(manager.exported_program(name), origins[name])
        if inline:
            inline.move_the_others_out(manager)
        with torch.no_grad():
            lowered = manager.to_executorch(config)
    except MemoryError:
        raise
    except Exception as error:
        raise ModelError(innermost_cause(error)) from None
    with open(destination, "wb") as file:
        lowered.write_to_file(file)
    if model.external:
        data_files.write(lowered, model, path, os.path.dirname(destination))


def _constants_of(method: Program, program: Any) -> list[Any]:
    pairs = zip(method.graph.outputs, outputs_of(program, []), strict=True)
    return [tensor if isinstance(stored, Value) else stored for stored, tensor in pairs]


def _config_for(model: Model) -> Any:
    methods = [method for method in model.programs if not is_constant(method)]
    buffers = [value for method in methods for value in method.state if value.role is Role.BUFFER]
    planning: Any = {method.name: _planner_for([method]) for method in methods}
    if any(value.is_shared for value in buffers):  # one planner has to see all the methods
        planning = _planner_for(methods, share_mutable_buffers=True)
    has_names = any(value.state_name for value in buffers)
    return exir.ExecutorchBackendConfig(
        memory_planning_pass=planning, emit_mutable_buffer_names=has_names
    )


def _planner_for(methods: list[Program], **options: bool) -> Any:
    signatures = list(map(signature_of, methods))
    inputs, outputs = (
        all(port.is_planned for ports in side for port in ports)
        for side in zip(*signatures, strict=True)
    )
    has_planned_state = all(
        value in method.pte.places
        for method in methods
        for value in method.state
        if method.pte and value.role is Role.BUFFER and value.type.nbytes
    )
    return MemoryPlanningPass(
        alloc_graph_input=inputs,
        alloc_graph_output=outputs,
        alloc_mutable_buffers=has_planned_state,
        **options,
    )


def _store_first_values(program: Any, origins: list[Any]) -> None:
    """Marks the buffers as `InitializedMutableBufferPass` does, which matches parts of names."""
    wanted = {origin.name for origin in origins if origin.has_first_values}
    buffers = program.graph_signature.inputs_to_buffers
    for node in program.graph.find_nodes(op="placeholder"):
        if buffers.get(node.name) in wanted:
            node.meta["et_init_buffer"] = True
