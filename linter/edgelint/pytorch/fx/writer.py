"""Carries a graph's edits over to the FX graph that it was read from."""

import copy
import operator
from functools import reduce
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils import _pytree as pytree

from edgelint.pytorch.fx.reader import MEMORY_FORMATS, Origins, full_name_of
from edgelint_passes.analysis.linears import ANY_MODULE, LINEAR, claims_a_linear
from edgelint_passes.ir import Dialect, DType, Graph, Node, Program, Value
from edgelint_passes.ir.layouts import STRIDED

_RESULT_KEYS = ("val", "tensor_meta", "spec", "example_value", "unbacked_bindings")


def copy_of(module: Any) -> Any:
    """Copies a graph module's graphs and nodes, and shares its weights and lowered modules."""
    clone = torch.fx.GraphModule(module, copy.deepcopy(module.graph))
    clone.meta.update(module.meta)
    for node, original in zip(clone.graph.nodes, module.graph.nodes, strict=True):
        node.name = original.name  # copying renames one that is called `input`
    for name, child in clone.named_children():
        if isinstance(child, torch.fx.GraphModule):
            setattr(clone, name, copy_of(child))
    return clone


def fake_mode_of(module: Any) -> Any:
    examples = pytree.tree_leaves([node.meta.get("val") for node in module.graph.nodes])
    fakes = [example for example in examples if hasattr(example, "fake_mode")]
    return detect_fake_mode(fakes[:1]) or FakeTensorMode(allow_non_fake_inputs=True)


def retype(node: Any, dtype: Any) -> None:
    """Give an FX node's result another dtype, in all the places that describe it."""
    old = node.meta["val"]
    node.meta["val"] = old.new_empty_strided(old.shape, old.stride(), dtype=dtype)
    node.meta.pop("tensor_meta", None)
    if node.target is operator.getitem:
        parent, index = node.args
        results = list(parent.meta["val"])
        results[index] = node.meta["val"]
        parent.meta["val"] = type(parent.meta["val"])(results)


def refresh_output(output: Any) -> None:
    """Makes an output node's `val` match the nodes that it returns."""
    if "val" in output.meta:
        output.meta["val"] = torch.fx.node.map_arg(output.args[0], lambda arg: arg.meta.get("val"))


def torch_operator(full_name: str, namespace: Any = torch.ops) -> Any:
    return reduce(getattr, full_name.split("."), namespace)


def torch_argument(argument: Any, kind: str, tensors: Any) -> Any:
    """Converts an argument to torch's form. `tensors` maps values to tensors or FX nodes."""
    if isinstance(argument, Value):
        return tensors[argument]
    if isinstance(argument, list):
        return [torch_argument(item, "", tensors) for item in argument]
    if isinstance(argument, DType):
        return getattr(torch, argument.name)
    if kind.startswith("memory_format") and argument:
        return MEMORY_FORMATS[argument]
    if kind.startswith("device") and argument:
        return torch.device(argument)
    return torch.strided if kind.startswith("layout") and argument == STRIDED else argument


def write_back(program: Program) -> None:
    """Applies a program's edits to its FX graphs. New constants need their placeholders first."""
    for graph in program.graph.with_subgraphs():
        if graph.is_edited:
            _Writer(graph, program.dialect).write()


