"""A live FX graph, as the graph that the rules look at."""

import json
import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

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
    """What a graph was read from: its `raw`."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.nodes: dict[Value, Any] = {}  # the FX node that stands for each value


class LiveWeights(Weights):
    def __init__(self, state: Mapping[str, Any]) -> None:
        self.state = state

    def elements(self, value: Value) -> Sequence[float] | None:
        tensor = self._real(value)
        is_small = (
            tensor is not None and tensor.numel() <= _MAX_ELEMENTS and not tensor.is_complex()
        )
        return tensor.flatten().tolist() if is_small else None

    def is_all_zero(self, value: Value) -> bool | None:
        tensor = self._real(value)
        return None if tensor is None else not tensor.any()

    def chunks(self, value: Value) -> Iterator[bytes]:
        tensor = self._real(value)
        for part in () if tensor is None else tensor.detach().reshape(-1).split(_MAX_ELEMENTS):
            yield part.contiguous().view(torch.uint8).numpy().tobytes()

    def storage_of(self, value: Value) -> Hashable:
        tensor = None if value.recipe else self._real(value)
        return value.recipe or (None if tensor is None else tensor.untyped_storage().data_ptr())

    def can_read(self, value: Value) -> bool:
        return self._real(value) is not None

    def can_compute(self, node: Node) -> bool:
        return node.operator.namespace in ("aten", "dim_order_ops")

    def _real(self, value: Value) -> Any:
        tensor: Any = self.state.get(value.state_name)
        return (
            tensor
            if type(tensor) in (torch.Tensor, torch.nn.Parameter) and not tensor.is_meta
            else None
        )


def read_exported(exported: Any, module: Any = None) -> Program:
    """`module` is a copy of the program's graph module, if that is to be edited."""
    ranges = {
        str(symbol): (_end(each.lower), _end(each.upper))
        for symbol, each in exported.range_constraints.items()
    }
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
    """A bare graph module, whose weights are attributes."""
    return Program("forward", _Reader(SizeParser({})).graph(module, ""), Dialect.ATEN)


def full_name_of(target: Any) -> str:
    target = (
        getattr(target, "_op", target) if not isinstance(target, torch._ops.OpOverload) else target
    )
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    return f"{getattr(target, '__module__', 'python')}.{getattr(target, '__name__', target)}"


def _end(bound: Any) -> float:
    return (
        float(bound) if bound.is_Integer or bound.is_Float else math.inf if bound > 0 else -math.inf
    )


def _dtype(dtype: Any) -> dtypes.DType:
    return dtypes.named(str(dtype).removeprefix("torch."))


