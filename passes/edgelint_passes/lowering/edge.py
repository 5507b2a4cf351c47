"""Turns a model's graph into the functional graph of edge operators that `to_edge` makes of it."""

from collections.abc import Sequence
from typing import Any

from edgelint_passes.analysis.caches import wrapped_by
from edgelint_passes.analysis.state import written_inputs
from edgelint_passes.analysis.weights import SUBCLASS_FIELD
from edgelint_passes.ir import Graph, Node, Op, Size, Value, operators
from edgelint_passes.ir.graph import Opaque
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.edge_node import EdgeNode, drop_unused, edge_nodes_of
from edgelint_passes.lowering.templates import (
    Decomposer,
    Slot,
    Template,
    placeholder_like,
    with_values,
)
from edgelint_passes.lowering.writes import Writes

INLINED = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")
_MAX_UNROLLED_NODES = 100_000  # per model, since one node of an LSTM can become thousands
_FEW_STEPS = 64  # a template up to this long does not count against that budget
_PLAIN = (int, bool, str, type(None))


class Templates:
    """Caches one decomposition template for each distinct call in a model."""

    def __init__(self, backends: Sequence[Backend], is_edge: bool) -> None:
        # The first partitioner decomposes whatever it does not keep, before the next is asked.
        self.backend = first = backends[0]
        self._decomposer = Decomposer(first.may_keep, first.runtime, is_edge)
        self._known: dict[tuple[Any, ...], Template] = {}
        self._room = _MAX_UNROLLED_NODES

    def of(self, node: Node, may_be_kept: bool = True) -> Template:
        key = [node.operator, may_be_kept]
        for argument in node.args.values():
            kind = type(argument)
            if kind is Value:
                key += (argument.type, argument.size, argument.role and argument.requires_grad)
            elif kind is list:
                key.append(tuple(map(_key_of, argument)))
            else:
                key.append(argument if kind in _PLAIN else _key_of(argument))
        for value in node.outputs:
            key += (value.type, value.size)
        template = self._known.get(whole := tuple(key))
        if template is None:
            template = self._decomposer.template_of(node, may_be_kept, may_unroll=self._room > 0)
            self._known[whole] = template
        if len(template.steps) > _FEW_STEPS:
            if self._room <= 0:
                return self._decomposer.template_of(node, may_be_kept, may_unroll=False)
            self._room -= len(template.steps)
        return template


def _key_of(argument: Any) -> Any:
    if type(argument) is Value:
        return argument.type, argument.size
    return argument if type(argument) is int else repr(argument)  # 2 is not 2.0


