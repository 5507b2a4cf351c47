"""What it takes to compute in int32 where a graph computes in int64."""

from typing import NamedTuple

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.ranges import before_wrapping
from edgelint_passes.ir import INT32, INT64, MOVES, Node, Op, Role, Value

# Given int32, these return int32. Comparisons, lookups and casts keep their result's dtype.
_CARRY_THE_TYPE = MOVES | {Op.ADD, Op.SUB, Op.RSUB, Op.MUL, Op.NEG, Op.ABS, Op.CLAMP, Op.CAT}
_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE)
_LOOKUPS = (Op.EMBEDDING, Op.INDEX, Op.INDEX_SELECT)  # their portable kernels take int32 too
_MAX_VALUES = 64


class Narrowing(NamedTuple):
    values: list[Value]  # those that become int32
    casts: list[Node]  # those that make them, from other types
    idle_casts: list[Node]  # those that would then convert nothing
    literals: list[Node]  # readers whose `other` is a number that `to_edge` has made a tensor of
    fits: bool  # whether int32 is proven to hold all of the values


def narrow_to_int32(cast: Node, graph: AnalysedGraph) -> Narrowing | None:
    """What changes if a cast gives int32. None if a reader, or the caller, needs int64."""
    narrowed = _connected(cast.output, graph)
    if narrowed is None:
        return None
    readers = {reader: None for value in narrowed for reader in value.readers}
    if not all(_takes_int32(reader, narrowed, graph) for reader in readers):
        return None
    casts = [node for node in narrowed.values() if node.op is Op.CAST]
    idle = [node for node in casts if node.input.dtype is INT32]
    idle += [node for node in readers if node.op is Op.CAST and node.output.dtype is INT32]
    literals = [node for node in readers if _is_literal(node.args.get("other"))]
    ranges = (before_wrapping(node, graph.range_of) for node in narrowed.values())
    fits = all(bounds and bounds.fits(INT32) for bounds in ranges)
    return Narrowing(list(narrowed), casts, idle, literals, fits)


def _is_literal(argument: object) -> bool:
    if not isinstance(argument, Value) or argument.dtype is not INT64 or argument.shape:
        return False
    return argument.role in (Role.BUFFER, Role.CONSTANT) and not argument.is_mutated


def _connected(start: Value, graph: AnalysedGraph) -> dict[Value, Node] | None:
    """The int64 values that have to change type together, each with its producer."""
    producers: dict[Value, Node] = {}
    pending = [start]
    while pending:
        value = pending.pop()
        node = value.made_by(Op.CAST, *_CARRY_THE_TYPE)
        if value in producers or value.dtype is not INT64 or _is_literal(value):
            continue
        if node is None or not graph.can_read_later(value, node) or graph.aliasing[value].marks:
            return None
        if len(producers) + len(value.users) > _MAX_VALUES or not all(map(_is_small, value.users)):
            return None
        if node.op is Op.CAST and "dtype" not in node.args:
            return None
        producers[value] = node
        pending += [] if node.op is Op.CAST else node.inputs
        for reader in value.readers:
            pending += reader.inputs + reader.outputs if reader.op in _CARRY_THE_TYPE else []
            pending += reader.inputs if reader.op in _COMPARISONS else []
    return producers


def _is_small(node: Node) -> bool:
    return all(type(arg) is not list or len(arg) < _MAX_VALUES for arg in node.args.values())


def _takes_int32(reader: Node, narrowed: dict[Value, Node], graph: AnalysedGraph) -> bool:
    if reader.op in _LOOKUPS:
        return reader.input not in narrowed
    if reader.op is Op.CAST:
        return "dtype" in reader.args and reader.output.dtype is not INT64
    if reader.op not in _CARRY_THE_TYPE and reader.op not in _COMPARISONS:
        return False
    numbers = [reader.args.get(name) for name in ("self", "other", "alpha", "min", "max")]
    numbers = [number for number in numbers if number is not None and number not in narrowed]
    literal = reader.args.get("other") if _is_literal(reader.args.get("other")) else None
    if not all(value in narrowed or value is literal for value in reader.inputs if value.is_tensor):
        return False
    return all(graph.range_of(number).fits(INT32) for number in numbers)
