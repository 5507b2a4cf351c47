"""An ETDump, which the runtime's event tracer writes: the time of each instruction of each call."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from edgelint.disk.paths import open_regular
from edgelint.errors import ModelError
from edgelint.formats.flat_tables import INT, ULONG, Source, Table, child, children, number, text
from edgelint.formats.pte.dataflow import Origin
from edgelint.formats.pte.mapped_file import read_mapped
from edgelint_passes.forecast.profile import Instruction, Profile, paired
from edgelint_passes.ir import Node, Op, Program

_KERNEL, _DELEGATE, _ANY_KERNEL = "native_call_", "DELEGATE_CALL", "OPERATOR_CALL"
_FIRST_RUNS, _LAST_RUNS = 8, 24  # loading and a prefill come first, and the last are warm


class _ProfileEvent(Table):
    name = text(0)
    instruction_id = number(2, INT)
    delegate_debug_id_str = text(4)
    start_time = number(6, ULONG)
    end_time = number(7, ULONG)


class _Event(Table):
    profile_event = child(0, _ProfileEvent)


class _RunData(Table):
    events = children(3, _Event)


class _ETDump(Table):
    run_data = children(1, _RunData)


class Call(NamedTuple):
    """One call of a method. Each table is by the instruction's index."""

    names: dict[int, str]  # of the kernel, or of the kind of instruction
    ticks: dict[int, int]
    operators: dict[int, list[tuple[str, int]]]  # inside a delegate


class Dump(NamedTuple):
    calls: list[Call]
    load_ticks: list[int]  # for each method that was loaded


def read_dump(path: str) -> Dump:
    with open_regular(path) as file:
        head = file.read(12)
        if b"ED00" not in (head[4:8], head[8:12]):  # the runtime puts the size first
            raise ModelError("it is no ETDump")
        return read_mapped(file, "ETDump", lambda source: _read(source, head.index(b"ED00") - 4))


def _read(source: Source, start: int) -> Dump:
    dump, runs = Dump([], []), source.root(_ETDump, start).run_data
    for run in [*runs[:_FIRST_RUNS], *runs[_FIRST_RUNS:][-_LAST_RUNS:]]:
        call = Call({}, {}, {})
        for event in filter(None, (entry.profile_event for entry in run.events)):
            name, index = event.name, event.instruction_id
            ticks = max(event.end_time - event.start_time, 0)
            if name == "Method::init":
                dump.load_ticks.append(ticks)
            elif name.startswith(_KERNEL):
                call.names[index] = name.removeprefix(_KERNEL).partition(".")[0]
            elif name in (_DELEGATE, _ANY_KERNEL):
                call.names.setdefault(index, name)
                call.ticks[index] = call.ticks.get(index, 0) + ticks  # a loop comes by again
            elif not name and (operator := event.delegate_debug_id_str):
                call.operators.setdefault(index, []).append((operator, ticks))
        dump.calls.extend([call] if call.ticks else ())
    return dump


def _instructions_of(method: Program) -> dict[int, Node]:
    silent = (Op.ELIDED_VIEW, Op.LABEL, Op.JUMP, Op.MOVE)
    nodes = (node for node in method.graph if node.op not in silent)
    return {node.raw.number: node for node in nodes if isinstance(node.raw, Origin)}


def _kernel_of(node: Node) -> str:
    return node.args["delegate"].backend if node.op is Op.DELEGATE else node.operator.runtime_name


def mismatch(call: Call, method: Program) -> str | None:
    """How the call shows that it is not one of this method. Tensors' sizes are not in a dump."""
    nodes, has_jumps = _instructions_of(method), any(node.op is Op.JUMP for node in method.graph)
    for index, name in call.names.items():
        node, ran = nodes.get(index), {_DELEGATE: "a delegate", _ANY_KERNEL: "a kernel"}.get(name)
        if node is None:
            return f"it ran {ran or name[:80]} at instruction {index}, where {method.name} has none"
        names = [_DELEGATE] if node.op is Op.DELEGATE else [node.operator.title, _ANY_KERNEL]
        if name not in names:
            return f"instruction {index} is {ran or name[:80]} there, and {_kernel_of(node)} here"
        if not has_jumps and _has_other_layers(call.operators.get(index, []), node):
            return f"the delegate call at instruction {index} has other layers there"
    if len(call.names) < len(nodes) and not has_jumps:
        return f"it ran {len(call.names):,} instructions, and {method.name} has {len(nodes):,}"
    return None


def _has_other_layers(operators: Sequence[tuple[str, int]], call: Node) -> bool:
    """Whether XNNPACK ran another number of convolutions and matrix products than the blob has."""
    nodes = list(call.delegated or ())
    is_plain = all(
        n.operator.is_known and n.op is not Op.SCALED_DOT_PRODUCT_ATTENTION for n in nodes
    )
    return bool(operators and nodes and is_plain and not paired(operators, nodes))


def profile_of(
    calls: Sequence[Call],
    method: Program,
    typical: Callable[[Iterable[float]], float] = statistics.median,
) -> Profile:
    """The typical time of each instruction, over calls that fit the method."""
    instructions = []
    for index, node in _instructions_of(method).items():
        inside = [call.operators.get(index, []) for call in calls]
        alike = [operators for operators in inside if len(operators) == len(inside[-1])]
        columns = zip(*alike, strict=True) if node.delegated else ()
        operators = [(same[0][0], typical(ticks for _, ticks in same)) for same in columns]
        time = typical(call.ticks.get(index, 0) for call in calls)
        instructions.append(Instruction(index, _kernel_of(node), time, [node.name], operators))
    return Profile(sum(instruction.nanoseconds for instruction in instructions), instructions)
