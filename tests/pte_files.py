"""Lowers a model, fixes a copy of the .pte, and holds the two against ExecuTorch itself."""

import itertools
import math
import shutil
from pathlib import Path

from executorch import exir
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.schema import KernelCall, Tensor
from executorch.exir.tensor import get_scalar_type
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

from exports import UNCHECKED, assert_identical, fresh
from helpers import FIX, report
from toolchain import partitioners


def write_stock_pte(programs, target="portable", constant_methods=None, **options):
    """Of a program, or of programs by name."""
    lowered = exir.to_edge_transform_and_lower(
        programs,
        partitioner=partitioners(target),
        constant_methods=constant_methods,
        compile_config=UNCHECKED,
    ).to_executorch(exir.ExecutorchBackendConfig(**options))
    Path("stock.pte").write_bytes(lowered.buffer)
    lowered.write_tensor_data_to_file(".")
    return lowered


def plans_of(path):
    return deserialize_pte_binary(Path(path).read_bytes()).program.execution_plan


def kernel_calls(path):
    calls = ((p, step.instr_args) for p in plans_of(path) for step in p.chains[0].instructions)
    return [p.operators[call.op_index].name for p, call in calls if isinstance(call, KernelCall)]


def loaded(path):
    """With the runtime's own verifier."""
    data = [str(file) for file in Path().glob("*.ptd")] or [None]
    verification = portable_lib.Verification.InternalConsistency
    return portable_lib._load_for_executorch(str(path), *data, program_verification=verification)


def results(path, calls):
    module = loaded(path)
    return [module.run_method(name, fresh(inputs)) for name, inputs in calls]


def results_in_one_arena(path, calls):
    """This loader gives all methods the same arenas, which is how they share state."""
    program = Runtime.get().load_program(str(path))
    methods = {name: program.load_method(name) for name in sorted(program.method_names)}
    return [fresh(methods[name].execute(fresh(inputs))) for name, inputs in calls]


def sharing_state(is_named=True, **planning):
    """Options for `write_stock_pte`."""
    planner = MemoryPlanningPass(share_mutable_buffers=True, **planning)
    return {"memory_planning_pass": planner, "emit_mutable_buffer_names": is_named}


def _outputs_on_inputs(plan):
    def spans(numbers):
        for position, entry in enumerate(plan.values[n].val for n in numbers):
            if place := getattr(entry, "allocation_info", None):
                size = math.prod(entry.sizes) * get_scalar_type(entry.scalar_type).itemsize
                yield position, place.memory_id, place.memory_offset, place.memory_offset + size

    pairs = itertools.product(spans(plan.inputs), spans(plan.outputs))
    return {(a[0], b[0]) for a, b in pairs if a[1] == b[1] and max(a[2], b[2]) < min(a[3], b[3])}


def interface_of(plan):
    def described(entry):
        if not isinstance(entry, Tensor):
            return type(entry)
        return entry.scalar_type, entry.sizes, entry.dim_order, entry.allocation_info is None

    extras = (getattr(value.val, "extra_tensor_info", None) for value in plan.values)
    return (
        plan.name,
        plan.container_meta_type,
        [[described(plan.values[n].val) for n in side] for side in (plan.inputs, plan.outputs)],
        {extra.fully_qualified_name for extra in extras if extra},
        plan.delegates,
    )


def fixed_copy(*options):
    """Of stock.pte, as fixed.pte. Returns how often each rule fixed it."""
    path = shutil.copyfile("stock.pte", "fixed.pte")
    result = report(path, *FIX, *options)
    assert result["findings"] == report(path, *options)["findings"]
    assert not report(path, *FIX, *options)["models"][0]["fixed"]
    return result["models"][0]["fixed"]


def assert_promises_hold(*calls, run=results):
    """A call is the arguments of `forward`, or a method's name and its arguments."""
    for old, new in zip(plans_of("stock.pte"), plans_of("fixed.pte"), strict=True):
        assert interface_of(new) == interface_of(old)
        assert all(operator in old.operators for operator in new.operators)
        assert _outputs_on_inputs(new) <= _outputs_on_inputs(old)
        arenas = zip(new.non_const_buffer_sizes, old.non_const_buffer_sizes, strict=True)
        assert all(after <= before for after, before in arenas)
    named = [call if isinstance(call[0], str) else ("forward", call) for call in calls] * 2
    assert_identical(run("fixed.pte", named), run("stock.pte", named))
