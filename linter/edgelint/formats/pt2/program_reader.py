"""The JSON of one exported program, as a graph."""

import json
import math
from operator import itemgetter
from typing import Any

from msgspec import Raw

from edgelint.errors import ModelError
from edgelint.formats import limits
from edgelint.formats.pt2 import export_schema as schema
from edgelint.formats.pt2.lazy_json import Undecoded, decoded
from edgelint_passes.ir import Dialect, Program, Role, Size, TensorType, dtypes, operators, sizes
from edgelint_passes.ir.arguments import make_node
from edgelint_passes.ir.graph import Graph, Node, Opaque, Value, values_in
from edgelint_passes.ir.layouts import STRIDED
from edgelint_passes.ir.model import Delegate, Port
from edgelint_passes.ir.sizes import SizeParser

Json = dict[str, Any]
DELEGATE_TARGET = "torch.ops.higher_order.executorch_call_delegate"
STATE_SPECS = {
    "parameter": (Role.PARAMETER, "parameter_name"),
    "buffer": (Role.BUFFER, "buffer_name"),
    "tensor_constant": (Role.CONSTANT, "tensor_constant_name"),
}
_LITERALS = {"as_int": int, "as_bool": bool, "as_string": str, "as_layout": int, "as_operator": str}
_LITERAL_LISTS = ("as_ints", "as_bools", "as_strings")
_LIST_ITEMS = ("as_tensor", "as_none", "as_name", "as_int", "as_bool", "as_float")
_SYMBOLS = ("as_sym_int", "as_sym_bool", "as_sym_float")
_AS_INT = itemgetter("as_int")
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def parse_json(text: bytes | str, subject: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ModelError(f"{subject} is nested too deeply") from None
    except ValueError as error:
        raise ModelError(f"{subject} is not valid JSON ({error})") from None


def read_program(name: str, document: Json) -> Program:
    try:
        return _ProgramReader(document).program(name)
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ModelError(f"the graph of '{name}' is malformed: {cause[:200]}") from None


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _is_from_exir(document: Json) -> bool:
    """Whether exir.save wrote it. Torch 2.3 and 2.4 used the same major schema version."""
    version = document["schema_version"]
    has_exir_major = type(version) is dict and version["major"] == schema.EXIR_MAJOR
    return has_exir_major and version["minor"] >= schema.FIRST_EXIR_MINOR


def _bounds(ends: Json) -> tuple[float, float]:
    low, high = ends.get("min_val"), ends.get("max_val")
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


class _ProgramReader:
    def __init__(self, document: Json) -> None:
        version = document["schema_version"]
        major = version if type(version) is int else version["major"]
        if type(major) is int and 0 < major < schema.TORCH_MAJOR and not _is_from_exir(document):
            raise ModelError(
                f"it is too old: torch before 2.6 saved it, in export schema {major}; "
                "export the model again with torch 2.6 or later"
            )
        if major not in (schema.TORCH_MAJOR, schema.EXIR_MAJOR):
            raise ModelError(
                f"export schema {str(major)[:20]} is unknown; edgelint reads {schema.TORCH_MAJOR} "
                f"(torch 2.6 and later) and {schema.EXIR_MAJOR} (exir.save)"
            )
        self.document = document
        self.dtypes = schema.dtypes_by_number(major)
        ranges = document["range_constraints"]
        self.sizes = SizeParser({name: _bounds(ends) for name, ends in ranges.items()})
        self.has_edge_operators = self.has_delegates = False
        self.operators: dict[str, operators.Operator] = {}
        self._by_text: dict[bytes, tuple[TensorType, bool]] = {}
        self._static_types: dict[tuple[Any, ...], TensorType] = {}

    def program(self, name: str) -> Program:
        module = self.document["graph_module"]
        reader = _GraphReader(self, module["graph"], "", depth=0)
        program = Program(name, reader.read(), self._dialect(), self.document)
        program.is_lowered = self.has_delegates
        _read_signature(program, module["signature"], reader.inputs)
        for entry in module.get("module_call_graph", ()):
            # These values are the arguments and results of a module that can be unflattened.
            signature = entry.get("signature") or {}
            reader.opaque([signature.get("inputs"), signature.get("outputs")])
        return program

    def _dialect(self) -> Dialect:
        names = [*self.document.get("verifiers", ()), self.document.get("dialect")]
        if self.has_edge_operators or self.has_delegates or "EDGE" in names:
            return Dialect.EDGE
        return Dialect.CORE if "ATEN" in names else Dialect.ATEN

    def operator(self, target: str) -> operators.Operator:
        self.has_edge_operators |= _typed(target, str).startswith("executorch.")
        operator = self.operators[target] = operators.lookup(schema.full_name_of(target))
        return operator

    def dtype(self, number: int) -> dtypes.DType:
        return self.dtypes.get(number) or dtypes.named(f"dtype{_typed(number, int)}")

    def size(self, raw: Json, is_stride: bool = False) -> Size:
        if "as_int" in raw:
            number: int = raw["as_int"]
            if type(number) is not int or not -(2**63) <= number < 2**63:
                raise ValueError("a size is not a 64-bit integer")
            return number
        expression = raw["as_expr"]
        hint = (expression.get("hint") or {}).get("as_int")
        hint = hint if type(hint) is int and abs(hint) < 2**63 else None
        return self.sizes.parse(_typed(expression["expr_str"], str), hint, is_stride)

    def type_and_grad(self, raw: Json | Raw) -> tuple[TensorType, bool]:
        """A tensor's type, and whether it requires a gradient."""
        if not isinstance(raw, Raw):
            return self.tensor_type(raw), bool(raw["requires_grad"])
        text = bytes(raw)
        if text not in self._by_text:
            self._by_text[text] = self.type_and_grad(decoded(text))
        return self._by_text[text]

    def tensor_type(self, raw: Json) -> TensorType:
        """Parses a tensor type. Static ones are cached: thousands of values share a few dozen."""
        try:
            key = (
                *map(_AS_INT, raw["sizes"]),
                None,
                *map(_AS_INT, raw["strides"]),
                raw["storage_offset"]["as_int"],
                raw["dtype"],
                raw["layout"],
                *raw["device"].values(),
            )
        except KeyError:
            return self._tensor_type(raw)
        tensor_type = self._static_types.get(key)
        if tensor_type is None:
            tensor_type = self._static_types[key] = self._tensor_type(raw)
        return tensor_type

    def _tensor_type(self, raw: Json) -> TensorType:
        size = self.size
        shape = tuple([size(dim) for dim in raw["sizes"]])
        strides = tuple([size(stride, True) for stride in raw["strides"]])
        strided = raw["layout"] == STRIDED
        limits.check_rank(len(shape))
        if strided and len(strides) != len(shape):
            raise ValueError("a tensor's sizes and strides do not agree")
        offset = size(raw["storage_offset"])
        strides = strides if strided else (0,) * len(shape)
        dtype, device = self.dtype(raw["dtype"]), _device(raw["device"])
        return TensorType(dtype, shape, strides, offset, device, strided)

    def delegate(self, text: str) -> Delegate:
        self.has_delegates = True
        lowered = parse_json(_typed(text, str), "a delegate")
        module = lowered["original_module"]["graph_module"]

        def ports(side: str) -> list[Port]:
            specs = (spec.get(f"user_{side}") for spec in module["signature"][f"{side}_specs"])
            tensors = (spec["arg"].get("as_tensor") for spec in specs if spec)
            table = module["graph"]["tensor_values"]
            types = [self.tensor_type(table[tensor["name"]]) for tensor in tensors if tensor]
            return [Port(t.dtype, sizes.example(t.numel) if t.is_static else None) for t in types]

        return Delegate(_typed(lowered["backend_id"], str), ports("input"), ports("output"))


def _device(raw: Json) -> str:
    kind: str = _typed(raw["type"], str)
    return kind if raw.get("index") is None else f"{kind}:{_typed(raw['index'], int)}"


class _GraphReader:
    def __init__(self, context: _ProgramReader, raw: Json, name: str, depth: int) -> None:
        if depth > limits.SUBGRAPH_DEPTH:
            raise ModelError(f"subgraphs are nested more than {limits.SUBGRAPH_DEPTH} deep")
        self._context, self._raw, self._depth = context, raw, depth
        self._graph = Graph(name, raw)
        self._values: dict[str, Value] = {}
        self.inputs: list[Value | None] = []  # None stands for a literal

    def read(self) -> Graph:
        graph = self._graph
        for table in schema.VALUE_TABLES:
            _typed(self._raw.get(table, {}), dict)
        inputs = _typed(self._raw["inputs"], list)
        self.inputs = [next(iter(self._define(raw)), None) for raw in inputs]
        graph.inputs = [value for value in self.inputs if value]
        nodes = self._raw["nodes"]
        for raw in nodes if type(nodes) is Undecoded else _typed(nodes, list):
            node = self._node(raw)
            if type(nodes) is Undecoded:
                node.raw = None
            graph.append(node)
            graph.names.add(node.name)
        outputs = [self._argument(raw) for raw in _typed(self._raw["outputs"], list)]
        if any(type(output) in (list, Opaque, Graph) for output in outputs):
            raise ValueError("an output is neither a value nor a literal")
        graph.close(outputs)
        graph.names.update(self._values)
        return graph

    def _node(self, raw: Json) -> Node:
        context, target = self._context, raw["target"]
        operator = context.operators.get(target) or context.operator(target)
        argument = self._argument
        arguments = [(_typed(item["name"], str), argument(item["arg"])) for item in raw["inputs"]]
        if target == DELEGATE_TARGET:
            operator = operators.DELEGATE
            arguments[0] = ("delegate", context.delegate(arguments[0][1]))
        outputs = [value for item in raw["outputs"] for value in self._define(item)]
        name = raw.get("name") or (outputs[0].name if outputs else None)
        name = _typed(name or f"{operator.title}_{self._graph.output.position}", str)
        return make_node(name, operator, arguments, outputs, _typed(raw["metadata"], dict), raw)

    def _define(self, raw: Json) -> list[Value]:
        ((tag, body),) = raw.items()
        if tag == "as_tensor":
            return [self._tensor(body["name"])]
        if tag == "as_tensors":
            return [self._tensor(item["name"]) for item in body]
        if tag in _SYMBOLS:
            return [self._symbol(tag, body["as_name"])] if "as_name" in body else []
        if tag[:-1] in _SYMBOLS:
            return [self._symbol(tag[:-1], item["as_name"]) for item in body if "as_name" in item]
        if tag == "as_custom_obj":
            return [self._register(Value(body["name"]))]
        tensors = self._raw["tensor_values"]
        unseen = (name for name in _strings(body) if name in tensors and name not in self._values)
        return [] if tag in _LITERALS else Opaque([self._tensor(name) for name in unseen]).values

    def _tensor(self, name: str) -> Value:
        raw = self._raw["tensor_values"].get(name)
        if raw is None:
            raise ValueError(f"the type of '{name}' is not recorded")
        return self._register(Value(name, *self._context.type_and_grad(raw)))

    def _symbol(self, tag: str, name: str) -> Value:
        value = Value(name)
        if tag == "as_sym_int":
            value.size = self._context.size(self._raw["sym_int_values"][name])
        return self._register(value)

    def _register(self, value: Value) -> Value:
        if self._values.setdefault(_typed(value.name, str), value) is not value:
            raise ValueError(f"'{value.name}' is defined twice")
        return value

    def _use(self, name: str) -> Value:
        value = self._values.get(name)
        if value is None:
            raise ValueError(f"'{name}' is used before it is defined")
        return value

    def _argument(self, raw: Json) -> Any:
        ((tag, body),) = raw.items()
        if tag == "as_tensor":
            return self._use(body["name"])
        if tag in _LITERAL_LISTS:
            return list(_typed(body, list))
        if tag in _LITERALS:
            return _typed(body, _LITERALS[tag])
        match tag:
            case "as_none":
                return None
            case "as_float":
                return float(body)
            case "as_floats":
                return [float(item) for item in body]
            case "as_scalar_type":
                return self._context.dtype(body)
            case "as_memory_format":
                return schema.MEMORY_FORMATS.get(body, "unknown")
            case "as_device":
                return _device(body)
            case "as_tensors":
                return [self._use(item["name"]) for item in body]
            case "as_name":
                return self._use(body)
            case "as_custom_obj":
                return self._use(body["name"])
            case "as_optional_tensor" | "as_sym_int" | "as_sym_bool" | "as_sym_float":
                return self._item(body)
            case "as_optional_tensors" | "as_sym_ints" | "as_sym_bools" | "as_sym_floats":
                return [self._item(item) for item in body]
            case "as_graph":
                name = _typed(body["name"], str)
                return _GraphReader(self._context, body["graph"], name, self._depth + 1).read()
        return self.opaque(body)

    def _item(self, raw: Json) -> Any:
        if next(iter(raw), None) not in _LIST_ITEMS:
            raise ValueError("a list holds something other than values and numbers")
        return self._argument(raw)

    def opaque(self, raw: Any) -> Opaque:
        return Opaque([self._values[name] for name in _strings(raw) if name in self._values])


def _strings(raw: Any) -> list[str]:
    strings, pending = [], [raw]
    for item in pending:
        if isinstance(item, str):
            strings.append(item)
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
    return strings


def _read_signature(program: Program, signature: Json, inputs: list[Value | None]) -> None:
    input_specs, output_specs = signature["input_specs"], signature["output_specs"]
    if (len(input_specs), len(output_specs)) != (len(inputs), len(program.graph.outputs)):
        raise ValueError("its signature does not match its inputs and outputs")
    by_name: dict[str, Value] = {}
    for spec, value, raw in zip(input_specs, inputs, program.graph.raw["inputs"], strict=True):
        ((kind, body),) = spec.items()
        if kind in STATE_SPECS and "as_tensor" not in raw:
            raise ValueError(f"its signature lists a {kind} that is not a tensor")
        if kind in ("user_input", "constant_input"):
            if value is None:
                literal = next(iter(body.get("value", body.get("arg")).values()))
                program.literal_inputs[len(program.user_inputs)] = repr(literal)[:80]
            program.user_inputs.append(value)
        if value:
            default = Role.USER if kind == "user_input" else Role.OTHER
            role, key = STATE_SPECS.get(kind, (default, ""))
            value.role, value.state_name = role, _typed(body[key], str) if key else ""
            by_name[f"{kind}_name={value.state_name or value.name}"] = value
    for index, (spec, result) in enumerate(zip(output_specs, program.graph.outputs, strict=True)):
        ((kind, body),) = spec.items()
        if any(value.name not in _strings(body) for value in values_in(result)):
            raise ValueError(f"its signature names another value for output {index}")
        if kind == "user_output":
            program.user_outputs.append(index)
        elif kind in ("buffer_mutation", "parameter_mutation", "user_input_mutation"):
            key = kind.replace("mutation", "name")
            if mutated := by_name.get(f"{key}={body[key]}"):
                mutated.is_mutated = True
        elif isinstance(result, Value):
            result.must_stay = True
            program.is_for_training |= kind == "loss_output"
            if trained := by_name.get(f"parameter_name={body.get('parameter_name')}"):
                trained.is_shared = True  # an optimizer writes it between calls