class _Writer:
    def __init__(self, graph: Graph, dialect: Dialect) -> None:
        origins: Origins = graph.raw
        self._graph, self._dialect = graph, dialect
        self._module, self._fx, self._nodes = origins.module, origins.module.graph, origins.nodes
        self._mode = fake_mode_of(self._module)

    def write(self) -> None:
        output = self._fx.find_nodes(op="output")[0]
        calls = [node for node in self._fx.nodes if node.op.startswith("call_")]
        for value in self._graph.retyped:
            if value in self._nodes:
                retype(self._nodes[value], getattr(torch, value.dtype.name))
        waiting: list[Node] = []
        kept = set()
        for node in [*self._graph, self._graph.output]:
            if node.is_new:
                waiting.append(node)
                continue
            with self._fx.inserting_before(node.raw or output):
                for new in waiting:
                    self._create(new)
            waiting = []
            kept.add(node.raw)
            if node.changed and node.raw:
                node.raw.args, node.raw.kwargs = self._arguments(node, node.raw)
        self._update_output(output)
        getitems = {n for n in calls if n.target is operator.getitem and n.args[0] in kept}
        self._merge_duplicate_getitems(getitems)
        for node in reversed(calls):
            if node not in kept and not (node in getitems and node.users):
                self._fx.erase_node(node)
        self._module.recompile()

    def _merge_duplicate_getitems(self, getitems: set[Any]) -> None:
        """Merges the `getitem`s of one result, which were read as a single value."""
        first: dict[Any, Any] = {}
        for node in [node for node in self._fx.nodes if node in getitems]:
            if first.setdefault(node.args, node) is not node:
                node.replace_all_uses_with(first[node.args])

    def _create(self, node: Node) -> None:
        template, full_name = node.raw, node.operator.full_name
        if full_name_of(template.target) == full_name:
            target = template.target
        elif node.operator.namespace == "_operator":
            target = getattr(operator, node.operator.title)
        elif self._dialect is Dialect.EDGE and node.output.is_tensor:
            from executorch.exir.dialects._ops import ops

            target = torch_operator(full_name, ops.edge)
        else:
            target = torch_operator(full_name)
        args, kwargs = self._arguments(node, template if node.repeats_raw else None)
        new = self._fx.create_node("call_function", target, args, kwargs, node.name)
        self._nodes[node.output] = new
        new.meta = {key: entry for key, entry in template.meta.items() if key not in _RESULT_KEYS}
        if self._dialect is not Dialect.EDGE and claims_a_linear(node):
            new.meta.pop("source_fn_stack", None)
            modules = new.meta.get("nn_module_stack", {}).items()
            new.meta["nn_module_stack"] = {
                key: (path, ANY_MODULE if kind == LINEAR else kind) for key, (path, kind) in modules
            }
        if "custom" in new.meta:
            new.meta["custom"] = copy.deepcopy(new.meta["custom"])
        fake_args, fake_kwargs = torch.fx.node.map_arg((args, kwargs), lambda arg: arg.meta["val"])
        # Without the Python dispatcher, some operators fix a dynamic size at its sample value.
        with self._mode, enable_python_dispatcher():
            new.meta["val"] = target(*fake_args, **fake_kwargs)
        for index, result in enumerate(node.outputs if node.operator.results != 1 else ()):
            if result.is_tensor:
                item = self._fx.create_node("call_function", operator.getitem, (new, index))
                item.meta, self._nodes[result] = new.meta | {"val": new.meta["val"][index]}, item

    def _arguments(self, node: Node, old: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        names, kinds = list(node.args), node.operator.kinds

        def now(name: str) -> Any:
            return torch_argument(node.args[name], kinds.get(name, ""), self._nodes)

        if not kinds and old is None:
            return tuple(map(now, names)), {}
        if not kinds:
            given = zip(names, [*old.args, *old.kwargs.values()], strict=True)
            values = [now(name) if name in node.changed else before for name, before in given]
            count = len(old.args)
            return tuple(values[:count]), dict(zip(old.kwargs, values[count:], strict=True))
        present = {*node.changed, *([*names[: len(old.args)], *old.kwargs] if old else ())}
        positional = names[: node.operator.positional]
        count = max((n + 1 for n, name in enumerate(positional) if name in present), default=0)
        args = tuple(map(now, names[:count]))
        return args, {name: now(name) for name in names[count:] if name in present}

    def _update_output(self, output: Any) -> None:
        structure = pytree.tree_structure(output.args[0])
        results = [torch_argument(result, "", self._nodes) for result in self._graph.outputs]
        output.args = (pytree.tree_unflatten(results, structure),)
        refresh_output(output)
