"""Real lowering, and the real runtime."""

import copy
from typing import NamedTuple

import executorch.kernels.quantized  # noqa: F401  (q/dq left on the CPU need its out variants)
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.runtime import Runtime
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from exports import UNCHECKED, export


class Cost(NamedTuple):
    delegate_calls: int
    cpu_operators: int


def arm_spec():
    from executorch.backends.arm.ethosu import EthosUCompileSpec

    return EthosUCompileSpec("ethos-u85-128")


def partitioners(target):
    if target == "ethos-u":
        from executorch.backends.arm.ethosu import EthosUPartitioner

        return [EthosUPartitioner(arm_spec())]
    return [XnnpackPartitioner()] if target == "xnnpack" else []


def quantized(target, model, *inputs, before_calibration=None):
    """An ATen program, quantized by the target's own PT2E quantizer."""
    if target == "ethos-u":
        from executorch.backends.arm.quantizer import (
            EthosUQuantizer,
            get_symmetric_quantization_config,
        )

        quantizer = EthosUQuantizer(arm_spec())
    else:
        from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
            XNNPACKQuantizer,
            get_symmetric_quantization_config,
        )

        quantizer = XNNPACKQuantizer()
    quantizer.set_global(get_symmetric_quantization_config())
    program = model if isinstance(model, torch.export.ExportedProgram) else export(model, *inputs)
    module = program.module(check_guards=False)
    prepared = prepare_pt2e(before_calibration(module) if before_calibration else module, quantizer)
    prepared(*inputs)
    return torch.export.export(convert_pt2e(prepared), inputs)


def lower(program, target, passes=None):
    if program.dialect != "EDGE":
        return exir.to_edge_transform_and_lower(
            program,
            transform_passes=passes,
            partitioner=partitioners(target),
            compile_config=UNCHECKED,
        )
    manager = exir.EdgeProgramManager(copy.deepcopy(program), compile_config=UNCHECKED).transform(
        passes or []
    )
    for partitioner in partitioners(target):
        manager = manager.to_backend(partitioner)
    return manager


def cost(executable):
    """By ExecuTorch's own account of the .pte."""
    calls = [
        instruction.instr_args
        for instruction in executable.executorch_program.execution_plan[0].chains[0].instructions
    ]
    return Cost(
        *(sum(hasattr(call, field) for call in calls) for field in ("delegate_index", "op_index"))
    )


def lowered_cost(program, target, passes=None):
    return cost_of(lower(program, target, passes), target)


def cost_of(lowered, target):
    if target != "ethos-u":
        return cost(lowered.to_executorch())
    # Counted in the graph, so that a view which the NPU did not take shows too.
    nodes = [node for node in lowered.exported_program().graph.nodes if node.op == "call_function"]
    names = [getattr(node.target, "__name__", "") for node in nodes]
    calls = names.count("executorch_call_delegate")
    return Cost(calls, len(names) - calls - names.count("getitem"))


def run(executable, *inputs, calls=1):
    method = Runtime.get().load_program(executable.buffer).load_method("forward")
    results = [[output.clone() for output in method.execute(list(inputs))] for _ in range(calls)]
    return results[0] if calls == 1 else results
