"""The ways in which a fix may change a graph, and the one place that carries them out."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from edgelint_passes import operators
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.dtypes import DType
from edgelint_passes.graph import Node, Role, Value
from edgelint_passes.layouts import TensorType
from edgelint_passes.model import Boundary, Dialect


class Redirect(NamedTuple):
    """Make every user of `old` use `new`."""

    old: Value
    new: Value


class Insert(NamedTuple):
    node: Node
    before: Node


class SetArgument(NamedTuple):
    node: Node
    name: str
    argument: Any


class Remove(NamedTuple):
    node: Node


class Retype(NamedTuple):
    value: Value
    dtype: DType


class Record(NamedTuple):
    """Tell the caller how an input or output is now quantized."""

    boundary: Boundary


class Precompute(NamedTuple):
    """Replace a value by a constant. Only a live program can compute and store one."""

    value: Value


Edit = Redirect | Insert | SetArgument | Remove | Retype | Record | Precompute


def bypass(node: Node) -> list[Edit]:
    return [Redirect(node.output, node.input), Remove(node)]


def set_arguments(node: Node, arguments: dict[str, Any]) -> list[Edit]:
    return [SetArgument(node, name, argument) for name, argument in arguments.items()]


def keep_copying(cast: Node) -> list[Edit]:
    """`to` hands back its input when there is nothing to convert, unless it is told not to."""
    return [SetArgument(cast, "copy", True)] if "copy" in cast.args else []


def replay(template: Node, source: Value, result: TensorType) -> Node:
    """A node, yet to be inserted, that does to `source` what `template` does to its input."""
    args = {name: list(arg) if type(arg) is list else arg for name, arg in template.args.items()}
    args[template.input_name] = source
    node = Node("", template.operator, args, [Value("", result)], template.meta, template.raw)
    node.changed = template.changed | {template.input_name}
    return node


_SPELLINGS = {
    "full": "aten.full.default",
    "mul": "aten.mul.Tensor",
    "pad": "aten.constant_pad_nd.default",
    "permute": "aten.permute{copy}.default",
    "quantize": "quantized_decomposed.quantize_per_tensor.default",
    "view": "aten.view{copy}.default",
}


def draft(op: str, graph: Analysed, like: Node, result: TensorType, /, **arguments: Any) -> Node:
    """A node, yet to be inserted, in the graph's dialect, with the origin and marks of `like`."""
    spelling = _SPELLINGS[op].format(copy="_copy" if graph.dialect is Dialect.EDGE else "")
    operator = operators.lookup(spelling)
    node = Node(
        "", operator, operator.defaults | arguments, [Value("", result)], like.meta, like.raw
    )
    node.changed = frozenset(arguments)
    return node


def replace(old: Node, *new: Node) -> list[Edit]:
    """Insert nodes where `old` is, and let the last one's result stand for its result."""
    return [*(Insert(node, old) for node in new), Redirect(old.output, new[-1].output), Remove(old)]


class Editor:
    def __init__(self, analysed: Analysed) -> None:
        self._analysed = analysed
        self._graph = analysed.graph
        self._counts: dict[str, int] = {}

    def apply(self, edits: Iterable[Edit]) -> None:
        aliasing = self._analysed.aliasing  # first, so that it describes a whole graph
        released: list[Value] = []
        for edit in edits:
            match edit:
                case Redirect(old, new):
                    self._redirect(old, new)
                    self._analysed.note_redirected(old, new)
                    released.append(old)
                case Insert(node, before):
                    self._insert(node, before)
                case SetArgument(node, name, argument):
                    released += node.inputs
                    node.set_argument(name, argument)
                    if node is self._graph.output:
                        aliasing.add_exits(node.inputs)
                    else:
                        aliasing.add(node)
                case Remove(node):
                    released += node.inputs
                    self._graph.remove(node)
                case Retype(value, dtype):
                    self._retype(value, dtype)
                case Record(boundary):
                    self._analysed.program.new_boundaries.append(boundary)
                case Precompute(value):
                    self._precompute(value)
                    released.append(value)
        self._graph.is_edited = True
        self._remove_orphans(released)

    def _redirect(self, old: Value, new: Value) -> None:
        for user in list(old.users):
            user.replace_input(old, new)

    def _insert(self, node: Node, before: Node) -> None:
        node.name = node.output.name = self._unique_name(node.op)
        node.is_new = True
        self._graph.insert(node, before)
        self._analysed.note_inserted(node)

    def _retype(self, value: Value, dtype: DType) -> None:
        value.type = value.type._replace(dtype=dtype)
        value.requires_grad = False
        self._graph.retyped[value] = None
        for user in list(value.users):
            if user.op == "assert_metadata" and user.args["dtype"] is not None:
                user.set_argument("dtype", dtype)

    def _precompute(self, value: Value) -> None:
        constant = Value(self._unique_name("precomputed"), value.type)
        constant.role, constant.state_name, constant.recipe = Role.CONSTANT, constant.name, value
        self._graph.inputs.append(constant)
        self._redirect(value, constant)

    def _unique_name(self, stem: str) -> str:
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
            if name not in self._graph.names:
                self._graph.names.add(name)
                return name

    def _remove_orphans(self, released: list[Value]) -> None:
        while released:
            node = released.pop().producer
            if node and not node.removed and _is_orphan(node):
                released += node.inputs
                self._graph.remove(node)


def _is_orphan(node: Node) -> bool:
    if not node.operator.is_pure or any(value.users or value.pinned for value in node.outputs):
        return False
    # A node that defines a data-dependent size stays, since other sizes may mention it.
    is_static = all(value.is_tensor and value.type.is_static for value in node.outputs)
    return is_static or "binds" not in node.operator.flags
