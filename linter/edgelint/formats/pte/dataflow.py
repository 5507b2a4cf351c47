"""Recovers a graph from the instructions of one method of a .pte.

A call's arguments mix what it reads with what it writes, a static view has no instruction, and both
branches of a condition move their result into one value.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from edgelint.formats.pte import loading, schema
from edgelint.formats.pte.instructions import Instruction, Meta, kernel_of, read_chain
from edgelint.formats.pte.values import References, Tensor, decode_enum, place_of, read_value
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.ir import UINT8, Graph, Node, Op, Operator, Role, Value, operators, sizes
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.layouts import SCALAR, TensorType, dense_strides
from edgelint_passes.ir.model import Delegate, Dialect, Program
from edgelint_passes.ir.pte_method import ELIDED_VIEW, JUMP, LABEL, MOVE, PteMethod, overwriting
from edgelint_passes.memory.accesses import is_scratch

_KEEP_THE_SHAPE = (Op.ALIAS, Op.CAST, Op.CLONE, Op.DEQUANTIZE, Op.QUANTIZE)

# Gives the delegates of a method, from the upper bounds of the dynamic sizes of its inputs.
Describe = Callable[[set[int]], list[Delegate]]


class Origin(NamedTuple):
    """The instruction that a node was read from, kept as `node.raw`."""

    number: int  # the instruction's index
    given: int  # how many of the instruction's arguments are the node's


def read_method(
    plan: schema.ExecutionPlan, describe: Describe
) -> tuple[Program, dict[Value, Tensor]]:
    """Returns the method as a program, and the table entry of each tensor that has data."""
    method = _Method(plan, describe)
    graph = method.read()
    program = Program(plan.name, graph, Dialect.EDGE)
    program.is_lowered, program.pte = True, method.pte
    program.user_inputs = [value for value in graph.inputs if value.role is Role.USER]
    program.user_outputs = list(range(len(graph.outputs)))
    program.arena_bytes = sum(method.pte.arenas[1:])
    inputs = (method.table[index] for index in plan.inputs)
    program.literal_inputs = {
        position: type(entry).__name__
        for position, entry in enumerate(inputs)
        if not isinstance(entry, Tensor)
    }
    return program, method.stored


class _Method:
    def __init__(self, plan: schema.ExecutionPlan, describe: Describe) -> None:
        self._plan, self._graph = plan, Graph()
        self.table = [read_value(value, index) for index, value in enumerate(plan.values)]
        given = (self.table[index] for index in plan.inputs)
        shapes = (entry.type.shape for entry in given if isinstance(entry, Tensor))
        dynamic = (size for shape in shapes for size in shape if not isinstance(size, int))
        bounds = set(map(sizes.largest, dynamic))
        self._delegates = describe(bounds - {1})
        self.pte = PteMethod(plan.non_const_buffer_sizes)
        self.stored: dict[Value, Tensor] = {}
        self._kernels = list(map(kernel_of, plan.operators))
        self._current: dict[int, Value] = {}
        self._last_written: dict[tuple[int, int], int] = {}  # value index by arena and offset
        tensors = ((n, entry) for n, entry in enumerate(self.table) if isinstance(entry, Tensor))
        self._first_at = {entry.place: index for index, entry in reversed(list(tensors))}
        self._constants: dict[Tensor, Value] = {}  # equal entries are one value
        self._last_read: dict[int, int] = {}
        self._results: set[int] = set()
        self._of_loops: set[int] = set()  # the carries of a scan, and its stacked results
        self._step = 0

    def read(self) -> Graph:
        for index in self._plan.inputs:
            self._add_input(index, Role.USER)
        chains, outputs = self._plan.chains, self._plan.outputs
        steps = [step for chain in chains for step in read_chain(chain)]
        if len(chains) != 1:
            self.pte.blocker = "it has several chains of instructions"
        for number, (call, subject, arguments, _) in enumerate(steps):
            self._last_read.update(dict.fromkeys(self._flat(arguments), number))
            self._results.update([subject] if isinstance(call, schema.MoveCall) else ())
            if isinstance(call, schema.KernelCall):
                is_in_place = self._kernels[subject].title.endswith("_")
                self._results.update(() if is_in_place else arguments[-1:])
            if isinstance(call, schema.JumpFalseCall):
                self._of_loops.update(self._written_in_place(steps[subject:number]))
        self._last_read.update(dict.fromkeys(outputs, len(steps)))
        labels = {step.subject for step in steps if isinstance(step.call, schema.JumpFalseCall)}
        for self._step, step in enumerate([*steps, None]):
            if self._step in labels:
                self._add(LABEL, [("name", self._step)], [], {})
            if step:
                self._follow(step)
        self._graph.close([self._read(index) for index in outputs])
        self.pte.unplanned_outputs = [
            position
            for position, value in enumerate(self._graph.outputs)
            if isinstance(value, Value) and value.is_tensor and value not in self.pte.places
        ]
        for index, entry in enumerate(self.table):
            is_kept = isinstance(entry, Tensor) and (entry.has_data or entry.name)
            if is_kept and index not in self._current:  # nothing reads it
                self._add_input(index, Role.BUFFER if entry.place else Role.CONSTANT)
        self.pte.pool_bytes = loading.pool_bytes(self._plan, self.table, steps)
        self.pte.format_parts += loading.format_parts(self.table, any(self.pte.scratch.values()))
        return self._graph

    def _written_in_place(self, body: list[Instruction]) -> Iterator[int]:
        self._plan.source.spend(len(body))
        for call, subject, arguments, _ in body:
            is_a_kernel = isinstance(call, schema.KernelCall)
            if is_a_kernel and self._kernels[subject].title in ("copy_", "et_copy_index"):
                yield from arguments[:1]

    def _follow(self, step: Instruction) -> None:
        call, subject, arguments, meta = step
        match call:
            case schema.KernelCall():
                self._call_kernel(self._kernels[subject], arguments, meta)
            case schema.DelegateCall():
                node = self._call_delegate(self._delegates[subject], arguments, meta)
                # A graph belongs to one call. ExecuTorch lists a blob again for a second one.
                self._delegates[subject] = self._delegates[subject]._replace(graph=None)
                self.pte.scratch[node] = list(map(self._scratch, call.scratch))
            case schema.MoveCall():
                self._move(arguments[0], subject, meta)
            case schema.JumpFalseCall():
                condition = self._read(arguments[0])
                self._add(JUMP, [("condition", condition), ("to", subject)], [], meta)
            case _:
                self.pte.blocker = "it frees memory, or has an instruction that is new"

    def _scratch(self, table: schema.DelegateScratch) -> Value:
        value = Value(f"scratch_{self._step}", TensorType(UINT8, (table.size,), (1,)))
        if allocation := table.allocation:
            self.pte.places[value] = place_of(allocation, table.size)
        return value

    def _move(self, source: int, target: int, meta: Meta) -> None:
        moved = self._read(source)
        if isinstance(moved, Value):
            moved.must_stay = True  # in the source, a branch may not return what it was given
        earlier = [("otherwise", self._current[target])] if target in self._current else []
        self._add(MOVE, [("source", moved), *earlier], [target], meta)

    def _call_kernel(self, operator: Operator, arguments: list[int], meta: Meta) -> None:
        *given, returned = arguments
        results = self._flat([returned])
        tensors = [n for n, param in enumerate(operator.parameters, 1) if param.kind == "tensor"]
        # The out arguments come last, and then again as the result. An in-place operator has none.
        while (
            given[max(tensors, default=1) :]
            and not operator.title.endswith("_")
            and set(self._flat(given[-1:]) or [-1]) <= set(results)
        ):
            given.pop()
        values = [self._read(index) for index in given]
        for position, parameter in enumerate(operator.parameters[: len(values)]):
            if type(values[position]) is int:
                values[position] = decode_enum(values[position], parameter.kind)
        dtypes = self.pte.kernels.setdefault(operator, set())
        pairs = zip(operator.parameters, given, strict=False)
        names = (parameter.name for parameter, index in pairs if index in results)
        if not operator.writes and (overwritten := next(names, None)):
            operator = overwriting(operator, overwritten)
        node = self._add(operator, [("", value) for value in values], results, meta)
        dtypes.update(value.dtype for value in (*node.inputs, *node.outputs))
        if node.op in (*_KEEP_THE_SHAPE, Op.PERMUTE, Op.WHERE) and not node.output.type.is_static:
            _inherit_shape(node)

    def _call_delegate(self, delegate: Delegate, arguments: list[int], meta: Meta) -> Node:
        split, maybe_views = len(arguments), {}
        outputs = delegate.outputs
        if outputs is not None and len(delegate.inputs or ()) + len(outputs) == split:
            split -= len(outputs)
        else:
            delegate = delegate._replace(graph=None)
            for index in arguments[:-1]:
                if index in self._current:
                    continue
                if (base := self._view_base(self._entry(index))) is not None:
                    maybe_views[index] = self._current[base]
            while split and self._is_output(arguments[split - 1], is_last=split == len(arguments)):
                split -= 1
        inputs = [("delegate", delegate), *(("", self._read(index)) for index in arguments[:split])]
        node = self._add(operators.DELEGATE, inputs, arguments[split:], meta)
        if delegate.graph:
            delegate.graph.place_in(node)
        for index, earlier in maybe_views.items():
            # If only views use the earlier tensor at that place, the argument must be a view of it.
            if any(user.op is not Op.ELIDED_VIEW for user in earlier.users):
                self.pte.possible_views[self._current[index]], earlier.must_stay = earlier, True
        return node

    def _is_output(self, index: int, is_last: bool) -> bool:
        """Whether an opaque delegate's trailing argument is an output, and not a view or state."""
        entry = self._entry(index)
        if index in self._current or not isinstance(entry, Tensor) or entry.has_data:
            return False
        base = self._view_base(entry)
        if is_last or base is None:
            return is_last or self._last_read[index] > self._step
        is_base_dead = bool(self._current[base].users) and self._last_read.get(base, 0) < self._step
        return is_base_dead and self._last_read[index] > self._step

    def _view_base(self, tensor: Any) -> int | None:
        """The index of the value last written at `tensor`'s place, if `tensor` can be its view."""
        is_planned = isinstance(tensor, Tensor) and tensor.place
        index = self._last_written.get(tensor.place[:2]) if is_planned else None
        if index is None or (base := self._current[index]).dtype is not tensor.type.dtype:
            return None
        if is_scratch(base) and len(tensor.type.shape) == 1:
            return None  # it is the next kernel's scratch buffer
        return index if sizes.example(base.type.numel) == sizes.example(tensor.type.numel) else None

    def _entry(self, index: int) -> Any:
        if not 0 <= index < len(self.table):
            raise ValueError(f"there is no value {index}")
        return self.table[index]

    def _flat(self, indices: list[int]) -> list[int]:
        """`indices` with each list replaced by the indices of its items."""
        flat: list[int] = []
        for index in indices:
            entry = self._entry(index)
            if isinstance(entry, References):
                self._plan.source.spend(len(entry.indices))
                flat += [item for item in entry.indices if item >= 0]
            else:
                flat.append(index)
        return flat

    def _read(self, index: int, is_item: bool = False) -> Any:
        entry = self._entry(index)
        if index in self._current:
            return self._current[index]
        if isinstance(entry, References):
            if is_item:
                raise ValueError("a list holds a list")
            return [None if n < 0 else self._read(n, is_item=True) for n in entry.indices]
        if not isinstance(entry, Tensor):  # a loop's counter starts out as a number
            return self._add_input(index, Role.OTHER) if index in self._results else entry
        if index in self._of_loops and not (entry.has_data or entry.name):
            return self._add_input(index, Role.OTHER)
        if entry.place and self._view_base(entry) is None:
            self._add_the_buffer_under(entry, index)
        if (base := self._view_base(entry)) is not None:
            return self._add(ELIDED_VIEW, [("self", self._current[base])], [index], {}).output
        if not entry.has_data or entry.place:
            return self._add_input(index, Role.BUFFER)
        if entry not in self._constants:
            self._constants[entry] = self._add_input(index, Role.CONSTANT)
        return self._current.setdefault(index, self._constants[entry])

    def _add_the_buffer_under(self, view: Tensor, index: int) -> None:
        """State may be read through a view first. The buffer's own entry comes earlier."""
        first = self._first_at.get(view.place, index)
        is_unseen = first < index and first not in self._current and first not in self._results
        if is_unseen and self.table[first].type.dtype is view.type.dtype:
            self._add_input(first, Role.BUFFER)

    def _add_input(self, index: int, role: Role) -> Value:
        value, entry = self._define(index), self._entry(index)
        value.role, value.is_mutated = role, role is Role.BUFFER or index in self._of_loops
        value.state_name = entry.name if isinstance(entry, Tensor) else ""
        self._graph.inputs.append(value)
        if isinstance(entry, Tensor) and entry.has_data:
            self.stored[value], value.must_stay = entry, bool(entry.place or entry.name)
        elif not isinstance(entry, Tensor):
            self.pte.numbers[value] = entry
        return value

    def _define(self, index: int) -> Value:
        entry = self._entry(index)
        name = f"v{index}" if index not in self._current else f"v{index}_{self._step}"
        value = Value(name, entry.type if isinstance(entry, Tensor) else SCALAR)
        self._current[index] = value
        self.pte.slots[value] = index
        self._graph.names.add(name)
        if isinstance(entry, Tensor):
            self.pte.orders[value] = list(entry.order)
        if isinstance(entry, Tensor) and entry.place:
            self._last_written[entry.place[:2]], self.pte.places[value] = index, entry.place
        return value

    def _add(
        self, operator: Operator, arguments: list[tuple[str, Any]], results: list[int], meta: Meta
    ) -> Node:
        number = f"v{results[0]}" if operator is ELIDED_VIEW else self._step
        outputs = [self._define(index) for index in results]
        origin = Origin(self._step, len(arguments) - (operator is operators.DELEGATE))
        node = make_node(f"{operator.title}_{number}", operator, arguments, outputs, meta, origin)
        self._graph.names.add(node.name)
        self._graph.append(node)
        return node


def _inherit_shape(node: Node) -> None:
    """Gives a dynamic result its input's symbolic sizes, since the file has only upper bounds."""
    source = (node.inputs[-1] if node.op is Op.WHERE else node.input).shape
    result = node.output.type
    # A static operand of `where` may be broadcast to a size of 0.
    if len(source) == len(result.shape) and not all(isinstance(size, int) for size in source):
        shape = tuple(source[dim] for dim in order_of(node)) if node.op is Op.PERMUTE else source
        if list(map(sizes.largest, shape)) == list(map(sizes.largest, result.shape)):
            strides = dense_strides(shape, result.dim_order)
            node.output.type = TensorType(result.dtype, shape, strides)
