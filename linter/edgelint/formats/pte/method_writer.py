"""Brings one method of a .pte up to date with its graph. What no edit touched stays as it was."""

from collections.abc import Callable, Iterator
from itertools import product

from edgelint.formats.flat_writer import Draft
from edgelint.formats.pte import schema
from edgelint.formats.pte.value_writer import ValueTable, allocation, literal
from edgelint_passes.ir import Node, Op, Program, Value
from edgelint_passes.ir.model import QUANTIZATION_GETTERS
from edgelint_passes.memory.accesses import instructions
from edgelint_passes.memory.planner import Memory

_VALUE_INDEX_FIELDS = ("move_from", "move_to", "cond_value_index")
# The pytree specs of no arguments, and of one result.
_NO_INPUT = b'[1, {"type": "builtins.tuple", "context": "null", "children_spec": []}]'
_ONE_OUTPUT = b'[1, {"type": null, "context": null, "children_spec": []}]'


def update_method(
    plan: Draft, program: Program, memory: Memory, buffer_of: Callable[[Value], int]
) -> None:
    """Updates `plan` in place. `buffer_of` gives the index of a constant that a fix has added."""
    _MethodWriter(plan, program, memory, buffer_of).write()


class _MethodWriter:
    def __init__(
        self, plan: Draft, program: Program, memory: Memory, buffer_of: Callable[[Value], int]
    ) -> None:
        assert program.pte
        self._plan, self._graph, self._memory = plan, program.graph, memory
        self._pte, (self._chain,) = program.pte, plan["chains"]
        self._values = ValueTable(plan.setdefault("values", []), program.pte, buffer_of)
        self._old: list[Draft] = [old["instr_args"] for old in self._chain.get("instructions", ())]
        self._nodes, self._labels = instructions(program.graph)

    def write(self) -> None:
        plan, chain, graph, table = self._plan, self._chain, self._graph, self._values
        calls = list(map(self._call, self._nodes))
        chain["instructions"] = [Draft(schema.Instruction, instr_args=call) for call in calls]
        if len(chain.get("stacktrace", ())) == len(self._old) > 0:
            chain["stacktrace"] = [chain["stacktrace"][node.raw.number] for node in self._nodes]
        outputs = [
            table.slot_of(result) if isinstance(result, Value) and result.producer else old
            for result, old in zip(graph.outputs, plan.get("outputs", ()), strict=True)
        ]
        for holder in (chain, plan) if chain.get("outputs") == plan.get("outputs") else (plan,):
            holder["outputs"] = outputs
        values = list(graph.inputs)
        for node in graph:
            values += [out for out in node.outputs if out.users or node.op is not Op.ELIDED_VIEW]
        table.update(values, self._memory)
        plan["non_const_buffer_sizes"] = self._memory.arenas
        self._renumber_values(calls, list(map(table.slot_of, graph.inputs)))
        self._renumber_operators([call for call in calls if call.kind is schema.KernelCall])

    def _call(self, node: Node) -> Draft:
        if node.op is Op.JUMP:
            return Draft(
                schema.JumpFalseCall,
                cond_value_index=self._values.slot_of(node.args["condition"]),
                destination_instruction=self._labels[node.args["to"]],
            )
        if node.is_new:
            return self._new_kernel_call(node)
        call: Draft = self._old[node.raw.number]
        names = list(node.args)[node.op is Op.DELEGATE :]
        for position, name in enumerate(names if node.changed else ()):
            if name in node.changed:
                assert position < node.raw.given and "args" in call
                args, kind = call["args"], node.operator.kinds.get(name, "")
                args[position] = self._values.slot_of(node.args[name], kind, args[position])
        scratch = self._pte.scratch.get(node, ())
        for table, value in zip(call.get("scratch", ()), scratch, strict=True):
            if place := self._memory.place_of(value):
                table["allocation"] = allocation(place)
        return call

    def _new_kernel_call(self, node: Node) -> Draft:
        kernel, table = self._pte.kernel_for(node), self._values
        assert kernel, "a fix calls only the kernels that are listed"
        for name in node.operator.writes:
            table.share(node.output, node.args[name])
        given = [table.slot_of(node.args[name], kind) for name, kind in kernel.kinds.items()]
        listed = [_full_name(operator) for operator in self._plan["operators"]]
        # The result is passed as `out`, and again as what the kernel returns.
        arguments = [*given, *[table.slot_of(node.output)] * 2]
        return Draft(schema.KernelCall, op_index=listed.index(kernel.full_name), args=arguments)

    def _renumber_values(self, calls: list[Draft], held: list[int]) -> None:
        lists = [(call, "args") for call in calls]
        lists += product((self._plan, self._chain), ("inputs", "outputs"))
        lists = [(holder, name) for holder, name in lists if name in holder]
        pairs = product(calls, _VALUE_INDEX_FIELDS)
        singles = [(call, name) for call, name in pairs if name in vars(call.kind)]
        named = [*held, *(index for holder, name in lists for index in holder[name])]
        numbers = self._values.compact([*named, *(call.get(name, 0) for call, name in singles)])
        for holder, name in lists:
            holder[name] = [numbers[index] for index in holder[name]]
        for call, name in singles:
            call[name] = numbers[call.get(name, 0)]

    def _renumber_operators(self, calls: list[Draft]) -> None:
        """Drops unused operators, so that an app built from the file's list links fewer kernels."""
        used = sorted({call.get("op_index", 0) for call in calls})
        numbers = {old: new for new, old in enumerate(used)}
        self._plan["operators"] = [self._plan["operators"][old] for old in numbers]
        for call in calls:
            call["op_index"] = numbers[call.get("op_index", 0)]


def _full_name(listed: Draft) -> str:
    name, overload = (listed.get(key, b"").decode(errors="replace") for key in ("name", "overload"))
    return f"{name.replace('::', '.')}.{overload or 'default'}"


def getters_of(program: Program) -> Iterator[Draft]:
    """Constant methods that return the quantization of each input and output made integer."""
    prefix = "" if program.name == "forward" else f"{program.name}_"
    for side, position, _, quantization in program.new_boundaries:
        for key, number in zip(QUANTIZATION_GETTERS, quantization, strict=True):
            specs = {"encoded_inp_str": _NO_INPUT, "encoded_out_str": _ONE_OUTPUT}
            yield Draft(
                schema.ExecutionPlan,
                name=f"{prefix}{side}{position}_{key}".encode(),
                container_meta_type=Draft(schema.ContainerMetadata, **specs),
                values=[Draft(schema.EValue, val=literal(number))],
                inputs=[],
                outputs=[0],
                chains=[Draft(schema.Chain, inputs=[], outputs=[], instructions=[])],
                operators=[],
                delegates=[],
                non_const_buffer_sizes=[0],
            )
