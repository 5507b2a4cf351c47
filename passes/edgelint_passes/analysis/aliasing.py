"""Which values may share memory, and when that memory is written."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from edgelint_passes.ir import Graph, Node, Op, Role, Value
from edgelint_passes.ir.graph import values_in

NEVER = -1
_MARKS = frozenset(("reshapes", "strides"))


class Storage:
    """Memory that a set of values may share. Sets only ever merge, so facts stay conservative."""

    __slots__ = ("exits", "is_external", "is_partial", "last_write", "marks", "parent")

    def __init__(self, is_external: bool = False) -> None:
        self.parent: Storage | None = None
        self.last_write = NEVER  # the position of the last node that may write it
        self.is_external = is_external  # the caller or the module holds it
        self.exits = 0  # how often it is returned, or handed to a subgraph
        self.is_partial = False  # one of its values covers only a part of it
        self.marks: frozenset[str] = frozenset()  # "reshapes", "strides", "written_back", "lazy"


class Aliasing:
    def __init__(self, graph: Graph, memory: Mapping[Value, Hashable] = {}) -> None:
        """`memory` has equal keys for stored tensors that share memory, where that is known."""
        self._storages: dict[Value, Storage] = {}
        self._unknown = Storage(is_external=True)
        self.switches_mode = False
        # A caller may pass one tensor twice, and a module may tie its parameters and buffers.
        shared: dict[Hashable, Storage] = defaultdict(lambda: Storage(True))
        for value in graph.inputs:
            if value.role is Role.CONSTANT and value.is_literal:
                self._storages[value] = Storage(True)
            elif value.is_tensor:
                self._storages[value] = shared[memory.get(value) if value.is_stored else Role.USER]
            if value.is_mutated:
                self[value].marks |= {"written_back"}
            if value.dtype.is_complex:  # a file does not record whether it is a conjugate view
                self[value].marks |= {"lazy"}
        for node in graph:
            self.add(node)
        self.add_exits(values_in(graph.outputs))

    def __getitem__(self, value: Value) -> Storage:
        storage = self._storages.get(value)
        if storage is None:
            storage = self._storages[value] = Storage(value.producer is None)
        elif storage.parent is not None:
            storage = self._storages[value] = _root(storage)
        return storage

    def add(self, node: Node) -> None:
        operator = node.operator
        if not operator.is_known:
            self._add_opaque(node)
            return
        if operator.aliases and not _is_surely_new(node):
            for name in operator.aliases:
                for source in values_in(node.args[name]):
                    for output in node.outputs:
                        self.merge(source, output)
                        if output.type.numel != source.type.numel:
                            self[source].is_partial = True
        is_complex_view = operator.aliases and any(value.dtype.is_complex for value in node.inputs)
        if node.op is Op.NEG_VIEW or is_complex_view:
            for output in node.outputs:
                self[output].marks |= {"lazy"}
        if "exit" in operator.flags:
            self.add_exits(node.inputs)
        if operator.writes:
            for value in written_by(node):
                self._write(self[value], node)
        marks = operator.flags & _MARKS
        if node.op is Op.ASSERT_METADATA and node.args["stride"] is not None:
            marks = frozenset(("strides",))
        if marks and not _detaches_a_literal(node):
            for value in node.inputs:
                self[value].marks |= marks

    def add_exits(self, values: list[Value]) -> None:
        for value in values:
            self[value].exits += 1

    def merge(self, first: Value, second: Value) -> None:
        _union(self[first], self[second])

    def is_never_written_after(self, value: Value, node: Node) -> bool:
        """Whether nothing may change the value's elements or shape once `node` has run."""
        storage = self[value]
        return storage.last_write <= node.position and "reshapes" not in storage.marks

    def is_never_written_from(self, value: Value, node: Node) -> bool:
        """Like `is_never_written_after`, and `node` itself does not change it either."""
        return self[value].last_write < node.position and self.is_never_written_after(value, node)

    def _write(self, storage: Storage, node: Node) -> None:
        storage.last_write = max(storage.last_write, node.position)

    def _add_opaque(self, node: Node) -> None:
        operands = [value for value in node.inputs if value.is_tensor]
        tensors = operands + [value for value in node.outputs if value.is_tensor]
        if not tensors:
            self.switches_mode = True  # such as grad mode, under which a copy also detaches
            return
        for value in tensors:
            self.merge(tensors[0], value)
        storage = self[tensors[0]]
        storage.is_partial = True
        if any(value.dtype.is_complex for value in tensors):
            storage.marks |= {"lazy"}
        # Control flow rejects operands that share memory, so they count as exits, like outputs.
        storage.exits += len(operands) if node.subgraphs else 0
        if node.subgraphs and not any(map(_has_effects, node.subgraphs)):
            storage.marks |= {"strides"} if any(map(_reads_strides, node.subgraphs)) else set()
            return
        # It may also hand out memory of its own, and write that on a later call.
        storage = _union(_root(self._unknown), storage)
        storage.marks |= {"strides"}
        self._write(storage, node)


def written_by(node: Node) -> list[Value]:
    """The arguments that a known operator writes in this call."""
    if _detaches_a_literal(node) or (node.op is Op.DROPOUT and is_idle_dropout(node)):
        return []
    if node.op is Op.BATCH_NORM and node.args.get("training") is False:
        return []
    return [value for name in node.operator.writes for value in values_in(node.args[name])]


def is_idle_dropout(node: Node) -> bool:
    # native_dropout draws its mask even when it drops nothing.
    return node.args["train"] is False or (node.args["p"] == 0 and len(node.outputs) == 1)


def returns_its_input(node: Node) -> bool:
    """Whether a node whose result has its input's type is sure to share the input's memory."""
    if not node.operator.aliases or node.args.get("copy"):
        return False
    # `to` copies when the format it is asked for is not the one that it infers.
    return node.op is not Op.CAST or not names_a_format(node)


def names_a_format(node: Node) -> bool:
    return node.args.get("memory_format") not in (None, "preserve")


def _is_surely_new(node: Node) -> bool:
    if node.op is not Op.CAST:
        return False
    return bool(node.args.get("copy")) or node.output.dtype is not node.input.dtype


def _detaches_a_literal(node: Node) -> bool:
    """Whether it is the in-place detach of a constant's copy that `torch.tensor()` exports as."""
    if node.op is not Op.DETACH:
        return False
    source = (node.input.made_by(Op.CLONE) or node).input
    return source.role is Role.CONSTANT and not source.requires_grad


def _has_effects(graph: Graph) -> bool:
    nodes = (node for inner in graph.with_subgraphs() for node in inner if not node.subgraphs)
    return any(not node.operator.is_known or written_by(node) for node in nodes)


def _reads_strides(graph: Graph) -> bool:
    nodes = (node for inner in graph.with_subgraphs() for node in inner)
    return any("strides" in node.operator.flags for node in nodes)


def _root(storage: Storage) -> Storage:
    root = storage
    while root.parent is not None:
        root = root.parent
    while storage.parent is not None:
        storage.parent, storage = root, storage.parent
    return root


def _union(kept: Storage, other: Storage) -> Storage:
    if kept is not other:
        other.parent = kept
        kept.last_write = max(kept.last_write, other.last_write)
        kept.is_external |= other.is_external
        kept.is_partial |= other.is_partial
        kept.exits += other.exits
        if other.marks:
            kept.marks |= other.marks
    return kept
