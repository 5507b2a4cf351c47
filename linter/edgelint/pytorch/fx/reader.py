"""Reads an FX graph in memory into the graph that the rules work on."""

import json
import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from edgelint_passes.ir import (
    Dialect,
    Graph,
    Node,
    Program,
    Role,
    Size,
    TensorType,
    Value,
    dtypes,
    operators,
    sizes,
)
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.graph import Opaque
from edgelint_passes.ir.layouts import STRIDED
from edgelint_passes.ir.model import Delegate, Port, Weights
from edgelint_passes.ir.sizes import SizeParser

MEMORY_FORMATS = {
    "contiguous": torch.contiguous_format,
    "preserve": torch.preserve_format,
    "channels_last": torch.channels_last,
    "channels_last_3d": torch.channels_last_3d,
}
_ROLES = {
    InputKind.USER_INPUT: Role.USER,
    InputKind.PARAMETER: Role.PARAMETER,
    InputKind.BUFFER: Role.BUFFER,
    InputKind.CONSTANT_TENSOR: Role.CONSTANT,
}
_DIALECTS = {"EDGE": Dialect.EDGE, "ATEN": Dialect.CORE}
_MAX_ELEMENTS = 2**20


class Origins:
    """The FX module and nodes that a graph was read from. It is kept in `Graph.raw`."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.nodes: dict[Value, Any] = {}  # the FX node of each value


class LiveWeights(Weights):
    def __init__(self, state: Mapping[str, Any]) -> None:
        self.state = state

    def elements(self, value: Value) -> Sequence[float] | None:
        tensor = self._real(value)
        if tensor is None or tensor.numel() > _MAX_ELEMENTS or tensor.is_complex():
            return None
        return cast("list[float]", tensor.flatten().tolist())

    def is_all_zero(self, value: Value) -> bool | None:
        tensor = self._real(value)
        return None if tensor is None else not tensor.any()

    def chunks(self, value: Value) -> Iterator[bytes]:
        tensor = self._real(value)
        for chunk in () if tensor is None else tensor.detach().reshape(-1).split(_MAX_ELEMENTS):
            yield chunk.contiguous().view(torch.uint8).numpy().tobytes()

    def storage_of(self, value: Value) -> Hashable:
        tensor = None if value.recipe else self._real(value)
        return value.recipe or (None if tensor is None else tensor.untyped_storage().data_ptr())

    def can_read(self, value: Value) -> bool:
        return self._real(value) is not None

    def can_compute(self, node: Node) -> bool:
        return node.operator.namespace in ("aten", "dim_order_ops")

    def _real(self, value: Value) -> Any:
        tensor: Any = self.state.get(value.state_name)
        is_real = type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta
        return tensor if is_real else None


def read_exported(exported: Any, module: Any = None) -> Program:
    """Reads an ExportedProgram. To edit it, pass a copy of its graph module as `module`."""
    constraints = exported.range_constraints.items()
    ranges = {str(symbol): (_end(span.lower), _end(span.upper)) for symbol, span in constraints}
    reader = _Reader(SizeParser(ranges))
    graph = reader.graph(module or exported.graph_module, "")
    program = Program("forward", graph, _DIALECTS.get(exported.dialect, Dialect.ATEN))
    program.weights = LiveWeights(exported.state_dict | exported.constants)
    program.is_lowered = bool(program.delegate_calls)
    signature, mutable = exported.graph_signature, {}
    for spec, value in zip(signature.input_specs, graph.inputs, strict=False):
        value.role, value.state_name = _ROLES.get(spec.kind, Role.OTHER), spec.target or ""
        mutable[value.role is Role.USER, spec.target or spec.arg.name] = value
        if value.role is Role.USER:
            program.user_inputs.append(value)
    for place, spec in enumerate(signature.output_specs):
        program.is_for_training |= spec.kind is OutputKind.LOSS_OUTPUT
        if spec.kind is OutputKind.USER_OUTPUT:
            program.user_outputs.append(place)
        elif mutated := mutable.get((spec.kind is OutputKind.USER_INPUT_MUTATION, spec.target)):
            mutated.is_mutated = True
    calls = [entry.signature for entry in exported.module_call_graph if entry.signature]
    named = {argument.name for call in calls for argument in (*call.inputs, *call.outputs)}
    for value in graph.raw.nodes:
        value.must_stay |= value.name in named
    return program


def read_module(module: Any) -> Program:
    """Reads a bare graph module, whose weights are attributes."""
    return Program("forward", _Reader(SizeParser({})).graph(module, ""), Dialect.ATEN)


def full_name_of(target: Any) -> str:
    if not isinstance(target, torch._ops.OpOverload):
        target = getattr(target, "_op", target)
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    return f"{getattr(target, '__module__', 'python')}.{getattr(target, '__name__', target)}"


def _end(bound: Any) -> float:
    if bound.is_Integer or bound.is_Float:
        return float(bound)
    return math.inf if bound > 0 else -math.inf


def _dtype(dtype: Any) -> dtypes.DType:
    return dtypes.named(str(dtype).removeprefix("torch."))


class _Reader:
    def __init__(self, parser: SizeParser) -> None:
        self._parser = parser
        self._read_as: dict[Any, Any] = {}  # by FX node: a value, values, a graph or a delegate

    def graph(self, module: Any, name: str) -> Graph:
        graph = Graph(name, Origins(module))
        for node in module.graph.nodes:
            graph.names.add(node.name)
            if node.op == "output":
                graph.close([self._argument(leaf) for leaf in pytree.tree_leaves(node.args[0])])
            elif node.op in ("placeholder", "get_attr"):
                self._read_as[node] = self._source(node, graph)
            elif node.target is operator.getitem and type(self._read_as.get(node.args[0])) is tuple:
                self._getitem(node, graph)
            else:
                self._call(node, graph)
        return graph

    def _source(self, node: Any, graph: Graph) -> Any:
        held: Any = None
        if node.op == "get_attr":
            held = operator.attrgetter(node.target)(graph.raw.module)
        if hasattr(held, "backend_id"):
            ports: dict[str, list[Port]] = {"input": [], "output": []}
            for side, _, value in read_exported(held.original_module).boundary():
                numel = sizes.example(value.type.numel) if value.type.is_static else None
                ports[side].append(Port(value.dtype, numel))
            return Delegate(held.backend_id, ports["input"], ports["output"])
        if isinstance(held, torch.fx.GraphModule):
            return self.graph(held, node.target)
        value = self._value(node.name, node.meta.get("val", held))
        graph.raw.nodes[value] = node
        graph.inputs.append(value)
        return value

    def _getitem(self, node: Any, graph: Graph) -> None:
        value = self._read_as[node] = self._read_as[node.args[0]][node.args[1]]
        if graph.raw.nodes.setdefault(value, node) is node:
            value.name = node.name

    def _call(self, node: Any, graph: Graph) -> None:
        arguments = [("", self._argument(arg)) for arg in node.args]
        arguments += [(name, self._argument(arg)) for name, arg in node.kwargs.items()]
        full_name, result = full_name_of(node.target), node.meta.get("val")
        lookup = operators.lookup if node.op == "call_function" else operators.unknown
        callee = lookup(full_name)
        if arguments and isinstance(arguments[0][1], Delegate):
            callee, arguments[0] = operators.DELEGATE, ("delegate", arguments[0][1])
        if isinstance(result, list | tuple):
            outputs = [self._value(f"{node.name}_{n}", item) for n, item in enumerate(result)]
            self._read_as[node] = tuple(outputs)
        else:
            outputs = [self._value(node.name, result)] if node.users or result is not None else []
            self._read_as[node] = next(iter(outputs), None)
            graph.raw.nodes.update(dict.fromkeys(outputs, node))
        graph.append(make_node(node.name, callee, arguments, outputs, _metadata(node.meta), node))

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, torch.fx.Node):
            read = self._read_as[argument]
            return Opaque(list(read)) if type(read) is tuple else read
        if isinstance(argument, list | tuple | dict):
            leaves = [self._argument(leaf) for leaf in pytree.tree_leaves(argument)]
            is_nested = any(isinstance(item, list | tuple | dict) for item in argument)
            is_flat = not (isinstance(argument, dict) or is_nested)
            if is_flat and not any(isinstance(leaf, Opaque) for leaf in leaves):
                return leaves
            items = (item for leaf in leaves for item in getattr(leaf, "values", [leaf]))
            return Opaque([item for item in items if isinstance(item, Value)])
        if isinstance(argument, torch.dtype):
            return _dtype(argument)
        if isinstance(argument, torch.memory_format):
            return next(name for name, format in MEMORY_FORMATS.items() if format == argument)
        if isinstance(argument, torch.device):
            return str(argument)
        return STRIDED if argument is torch.strided else argument

    def _value(self, name: str, example: Any) -> Value:
        if not isinstance(example, torch.Tensor):
            value = Value(name)
            value.size = self._size(example) if isinstance(example, int | torch.SymInt) else None
            return value
        shape, strided = tuple(map(self._size, example.shape)), example.layout is torch.strided
        if strided:
            strides = tuple(self._size(stride, True) for stride in example.stride())
            offset = self._size(example.storage_offset())
        else:
            strides, offset = (0,) * len(shape), 0
        dtype, device = _dtype(example.dtype), str(example.device)
        type = TensorType(dtype, shape, strides, offset, device, strided)
        return Value(name, type, example.requires_grad)

    def _size(self, size: Any, is_stride: bool = False) -> Size:
        if isinstance(size, int):
            return size
        return self._parser.parse(str(size), size.node.hint, is_stride)


def _metadata(meta: Mapping[str, Any]) -> dict[str, str]:
    modules = (meta.get("nn_module_stack") or {}).items()
    return {
        "stack_trace": meta.get("stack_trace") or "",
        "nn_module_stack": ";".join(f"{key},{path},{kind}" for key, (path, kind) in modules),
        "torch_fn": ";".join(meta.get("torch_fn") or ()),
        "source_fn_stack": ";".join(name for name, _ in meta.get("source_fn_stack") or ()),
        "custom": json.dumps(meta.get("custom") or {}, default=str, skipkeys=True),
    }
