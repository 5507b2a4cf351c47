"""What loading a method asks of the runtime: memory for its tables, and parts of the format."""

from collections.abc import Iterator, Sequence
from typing import Any

from edgelint.formats.delegates import xnnpack
from edgelint.formats.pte import schema
from edgelint.formats.pte.instructions import Instruction
from edgelint.formats.pte.values import References, Tensor

# The sizes of ExecuTorch 1.6's objects, where a pointer has 64 bits.
_POINTER, _SPAN, _EVALUE, _TENSOR, _LIST, _TENSOR_META = 8, 16, 16, 64, 24, 24
_ALLOCATOR, _CHAIN, _DELEGATE, _COMPILE_SPEC, _NAMED_DATA, _XNNPACK = 48, 32, 80, 24, 64, 272
_LATER_DTYPES = ("uint16", "uint32", "uint64")


def pool_bytes(plan: schema.ExecutionPlan, table: Sequence[Any], steps: list[Instruction]) -> int:
    """Without a temporary allocator, which would take over the search for each kernel."""
    used = 0
    for size, alignment in _allocations(plan, table, steps):
        used += -used % alignment + size
    return used


def _allocations(
    plan: schema.ExecutionPlan, table: Sequence[Any], steps: list[Instruction]
) -> Iterator[tuple[int, int]]:
    """The size and the alignment of each, in the loader's order."""
    yield _ALLOCATOR + _EVALUE * len(table), _POINTER
    yield len(plan.inputs), 1
    tensors = (entry for entry in table if type(entry) is Tensor)
    if external := sum(entry.is_external and not entry.place for entry in tensors):
        yield _NAMED_DATA * (external + 1), _POINTER
    for entry in table:
        if type(entry) is Tensor:
            if not entry.type.is_static:
                yield 5 * len(entry.order), 4  # its sizes and its dim order
            yield 4 * len(entry.order), 4
            yield _TENSOR, _POINTER
        elif type(entry) is References:
            yield _POINTER * (2 + entry.may_have_none) * len(entry.indices) + _LIST, _POINTER
        elif isinstance(entry, list | str):
            yield _SPAN, _POINTER
    for delegate in plan.delegates:
        own = _XNNPACK if delegate.id == xnnpack.BACKEND else 0
        yield _DELEGATE + _COMPILE_SPEC * len(delegate.compile_specs) + own, _POINTER
    yield _CHAIN * len(plan.chains) + (_POINTER + _SPAN) * len(steps), _POINTER
    for call, _, arguments, _ in steps:
        if isinstance(call, schema.DelegateCall):
            yield _POINTER * len(arguments), _POINTER
        elif isinstance(call, schema.KernelCall):
            orders = sum(len(table[n].order) for n in arguments if type(table[n]) is Tensor)
            yield (_POINTER + _TENSOR_META) * len(arguments) + orders, _POINTER


def format_parts(table: Sequence[Any], has_scratch: bool) -> Iterator[tuple[str, str]]:
    tensors = [entry for entry in table if type(entry) is Tensor]
    if any(entry.is_external for entry in tensors):
        yield "ExtraTensorInfo.location", "the storing of tensors in a .ptd"
    if not all(entry.is_on_the_cpu for entry in tensors):
        yield "ExtraTensorInfo.device_type", "the placing of tensors on other devices"
    if has_scratch:
        yield "DelegateCall.scratch", "scratch memory for a delegate in the arena"
    for name in sorted({entry.type.dtype.name for entry in tensors}.intersection(_LATER_DTYPES)):
        yield f"ScalarType.{name.upper()}", f"the dtype {name}"
