"""The instructions of one method of a .pte, and the kernels that they call."""

from functools import lru_cache
from typing import NamedTuple

from edgelint.formats.flat_tables import Table
from edgelint.formats.pte import schema
from edgelint_passes.ir import Operator, operators
from edgelint_passes.ir.pte_method import POINTING_VIEW


class Instruction(NamedTuple):
    call: Table
    subject: int  # what it calls or targets
    arguments: list[int]  # the values that it names
    meta: dict[str, str]


def read_chain(chain: schema.Chain) -> list[Instruction]:
    calls, traces = [each.instr_args for each in chain.instructions], chain.stacktrace
    found = []
    for number, call in enumerate(calls):
        subject, values = _operands(call)
        is_astray = isinstance(call, schema.JumpFalseCall) and subject > len(calls)
        if subject < 0 or is_astray or (isinstance(call, schema.KernelCall) and not values):
            raise ValueError(f"instruction {number} is malformed")
        meta = {"stack_trace": _trace(traces[number])} if len(traces) == len(calls) else {}
        found.append(Instruction(call, subject, values, meta))
    return found


def kernel_of(listed: schema.Operator) -> Operator:
    return _kernel(f"{listed.name.replace('::', '.')}.{listed.overload or 'default'}")


@lru_cache(maxsize=4096)
def _kernel(full_name: str) -> Operator:
    operator = (
        POINTING_VIEW if full_name == POINTING_VIEW.full_name else operators.lookup(full_name)
    )
    if operator.is_known or full_name.startswith("executorch_prim.et_"):
        return operator
    if full_name.startswith("executorch_prim."):
        return Operator(full_name, operator.name, {"flags": ["scalar"]})
    # By the runtime's convention, a kernel writes what it returns. Those that keep a cache write
    # a mutable buffer too, and a copy of one of those is never called idle.
    return (
        Operator(full_name, operator.name, {"flags": ["effect"]})
        if "out" in full_name.split(".")[-1]
        else operator
    )


def _operands(call: Table) -> tuple[int, list[int]]:
    """What it calls or targets, and the values that it names."""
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
