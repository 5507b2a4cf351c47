"""Brings a program's JSON up to date with its graph. What no edit touched stays as it was."""

import json
import math
from functools import cache
from typing import Any

from edgelint.formats.pt2 import export_schema as schema
from edgelint.formats.pt2.program_reader import STATE_SPECS
from edgelint_passes.analysis.linears import ANY_MODULE, LINEAR, claims_a_linear
from edgelint_passes.ir import Dialect, DType, Graph, Node, Op, Program, Size, Value, sizes
from edgelint_passes.ir.layouts import STRIDED, TensorType

Json = dict[str, Any]
_POSITIONAL, _KEYWORD = 1, 2
_RETYPED = ("dtype", "requires_grad", "strides", "storage_offset")
_MEMORY_FORMATS = {name: number for number, name in schema.MEMORY_FORMATS.items()}


def write_program(program: Program, quotes_infinity: bool) -> bytes:
    """The program's JSON. `quotes_infinity` is for torch 2.8 and later, which quote Infinity."""
    writer = _Writer(program, quotes_infinity)
    for graph in program.graph.with_subgraphs():
        if graph.is_edited:
            writer.update(graph)
    _update_state(program)
    specs = program.raw["graph_module"]["signature"]["output_specs"]
    for spec, result in zip(specs, program.graph.outputs, strict=True):
        if isinstance(result, Value) and result.is_tensor and not result.must_stay:
            argument = next(iter(spec.values()))["arg"]
            argument.get("as_tensor", argument)["name"] = result.name
    return json.dumps(program.raw, check_circular=False).encode()


def _update_state(program: Program) -> None:
    graph, signature = program.graph, program.raw["graph_module"]["signature"]
    major = program.raw["schema_version"]["major"]
    kept = {value.name for value in program.state}
    pairs = [
        (raw, spec)
        for raw, spec in zip(graph.raw["inputs"], signature["input_specs"], strict=True)
        if STATE_SPECS.keys().isdisjoint(spec) or raw["as_tensor"]["name"] in kept
    ]
    listed = {raw["as_tensor"]["name"] for raw, _ in pairs if "as_tensor" in raw}
    missing = {value.name: value for value in program.state if value.name not in listed}
    # A signature lists state before the caller's inputs.
    index = sum("user_input" not in spec and "constant_input" not in spec for _, spec in pairs)
    for name, value in reversed(missing.items()):
        spec = {"arg": {"name": name}, "tensor_constant_name": value.state_name}
        pairs.insert(index, ({"as_tensor": {"name": name}}, {"tensor_constant": spec}))
        graph.raw["tensor_values"][name] = tensor_meta(value.type, major)
    graph.raw["inputs"] = [raw for raw, _ in pairs]
    signature["input_specs"] = [spec for _, spec in pairs]


