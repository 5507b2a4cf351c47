"""The instructions of one method of a .pte, and the kernels that they call."""

from functools import lru_cache
from typing import NamedTuple

from edgelint.formats.flat_tables import Table
from edgelint.formats.pte import schema
from edgelint_passes.ir import Operator, operators
from edgelint_passes.ir.pte_method import POINTING_VIEW

Meta = dict[str, str]


class Instruction(NamedTuple):
    call: Table
    subject: int  # the index of its kernel or delegate, or the target of a move or jump
    arguments: list[int]  # indices into the method's table of values
    meta: Meta


def read_chain(chain: schema.Chain) -> list[Instruction]:
    calls = [instruction.instr_args for instruction in chain.instructions]
    traces = chain.stacktrace
    instructions = []
    for number, call in enumerate(calls):
        subject, values = _operands(call)
        jumps_outside = isinstance(call, schema.JumpFalseCall) and subject > len(calls)
        if subject < 0 or jumps_outside or (isinstance(call, schema.KernelCall) and not values):
            raise ValueError(f"instruction {number} is malformed")
        meta = {"stack_trace": _trace(traces[number])} if len(traces) == len(calls) else {}
        instructions.append(Instruction(call, subject, values, meta))
    return instructions


def kernel_of(listed: schema.Operator) -> Operator:
    return _kernel(f"{listed.name.replace('::', '.')}.{listed.overload or 'default'}")


@lru_cache(maxsize=4096)
def _kernel(full_name: str) -> Operator:
    if full_name == POINTING_VIEW.full_name:
        return POINTING_VIEW
    operator = operators.lookup(full_name)
    if operator.is_known or full_name.startswith("executorch_prim.et_"):
        return operator
    if full_name.startswith("executorch_prim."):
        return Operator(full_name, operator.name, {"flags": ["scalar"]})
    # By the runtime's convention, a kernel writes what it returns. One that keeps a cache also
    # writes a mutable buffer, so an unknown out variant counts as having a side effect.
    if "out" in full_name.split(".")[-1]:
        return Operator(full_name, operator.name, {"flags": ["effect"]})
    return operator


def _operands(call: Table) -> tuple[int, list[int]]:
    """An instruction's `subject` and `arguments`."""
    match call:
        case schema.KernelCall():
            return call.op_index, call.args
        case schema.DelegateCall():
            return call.delegate_index, call.args
        case schema.MoveCall():
            return call.move_to, [call.move_from]
        case schema.JumpFalseCall():
            return call.destination_instruction, [call.cond_value_index]
    return 0, [call.value_index] if isinstance(call, schema.FreeCall) else []


def _trace(frames: schema.FrameList) -> str:
    return "\n".join(
        f'File "{frame.filename}", line {frame.lineno}, in {frame.name}\n'
        f"    {frame.context.strip()}"
        for frame in frames.items
    )
