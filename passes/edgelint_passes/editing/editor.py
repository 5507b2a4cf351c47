"""The one place that applies edits to a graph."""

from collections.abc import Iterable

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.edits import (
    Drop,
    Edit,
    Insert,
    MakeContiguous,
    MoveConstants,
    Precompute,
    Record,
    Redirect,
    Remove,
    Reshape,
    Retype,
    SetArgument,
    Share,
    stored_type,
)
from edgelint_passes.editing.state import new_constant
from edgelint_passes.ir import DType, Node, Op, Value


class Editor:
    def __init__(self, analysed: AnalysedGraph) -> None:
        self._analysed = analysed
        self._graph = analysed.ir
        self._counts: dict[str, int] = {}

    def apply(self, edits: Iterable[Edit]) -> None:
        aliasing = self._analysed.aliasing  # computed before any edit leaves the graph half done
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
                case MakeContiguous(value):
                    self._analysed.program.old_layouts.append(value.type)
                    value.type = value.type.packed()
                    self._graph.retyped[value] = None
                case Reshape(value, shape):
                    value.type = value.type._replace(shape=shape).packed()
                    self._analysed.program.reshaped[value.state_name] = value.type
                    self._graph.retyped[value] = None
                case Record(boundary):
                    self._analysed.program.new_boundaries.append(boundary)
                case Precompute(value):
                    self._redirect(value, new_constant(self._graph, value, stored_type(value)))
                    released.append(value)
                case Drop(value):
                    self._graph.inputs.remove(value)
                case Share(values) if pte := self._analysed.program.pte:
                    pte.merged.append(values)
                case MoveConstants() if pte := self._analysed.program.pte:
                    pte.has_inline_constants = False
        self._graph.is_edited = True
        self._remove_orphans(released)

    def _redirect(self, old: Value, new: Value) -> None:
        for user in list(old.users):
            user.replace_input(old, new)

    def _insert(self, node: Node, before: Node) -> None:
        node.name = self._unique_name(node.operator.name.strip("_"))
        for result in node.outputs:
            result.name = self._unique_name(node.name) if node.outputs[1:] else node.name
        node.is_new = True
        self._graph.insert(node, before)
        self._analysed.note_inserted(node)

    def _retype(self, value: Value, dtype: DType) -> None:
        value.type = value.type._replace(dtype=dtype)
        value.requires_grad = False
        self._graph.retyped[value] = None
        for user in list(value.users):
            if user.op is Op.ASSERT_METADATA and user.args["dtype"] is not None:
                user.set_argument("dtype", dtype)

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
    if not node.operator.is_pure or any(value.users or value.must_stay for value in node.outputs):
        return False
    # A node that defines a data-dependent size stays, since other sizes may mention it.
    is_static = all(value.is_tensor and value.type.is_static for value in node.outputs)
    return is_static or "binds" not in node.operator.flags