class _Writer:
    def __init__(self, program: Program, quotes_infinity: bool) -> None:
        major = program.raw["schema_version"]["major"]
        self._major, self._is_torch = major, major == schema.TORCH_MAJOR
        self._quotes_infinity, self._ranges = quotes_infinity, program.raw["range_constraints"]
        edge_prefix = schema.UNLOADABLE_EDGE_PREFIX if self._is_torch else schema.EDGE_PREFIX
        self._is_edge = program.dialect is Dialect.EDGE
        self._prefix = edge_prefix if self._is_edge else schema.TORCH_PREFIX

    def update(self, graph: Graph) -> None:
        raw, nodes = graph.raw, list(graph)
        raw["nodes"] = [
            self._node(node) if node.changed or node.is_new else node.raw for node in nodes
        ]
        raw["outputs"] = [
            self._argument(result, old) if isinstance(result, Value) and result.is_tensor else old
            for result, old in zip(graph.outputs, raw["outputs"], strict=True)
        ]
        gone = graph.names.difference(value.name for value in graph.inputs)
        gone.difference_update(value.name for node in nodes for value in node.outputs)
        for table in (raw[key] for key in schema.VALUE_TABLES if key in raw):
            for name in gone:
                table.pop(name, None)
        tensors = raw["tensor_values"]
        for value in (value for node in nodes if node.is_new for value in node.outputs):
            if value.size is None:
                tensors[value.name] = tensor_meta(value.type, self._major)
            else:
                raw.setdefault("sym_int_values", {})[value.name] = _size(value.size)
            if value.producer and value.producer.op is Op.ITEM:  # it defines a size of its own
                low, high = map(int, sizes.bounds(value.size or 0))
                self._ranges[str(value.size)] = {"min_val": low, "max_val": high}
        for value in graph.retyped:
            if value.name in tensors:
                meta = tensor_meta(value.type, self._major)
                keys = (*_RETYPED, "sizes") if value.is_stored else _RETYPED
                tensors[value.name] |= {key: meta[key] for key in keys}

    def _node(self, node: Node) -> Json:
        old = node.raw
        is_same_operator = schema.full_name_of(old["target"]) == node.operator.full_name
        if not node.is_new:
            return {**old, "inputs": self._inputs(node, old["inputs"])}
        results = [self._argument(value, {}) for value in node.outputs]
        is_scalar = not node.output.is_tensor
        if node.operator.results is None and not is_scalar:  # it returns a list
            results = [self._argument(node.outputs, {})]
        prefix = schema.TORCH_PREFIX if is_scalar else self._prefix
        prefix = "" if node.operator.namespace == "_operator" else prefix
        fields = {
            "name": node.name,
            "target": old["target"] if is_same_operator else prefix + node.operator.full_name,
            "inputs": self._inputs(node, old["inputs"] if node.repeats_raw else []),
            "outputs": results,
            "metadata": self._metadata(node),
            "is_hop_single_tensor_return": None,
        }
        return {key: fields[key] for key in old if key in fields}

    def _metadata(self, new: Node) -> Json:
        metadata: Json = new.raw["metadata"]
        if self._is_edge or not claims_a_linear(new):
            return metadata
        modules = metadata.get("nn_module_stack", "").replace(LINEAR, ANY_MODULE)
        kept = {key: entry for key, entry in metadata.items() if key != "source_fn_stack"}
        return kept | {"nn_module_stack": modules}

    def _inputs(self, node: Node, old: list[Json]) -> list[Json]:
        names = list(node.args)
        if not node.operator.parameters and node.is_new:
            kind = {"kind": _POSITIONAL} if "kind" in (node.raw["inputs"] or [{}])[0] else {}
            return [{"name": n, "arg": self._argument(node.args[n], {}), **kind} for n in names]
        if not node.operator.parameters:
            pairs = zip(names, old, strict=True)
            return [self._changed(node, name, entry) for name, entry in pairs]
        entries = {entry["name"] or names[index]: entry for index, entry in enumerate(old)}
        present = [i for i, name in enumerate(names) if name in entries or name in node.changed]
        last_positional = max((i for i in present if i < node.operator.positional), default=-1)
        style = (node.raw["inputs"] or [{"name": "self"}])[0]
        # An operator with branches has no names for its arguments, in any file.
        is_named = style["name"] or any("as_graph" in entry["arg"] for entry in node.raw["inputs"])
        inputs: list[Json] = []
        for index, name in enumerate(names):
            # A loader places positional arguments by counting, so none before them may be missing.
            follows_keyword = any(entry.get("kind") == _KEYWORD for entry in inputs)
            is_positional = index <= last_positional and not follows_keyword
            is_gap = is_positional and not node.changed.issubset(entries)
            if name in entries:
                inputs.append(self._changed(node, name, entries[name]))
            elif name in node.changed or is_gap:
                entry = {"name": name if is_named or not is_positional else ""}
                passed_as = _POSITIONAL if is_positional else _KEYWORD
                kind = {"kind": passed_as} if "kind" in style else {}
                argument = self._argument(node.args[name], {}, node.operator.kinds[name])
                inputs.append({**entry, "arg": argument, **kind})
        return inputs

    def _changed(self, node: Node, name: str, entry: Json) -> Json:
        if name not in node.changed:
            return entry
        return {**entry, "arg": self._argument(node.args[name], entry["arg"])}

    def _argument(self, argument: Any, old: Json, kind: str = "") -> Json:
        match argument:
            case str() if kind.startswith("memory_format"):
                return {"as_memory_format": _MEMORY_FORMATS[argument]}
            case str() if kind.startswith("device"):
                return {"as_device": _device(argument, self._major)}
            case Value() if argument.is_tensor:
                tensor = {"as_tensor": {**old.get("as_tensor", {}), "name": argument.name}}
                return {"as_optional_tensor": tensor} if "as_optional_tensor" in old else tensor
            case Value():
                return {"as_sym_int": {"as_name": argument.name}}
            case None:
                return {"as_none": True if self._is_torch else []}
            case bool():
                return {"as_bool": argument}
            case int():
                return {"as_int": argument}
            case float():
                is_quoted = self._quotes_infinity and not math.isfinite(argument)
                return {"as_float": json.dumps(argument) if is_quoted else argument}
            case str():
                return {"as_string": argument}
            case DType():
                return {"as_scalar_type": _dtype_numbers(self._major)[argument]}
        if "as_optional_tensors" in old:
            return {"as_optional_tensors": [self._argument(item, {}) for item in argument]}
        if any(isinstance(item, Value) and item.is_tensor for item in argument):
            return {"as_tensors": [{"name": value.name} for value in argument]}
        if all(isinstance(item, int) for item in argument):
            return {"as_ints": list(argument)}
        items = ({"as_name": n.name} if isinstance(n, Value) else {"as_int": n} for n in argument)
        return {"as_sym_ints": list(items)}


def _device(name: str, major: int) -> Json:
    kind, _, index = name.partition(":")
    device = {"type": kind, "index": int(index) if index else None}
    return device if major == schema.TORCH_MAJOR or index else {"type": kind}


@cache
def _dtype_numbers(major: int) -> dict[DType, int]:
    return {dtype: number for number, dtype in schema.dtypes_by_number(major).items()}


def tensor_meta(type: TensorType, major: int) -> Json:
    return {
        "dtype": _dtype_numbers(major)[type.dtype],
        "sizes": [_size(size) for size in type.shape],
        "requires_grad": False,
        "device": _device(type.device, major),
        "strides": [_size(stride) for stride in type.strides],
        "storage_offset": _size(type.offset),
        "layout": STRIDED,
    }


def _size(size: Size) -> Json:
    if isinstance(size, int):
        return {"as_int": size}
    is_hinted = all(atom.hint is not None for atom in size.atoms)
    hint = {"as_int": sizes.example(size)} if is_hinted else None
    return {"as_expr": {"expr_str": size.text(as_in_file=True), "hint": hint}}