class _Reader:
    def __init__(self, parser: SizeParser) -> None:
        self._parser = parser
        self._meanings: dict[Any, Any] = {}  # of FX nodes: a value, values, a graph or a delegate

    def graph(self, module: Any, name: str) -> Graph:
        graph = Graph(name, Origins(module))
        for node in module.graph.nodes:
            graph.names.add(node.name)
            if node.op == "output":
                graph.close([self._argument(each) for each in pytree.tree_leaves(node.args[0])])
            elif node.op in ("placeholder", "get_attr"):
                self._meanings[node] = self._source(node, graph)
            elif (
                node.target is operator.getitem and type(self._meanings.get(node.args[0])) is tuple
            ):
                self._pick(node, graph)
            else:
                self._call(node, graph)
        return graph

    def _source(self, node: Any, graph: Graph) -> Any:
        held: Any = (
            operator.attrgetter(node.target)(graph.raw.module) if node.op == "get_attr" else None
        )
        if hasattr(held, "backend_id"):
            inner = read_exported(held.original_module).boundary()
            ports = [
                [
                    Port(v.dtype, sizes.example(v.type.numel) if v.type.is_static else None)
                    for at, _, v in inner
                    if at == side
                ]
                for side in ("input", "output")
            ]
            return Delegate(held.backend_id, ports[0], ports[1])
        if isinstance(held, torch.fx.GraphModule):
            return self.graph(held, node.target)
        value = self._value(node.name, node.meta.get("val", held))
        graph.raw.nodes[value] = node
        graph.inputs.append(value)
        return value

    def _pick(self, node: Any, graph: Graph) -> None:
        value = self._meanings[node] = self._meanings[node.args[0]][node.args[1]]
        if graph.raw.nodes.setdefault(value, node) is node:
            value.name = node.name

    def _call(self, node: Any, graph: Graph) -> None:
        arguments = [("", self._argument(each)) for each in node.args]
        arguments += [(name, self._argument(each)) for name, each in node.kwargs.items()]
        full_name, result = full_name_of(node.target), node.meta.get("val")
        found = (
            operators.lookup(full_name)
            if node.op == "call_function"
            else operators.unknown(full_name)
        )
        if arguments and isinstance(arguments[0][1], Delegate):
            found, arguments[0] = operators.DELEGATE, ("delegate", arguments[0][1])
        if isinstance(result, list | tuple):
            outputs = [self._value(f"{node.name}_{n}", each) for n, each in enumerate(result)]
            self._meanings[node] = tuple(outputs)
        else:
            outputs = [self._value(node.name, result)] if node.users or result is not None else []
            self._meanings[node] = next(iter(outputs), None)
            graph.raw.nodes.update(dict.fromkeys(outputs, node))
        graph.append(make_node(node.name, found, arguments, outputs, _metadata(node.meta), node))

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, torch.fx.Node):
            meaning = self._meanings[argument]
            return Opaque(list(meaning)) if type(meaning) is tuple else meaning
        if isinstance(argument, list | tuple | dict):
            leaves = [self._argument(each) for each in pytree.tree_leaves(argument)]
            is_flat = not isinstance(argument, dict) and not any(
                isinstance(n, list | tuple | dict) for n in argument
            )
            if is_flat and not any(isinstance(leaf, Opaque) for leaf in leaves):
                return leaves
            return Opaque(
                [
                    v
                    for leaf in leaves
                    for v in getattr(leaf, "values", [leaf])
                    if isinstance(v, Value)
                ]
            )
        if isinstance(argument, torch.dtype):
            return _dtype(argument)
        if isinstance(argument, torch.memory_format):
            return next(name for name, each in MEMORY_FORMATS.items() if each == argument)
        if isinstance(argument, torch.device):
            return str(argument)
        return STRIDED if argument is torch.strided else argument

    def _value(self, name: str, example: Any) -> Value:
        if not isinstance(example, torch.Tensor):
            value = Value(name)
            value.size = self._size(example) if isinstance(example, int | torch.SymInt) else None
            return value
        shape, strided = tuple(map(self._size, example.shape)), example.layout is torch.strided
        strides = (
            tuple(self._size(n, True) for n in example.stride()) if strided else (0,) * len(shape)
        )
        offset = self._size(example.storage_offset()) if strided else 0
        found = TensorType(
            _dtype(example.dtype), shape, strides, offset, str(example.device), strided
        )
        return Value(name, found, example.requires_grad)

    def _size(self, size: Any, is_stride: bool = False) -> Size:
        return (
            size
            if isinstance(size, int)
            else self._parser.parse(str(size), size.node.hint, is_stride)
        )


def _metadata(meta: Mapping[str, Any]) -> dict[str, str]:
    modules = (meta.get("nn_module_stack") or {}).items()
    return {
        "stack_trace": meta.get("stack_trace") or "",
        "nn_module_stack": ";".join(f"{key},{path},{kind}" for key, (path, kind) in modules),
        "torch_fn": ";".join(meta.get("torch_fn") or ()),
        "source_fn_stack": ";".join(name for name, _ in meta.get("source_fn_stack") or ()),
        "custom": json.dumps(meta.get("custom") or {}, default=str, skipkeys=True),
    }
