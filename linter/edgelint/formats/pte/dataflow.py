"""Recovers a graph from the instructions of one method of a .pte.

A call's arguments mix what it reads with what it writes, a static view has no instruction, and both
branches of a condition move their result into one value.
"""

from functools import lru_cache
from typing import Any

from edgelint.formats.flat_tables import Table
from edgelint.formats.pte import schema
from edgelint.formats.pte.values import References, Tensor, dtype_of, read_value
from edgelint_passes.ir import operators, sizes
from edgelint_passes.ir.binding import make_node
from edgelint_passes.ir.graph import Graph, Node, Role, Value
from edgelint_passes.ir.layouts import SCALAR, TensorType, dense_strides
from edgelint_passes.ir.model import Delegate, Dialect, Program
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import Operator

_SHARED_ARENA = 2  # where `share_mutable_buffers` puts them
_MEMORY_FORMATS = ("contiguous", "preserve", "channels_last", "channels_last_3d")

_SHARES = {"parameters": [["self", "tensor"]], "aliases": ["self"], "flags": ["free"]}
ELIDED_VIEW = Operator("pte.elided_view", "elided_view", _SHARES)
MOVE = Operator("pte.move", "move", {"flags": ["free", "effect", "exit"]})
JUMP = Operator("pte.jump_if_false", "jump", {"flags": ["free", "effect"]})


@lru_cache(maxsize=4096)
def _kernel(spelling: str) -> Operator:
    operator = operators.lookup(spelling)
    if operator.is_known or spelling.startswith("executorch_prim.et_"):
        return operator
    if spelling.startswith("executorch_prim."):
        return Operator(spelling, operator.name, {"flags": ["scalar"]})
    # By the runtime's convention, a kernel writes what it returns. Those that keep a cache write
    # a mutable buffer too, and a copy of one of those is never called idle.
    return (
        Operator(spelling, operator.name, {"flags": ["effect"]})
        if "out" in spelling.split(".")[-1]
        else operator
    )


def read_method(
    plan: schema.ExecutionPlan, delegates: list[Delegate]
) -> tuple[Program, dict[Value, Tensor]]:
    """Also gives the entry of each tensor that has data."""
    method = _Method(plan, delegates)
    graph = method.read()
    program = Program(plan.name, graph, Dialect.EDGE)
    program.is_lowered = True
    program.user_inputs = [value for value in graph.inputs if value.role is Role.USER]
    program.user_outputs = list(range(len(graph.outputs)))
    program.arena_bytes = sum(plan.non_const_buffer_sizes[1:])
    program.memory_plan = [e.place for e in method.table if isinstance(e, Tensor) and e.place]
    inputs = (method.table[index] for index in plan.inputs)
    program.literal_inputs = {
        position: type(entry).__name__
        for position, entry in enumerate(inputs)
        if not isinstance(entry, Tensor)
    }
    return program, method.stored


