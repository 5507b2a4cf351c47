"""Which memory each instruction of a method reads and writes, and which instructions follow it."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from edgelint_passes.ir import Graph, Node, Op, Role, Value, sizes
from edgelint_passes.ir.graph import values_in
from edgelint_passes.ir.pte_method import PteMethod

_VIEWS = (Op.ELIDED_VIEW, Op.POINTING_VIEW)
Blocks = frozenset[int]  # by number
NONE: Blocks = frozenset()
Bits = int  # a set of blocks with one bit for each, for sets that are large and many


class Step(NamedTuple):
    node: Node | None  # None for the caller, who writes the inputs and then reads the outputs
    reads: Blocks
    may_read: Blocks  # through the result of a branch, or of a `map` that fills it row by row
    writes: Blocks
    defines: Blocks  # those of the writes before which the contents do not matter
    successors: list[int]


class Accesses:
    """A block is the memory of one planned tensor, its views and what is computed in its place."""

    def __init__(self, graph: Graph, pte: PteMethod, planned: set[Value]) -> None:
        """`planned` are the tensors that need memory, views aside."""
        self.blocks: list[list[Value]] = []
        self.block_of: dict[Value, int] = {}
        self.inputs, self.state = set[int](), set[int]()
        self._pte, self._planned = pte, planned
        self._by_slot: dict[int, int] = {}
        self._pointed_at: dict[Value, Blocks] = {}
        self._moved: set[Value] = set()  # planned, and yet they only ever point at another tensor
        self._scratch, self._row_by_row = set[int](), set[int]()
        for value in graph.inputs:
            if value in planned or value in pte.slots:
                self._add_input(value)
        self.nodes, self._labels = instructions(graph)
        for node in graph:
            self._add_results(node)
        self._returned = returned = graph.output.inputs
        self.outputs = self._set_of(returned) | self._pointed(returned)
        self._graph = graph

    @property
    def by_input(self) -> list[Blocks]:
        """The memory of each of the caller's inputs, in order."""
        return [self._set_of([value]) for value in self._graph.inputs if value.role is Role.USER]

    @property
    def by_output(self) -> list[Blocks]:
        """The memory that each output may lie in, in order."""
        results = map(values_in, self._graph.outputs)
        return [self._set_of(values) | self._pointed(values) for values in results]

    @cached_property
    def steps(self) -> list[Step]:
        start, returned = frozenset(self.inputs | self.state), self._returned
        kept = self._set_of(returned) | self.state
        return [
            Step(None, NONE, NONE, start, start, [1]),
            *(self._step(node, number) for number, node in enumerate(self.nodes, 1)),
            Step(None, kept, self._pointed(returned), NONE, NONE, []),
        ]

    def _add_input(self, value: Value) -> None:
        self._add(value, None)
        block, first = self._set_of([value]), next(iter(value.users), None)
        if value.role is Role.USER:
            self.inputs |= block
        elif is_scratch(value) and self._is_reused(value):
            self._scratch |= block
        elif first and first.operator.title == "et_copy_index" and first.input is value:
            self._row_by_row |= block  # `map` fills its result row by row
        elif not _is_a_carry(value):
            self.state |= block

    def _is_reused(self, value: Value) -> bool:
        """Whether another tensor is planned on top of it. If none is, it may be state."""
        places, own = self._pte.places, self._pte.places.get(value)
        return bool(own and any(own.overlaps(places[x]) for x in places if x is not value))

    def _add_results(self, node: Node) -> None:
        for value in (*node.outputs, *self._pte.scratch.get(node, ())):
            if node.op is Op.MOVE:
                self._pointed_at[value] = self._set_of(node.inputs) | self._pointed(node.inputs)
                self._moved.add(value)
            elif node.op is Op.POINTING_VIEW and node.input in self._moved:
                self._moved.add(value)
            if node.op in _VIEWS or (node.operator.writes and node.operator.aliases):
                base = node.args[node.operator.aliases[0]]
                self._pointed_at[value] = self._pointed([base])
                self._add(value, self.block_of.get(base), is_a_view=True)
            else:
                tie = self._pte.possible_views.get(value)
                self._add(value, self.block_of.get(tie) if tie else None)

    def _add(self, value: Value, block: int | None, is_a_view: bool = False) -> None:
        slot = self._pte.slots.get(value, -1)
        block = self._by_slot.get(slot) if block is None else block
        if block is None and value in self._planned and not is_a_view:
            block = len(self.blocks)
            self.blocks.append([])
        if block is not None:
            self.block_of[value] = block
            self.blocks[block].append(value)
            self._by_slot.update({slot: block} if slot >= 0 else {})

    def _step(self, node: Node, number: int) -> Step:
        successors = [number + 1]
        if node.op is Op.JUMP:
            is_certain = node.args["condition"] is False
            successors = [self._labels[node.args["to"]] + 1, *([] if is_certain else successors)]
        given, results = self._set_of(node.inputs), self._set_of(node.outputs)
        scratch = self._set_of(self._pte.scratch.get(node, ()))
        if node.op in (Op.MOVE, Op.POINTING_VIEW):  # it copies a pointer
            return Step(node, NONE, given | self._pointed(node.inputs), NONE, NONE, successors)
        possible_views, filled = self._pte.possible_views, given & self._row_by_row
        fresh = (
            self._set_of(v for v in node.outputs if v not in possible_views)
            if possible_views
            else results
        )
        defines = fresh - given | given & self._scratch | scratch - results
        if node.operator.title == "copy_" and _is_a_carry(node.input):  # its first values
            defines, given = defines | results, given - results
        writes = results | defines | (NONE if node.operator.is_known else filled)
        may_read = self._pointed(node.inputs) | filled | results - defines - given
        reads = given - self._scratch - filled
        return Step(node, reads, may_read, writes, defines, successors)

    def _set_of(self, values: Iterable[Value]) -> Blocks:
        blocks, moved = self.block_of, self._moved
        return frozenset([blocks[x] for x in values if x in blocks and x not in moved])

    def _pointed(self, values: Iterable[Value]) -> Blocks:
        return NONE.union(*[self._pointed_at[x] for x in values if x in self._pointed_at])


def bits_of(blocks: Blocks) -> Bits:
    return sum(1 << block for block in blocks)


def instructions(graph: Graph) -> tuple[list[Node], dict[object, int]]:
    """The nodes that have an instruction, and the number of the one after each label."""
    nodes: list[Node] = []
    labels: dict[object, int] = {}
    for node in graph:
        if node.op is Op.LABEL:
            labels[node.args["name"]] = len(nodes)
        elif node.op is not Op.ELIDED_VIEW:
            nodes.append(node)
    return nodes, labels


def _is_a_carry(value: Value) -> bool:
    """Whether it is the memory of a scan's carry, before the first values are copied there."""
    return value.role is Role.OTHER and value.is_tensor and not value.producer


def is_scratch(value: Value) -> bool:
    """Bytes that nothing writes, for one call of a custom kernel, as CMSIS-NN takes them."""
    is_bytes = value.role is Role.BUFFER and len(value.shape) == 1 and value.dtype.name == "uint8"
    is_private = len(value.users) == 1 and not (value.state_name or value.must_stay)
    namespaces = {user.operator.namespace for user in value.users}
    return is_bytes and is_private and namespaces.isdisjoint(("aten", "pte", "output"))


def planned_bytes(value: Value) -> int:
    return sizes.largest(value.type.numel) * value.dtype.bits // 8
