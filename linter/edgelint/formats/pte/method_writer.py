"""Brings one method of a .pte up to date with its graph. What no edit touched stays as it was."""

from collections.abc import Callable, Iterator

from edgelint.formats.flat_drafts import Draft
from edgelint.formats.pte import schema
from edgelint.formats.pte.value_writer import ValueTable, allocation, literal
from edgelint_passes.ir import Node, Op, Program, Value
from edgelint_passes.ir.model import QUANTIZATION_GETTERS
from edgelint_passes.memory.accesses import instructions
from edgelint_passes.memory.planner import Memory

_NAMING_ONE_VALUE = ("move_from", "move_to", "cond_value_index")
# The pytree specs of no arguments, and of one result.
_NO_INPUT = b'[1, {"type": "builtins.tuple", "context": "null", "children_spec": []}]'
_ONE_OUTPUT = b'[1, {"type": null, "context": null, "children_spec": []}]'


def update_method(
    plan: Draft, program: Program, memory: Memory, buffer_of: Callable[[Value], int]
) -> None:
    """`buffer_of` gives the number of a constant that a fix has added."""
    _MethodWriter(plan, program, memory, buffer_of).write()


class _MethodWriter:
    def __init__(
        self, plan: Draft, program: Program, memory: Memory, buffer_of: Callable[[Value], int]
    ) -> None:
        assert program.pte
        self._plan, self._graph, self._memory = plan, program.graph, memory
        self._pte, (self._chain,) = program.pte, plan["chains"]
        self._values = ValueTable(plan.setdefault("values", []), program.pte, buffer_of)
        self._old: list[Draft] = [
            each["instr_args"] for each in self._chain.get("instructions", ())
        ]
        self._nodes, self._labels = instructions(program.graph)

    def write(self) -> None:
        plan, chain, graph, table = self._plan, self._chain, self._graph, self._values
        calls = list(map(self._call, self._nodes))
        chain["instructions"] = [Draft(schema.Instruction, instr_args=each) for each in calls]
        if len(chain.get("stacktrace", ())) == len(self._old) > 0:
            chain["stacktrace"] = [chain["stacktrace"][node.raw.number] for node in self._nodes]
        outputs = [
            table.slot_of(result) if isinstance(result, Value) and result.producer else old
            for result, old in zip(graph.outputs, plan.get("outputs", ()), strict=True)
        ]
        for holder in (chain, plan) if chain.get("outputs") == plan.get("outputs") else (plan,):
            holder["outputs"] = outputs
        used = (
            value
            for node in graph
            for value in node.outputs
            if value.users or node.op is not Op.ELIDED_VIEW
        )
        values = [*graph.inputs, *used]
        table.update(values, self._memory)
        plan["non_const_buffer_sizes"] = self._memory.arenas
        self._renumber_values(calls, list(map(table.slot_of, graph.inputs)))
        self._renumber_operators([each for each in calls if each.kind is schema.KernelCall])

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
        for place, name in enumerate(names if node.changed else ()):
            if name in node.changed:
                assert place < node.raw.given and "args" in call
                kind = node.operator.kinds.get(name, "")
                call["args"][place] = self._values.slot_of(
                    node.args[name], kind, call["args"][place]
                )
        for table, value in zip(
            call.get("scratch", ()), self._pte.scratch.get(node, ()), strict=True
        ):
            if found := self._memory.place_of(value):
                table["allocation"] = allocation(found)
        return call

    def _new_kernel_call(self, node: Node) -> Draft:
        kernel, table = self._pte.kernel_for(node), self._values
        assert kernel, "a fix calls only the kernels that are listed"
        for name in node.operator.writes:
            table.share(node.output, node.args[name])
        given = [table.slot_of(node.args[name], kind) for name, kind in kernel.kinds.items()]
        listed = [_full_name(each) for each in self._plan["operators"]]
        # The result is passed as `out`, and again as what the kernel returns.
        arguments = [*given, *[table.slot_of(node.output)] * 2]
        return Draft(schema.KernelCall, op_index=listed.index(kernel.full_name), args=arguments)

    def _renumber_values(self, calls: list[Draft], held: list[int]) -> None:
        lists = [(each, "args") for each in calls]
        lists += [
            (each, side) for each in (self._plan, self._chain) for side in ("inputs", "outputs")
        ]
        lists = [(holder, name) for holder, name in lists if name in holder]
        singles = [
            (call, name) for call in calls for name in _NAMING_ONE_VALUE if name in vars(call.kind)
        ]
        named = [*held, *(n for holder, name in lists for n in holder[name])]
        numbers = self._values.compact([*named, *(call.get(name, 0) for call, name in singles)])
        for holder, name in lists:
            holder[name] = [numbers[each] for each in holder[name]]
        for call, name in singles:
            call[name] = numbers[call.get(name, 0)]

    def _renumber_operators(self, calls: list[Draft]) -> None:
        """An app that is built from the file's list then links fewer kernels."""
        numbers = {
            old: new for new, old in enumerate(sorted({c.get("op_index", 0) for c in calls}))
        }
        self._plan["operators"] = [self._plan["operators"][old] for old in numbers]
        for call in calls:
            call["op_index"] = numbers[call.get("op_index", 0)]


def _full_name(listed: Draft) -> str:
    name, overload = (listed.get(key, b"").decode(errors="replace") for key in ("name", "overload"))
    return f"{name.replace('::', '.')}.{overload or 'default'}"


def getters_of(program: Program) -> Iterator[Draft]:
    """Constant methods with the parameters of each input and output that has become integer."""
    prefix = "" if program.name == "forward" else f"{program.name}_"
    for side, position, _, using in program.new_boundaries:
        for key, number in zip(QUANTIZATION_GETTERS, using, strict=True):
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