class _Method:
    def __init__(self, plan: schema.ExecutionPlan, delegates: list[Delegate]) -> None:
        self._plan, self._delegates, self._graph = plan, delegates, Graph()
        self.table = [read_value(each, index) for index, each in enumerate(plan.values)]
        self._kernels = [
            _kernel(f"{each.name.replace('::', '.')}.{each.overload or 'default'}")
            for each in plan.operators
        ]
        self._current: dict[int, Value] = {}
        self._tenants: dict[tuple[int, int], int] = {}  # the value last written at each place
        self._last_read: dict[int, int] = {}
        self._step = 0
        self.stored: dict[Value, Tensor] = {}

    def read(self) -> Graph:
        for index in self._plan.inputs:
            self._add_input(index, Role.USER)
        steps = [step for chain in self._plan.chains for step in _steps(chain)]
        outputs = self._plan.outputs
        for number, (_, arguments, _) in enumerate(steps):
            self._last_read.update(dict.fromkeys(self._flat(arguments), number))
        self._last_read.update(dict.fromkeys(outputs, len(steps)))
        for self._step, (call, arguments, meta) in enumerate(steps):
            match call:
                case schema.KernelCall(op_index=index):
                    self._call_kernel(self._kernels[index], arguments, meta)
                case schema.DelegateCall(delegate_index=index):
                    self._call_delegate(self._delegates[index], arguments, meta)
                case schema.MoveCall(move_to=target):
                    self._move(arguments[0], target, meta)
                case schema.JumpFalseCall(destination_instruction=target):
                    self._add(
                        JUMP, [("condition", self._read(arguments[0])), ("to", target)], [], meta
                    )
        self._graph.close([self._read(index) for index in outputs])
        for index, entry in enumerate(self.table):
            if isinstance(entry, Tensor) and entry.has_data and index not in self._current:
                self._add_input(index, Role.CONSTANT)  # nothing reads it
        return self._graph

    def _move(self, source: int, target: int, meta: dict[str, str]) -> None:
        moved = self._read(source)
        if isinstance(moved, Value):
            moved.pinned = True  # in the source, a branch may not return what it was given
        earlier = [("otherwise", self._current[target])] if target in self._current else []
        self._add(MOVE, [("source", moved), *earlier], [target], meta)

    def _call_kernel(self, operator: Operator, arguments: list[int], meta: dict[str, str]) -> None:
        *given, returned = arguments
        results = self._flat([returned])
        # The out arguments come last, and then again as the result. An in-place operator has none.
        while (
            given[1:]
            and not operator.title.endswith("_")
            and set(self._flat(given[-1:]) or [-1]) <= set(results)
        ):
            given.pop()
        values = [self._read(index) for index in given]
        for place, parameter in enumerate(operator.parameters[: len(values)]):
            if type(values[place]) is int and parameter.kind.startswith("dtype"):
                values[place] = dtype_of(values[place])
            elif type(values[place]) is int and parameter.kind.startswith("memory_format"):
                values[place] = _MEMORY_FORMATS[values[place]]
        node = self._add(operator, [("", value) for value in values], results, meta)
        if node.op in (Op.CAST, Op.CLONE, Op.ALIAS) and not node.input.type.is_static:
            _inherit_shape(node)

    def _call_delegate(
        self, delegate: Delegate, arguments: list[int], meta: dict[str, str]
    ) -> None:
        split = len(arguments)
        if (
            delegate.outputs is not None
            and len(delegate.inputs or ()) + len(delegate.outputs) == split
        ):
            split -= len(delegate.outputs)
        else:
            while split and self._is_unwritten(
                arguments[split - 1], is_last=split == len(arguments)
            ):
                split -= 1
        inputs = [("", self._read(index)) for index in arguments[:split]]
        self._add(operators.DELEGATE, [("delegate", delegate), *inputs], arguments[split:], meta)

    def _is_unwritten(self, index: int, is_last: bool) -> bool:
        """Whether an opaque delegate's trailing argument is an output, and no view or state."""
        entry = self._entry(index)
        if index in self._current or not isinstance(entry, Tensor) or entry.has_data:
            return False
        base = self._viewed_by(entry)
        if is_last or base is None:
            return is_last or self._last_read[index] > self._step
        return (
            bool(self._current[base].users)
            and self._last_read.get(base, 0) < self._step < self._last_read[index]
        )

    def _viewed_by(self, tensor: Tensor) -> int | None:
        base = self._tenants.get(tensor.place) if tensor.place else None
        if base is None or self._current[base].dtype is not tensor.type.dtype:
            return None
        return (
            base
            if sizes.example(self._current[base].type.numel) == sizes.example(tensor.type.numel)
            else None
        )

    def _entry(self, index: int) -> Any:
        if not 0 <= index < len(self.table):
            raise ValueError(f"there is no value {index}")
        return self.table[index]

    def _flat(self, indices: list[int]) -> list[int]:
        flat: list[int] = []
        for index in indices:
            entry = self._entry(index)
            self._plan.source.spend(len(entry.indices) if isinstance(entry, References) else 0)
            flat += (
                [n for n in entry.indices if n >= 0] if isinstance(entry, References) else [index]
            )
        return flat

    def _read(self, index: int, is_item: bool = False) -> Any:
        entry = self._entry(index)
        if index in self._current:
            return self._current[index]
        if isinstance(entry, References):
            if is_item:
                raise ValueError("a list holds a list")
            return [None if n < 0 else self._read(n, is_item=True) for n in entry.indices]
        if not isinstance(entry, Tensor):
            return entry
        if (base := self._viewed_by(entry)) is not None and not entry.has_data:
            return self._add(ELIDED_VIEW, [("self", self._current[base])], [index], {}).output
        is_constant = entry.has_data and not entry.place
        return self._add_input(index, Role.CONSTANT if is_constant else Role.BUFFER)

    def _add_input(self, index: int, role: Role) -> Value:
        value, entry = self._define(index), self._entry(index)
        value.role, value.is_mutated = role, role is Role.BUFFER
        value.state_name = entry.name if isinstance(entry, Tensor) else ""
        is_placed = isinstance(entry, Tensor) and entry.place and entry.place[0] == _SHARED_ARENA
        value.is_shared = bool(is_placed and value.state_name)
        self._graph.inputs.append(value)
        if isinstance(entry, Tensor) and entry.has_data:
            self.stored[value] = entry
        return value

    def _define(self, index: int) -> Value:
        entry = self._entry(index)
        name = f"v{index}" if index not in self._current else f"v{index}_{self._step}"
        value = self._current[index] = Value(
            name, entry.type if isinstance(entry, Tensor) else SCALAR
        )
        if isinstance(entry, Tensor) and entry.place:
            self._tenants[entry.place] = index
        return value

    def _add(
        self,
        operator: Operator,
        arguments: list[tuple[str, Any]],
        results: list[int],
        meta: dict[str, str],
    ) -> Node:
        number = f"v{results[0]}" if operator is ELIDED_VIEW else self._step
        outputs = [self._define(index) for index in results]
        node = make_node(f"{operator.title}_{number}", operator, arguments, outputs, meta)
        self._graph.append(node)
        return node


def _inherit_shape(node: Node) -> None:
    source, result = node.input.type, node.output.type
    if len(source.shape) == len(result.shape):
        node.output.type = TensorType(
            result.dtype, source.shape, dense_strides(source.shape, result.dim_order)
        )


def _steps(chain: schema.Chain) -> list[tuple[Table, list[int], dict[str, str]]]:
    """Each instruction, the values that it names, and its origin."""
    calls, traces = [each.instr_args for each in chain.instructions], chain.stacktrace
    steps = []
    for number, call in enumerate(calls):
        subject, values = _operands(call)
        if subject < 0 or (isinstance(call, schema.KernelCall) and not values):
            raise ValueError(f"instruction {number} is malformed")
        meta = {"stack_trace": _trace(traces[number])} if len(traces) == len(calls) else {}
        steps.append((call, values, meta))
    return steps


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