class EdgeGraph(Graph):
    def __init__(self, source: Graph, templates: Templates) -> None:
        super().__init__(source.name)
        self.written: list[tuple[Value, Value]] = []  # each input, and what it holds afterwards
        self._templates, self._values = templates, dict[Value, Value]()
        self._sizes: dict[Size, Value] = {}
        self._fields: dict[tuple[Value, Any], Value] = {}
        self._writes: Writes | None = None

    @classmethod
    def of(
        cls,
        source: Graph,
        templates: Templates,
        user_outputs: Sequence[int] = (),
        operands: Sequence[Value] = (),
    ) -> "EdgeGraph":
        """Builds the edge graph of `source`. A branch learns from `operands` which are weights."""
        graph = cls(source, templates)
        written = written_inputs(source)
        for value in source.inputs:
            graph._add_input(value, value in written)
        for own, given in zip(reversed(graph.inputs), reversed(operands), strict=False):
            own.role = given.role if given.is_stored else None
            own.state_name = given.state_name if given.is_stored else ""
        nodes = (node for subgraph in source.with_subgraphs() for node in subgraph)
        if any(node.operator.writes for node in nodes):
            graph._writes = Writes(graph._values, graph.apply)
        graph._add_all(source)
        results = with_values(source.output.args, graph._current)["values"]
        mutated = [graph._values[value] for value in source.inputs if value.is_mutated]
        updates = [result for place, result in enumerate(results) if place not in user_outputs]
        graph.written = list(zip(mutated, updates, strict=False))
        for value, own in zip(source.inputs, graph.inputs, strict=False):
            if graph._current(value) is not own:
                own.is_mutated = True
                graph.written.append((own, graph._current(value)))
                results.append(graph._current(value))
        graph.close(results)
        drop_unused(graph)
        return graph

    @classmethod
    def nodes_for(cls, node: Node, templates: Templates) -> list[EdgeNode]:
        """The edge nodes that one node becomes. They read its inputs, but are not their users."""
        graph = cls(Graph(), templates)
        if node.operator.is_known:
            graph.apply(node, list(node.inputs), node)
        for edge_node in (nodes := edge_nodes_of(graph)):
            edge_node.unlink_inputs()
        return nodes

    def _add_input(self, source: Value, is_written: bool) -> None:
        value = self._values[source] = placeholder_like(source)
        value.is_mutated = source.is_mutated or is_written
        self.inputs.append(value)
        self._sizes.update({} if value.size is None else {value.size: value})
        # Export reads a dynamic size once, from the first input that has it.
        for dim, size in enumerate(value.shape):
            if type(size) is not int and size not in self._sizes:
                self._sizes[size] = result = Value("")
                result.size, origin = size, next(iter(source.users), self.output)
                args = {"self": value, "dim": dim}
                self.append(EdgeNode(operators.lookup("aten.sym_size.int"), args, [result], origin))

    def _current(self, value: Value) -> Value:
        return self._writes.current(value) if self._writes else self._values[value]

    def _add_all(self, source: Graph) -> None:
        values, writes = self._values, self._writes
        for node in source:
            if not node.operator.is_known:
                values.update(zip(node.outputs, self._add_unknown(node), strict=False))
            elif node.op is Op.ASSERT_METADATA:
                continue
            elif writes:
                writes.add(node)
            else:
                results = self.apply(node, [values[value] for value in node.inputs], node)
                values.update(zip(node.outputs, results, strict=False))

    def apply(
        self, node: Node, inputs: list[Value], origin: Node, may_be_kept: bool = True
    ) -> list[Value]:
        """Adds what `node` becomes on these inputs, and returns its results."""
        template, values = self._templates.of(node, may_be_kept), inputs
        for like, slots, lists, if_not_kept in template.steps:
            size = like.outputs[0].size if like.outputs else None
            if size is not None and size in self._sizes:
                values.append(self._sizes[size])
                continue
            args = like.args.copy()
            for name, slot in slots:
                args[name] = values[slot]
            for name, items in lists:
                args[name] = [values[item] if type(item) is Slot else item for item in items]
            outputs = [Value("", value.type) for value in like.outputs]
            edge_node = EdgeNode(like.operator, args, outputs, origin)
            edge_node.like = like
            if if_not_kept and not self._templates.backend.keeps(edge_node):
                values += self.apply(if_not_kept, list(edge_node.inputs), origin, may_be_kept=False)
                continue
            if size is not None:
                edge_node.outputs[0].size, self._sizes[size] = size, edge_node.outputs[0]
            self.append(edge_node)
            values += edge_node.outputs
        return [values[slot] if isinstance(slot, int) else slot for slot in template.results]

    def _add_unknown(self, node: Node) -> list[Value]:
        if node.operator.full_name == SUBCLASS_FIELD and node.outputs:
            return [self._field(node)]
        if node.operator.full_name in INLINED and len(node.subgraphs) == 1:
            (body,) = node.subgraphs
            self._values.update(zip(body.inputs, map(self._current, node.inputs), strict=True))
            self._add_all(body)
            return list(map(self._current, body.output.inputs))
        args = with_values(node.args, self._current)
        for name, argument in args.items():
            if isinstance(argument, Graph):  # a branch or a loop's body, which is lowered apart
                args[name] = EdgeGraph.of(argument, self._templates, operands=node.inputs)
            elif type(argument) is Opaque:
                args[name] = Opaque(list(map(self._current, argument.values)))
        operator = wrapped_by(node) or node.operator  # lowering takes the wrapper off
        args = args if operator is node.operator else dict(list(args.items())[1:])
        edge_node = EdgeNode(operator, args, list(map(placeholder_like, node.outputs)), node)
        self.append(edge_node)
        return edge_node.outputs

    def _field(self, node: Node) -> Value:
        """Lowering makes a parameter of each tensor inside a tensor subclass."""
        whole = self._current(node.inputs[0])
        key = whole, tuple(map(repr, node.literals))
        if key not in self._fields:
            field = self._fields[key] = placeholder_like(node.output)
            field.role, field.state_name = whole.role, whole.state_name
            self.inputs.append(field)
        return self._fields[key]
