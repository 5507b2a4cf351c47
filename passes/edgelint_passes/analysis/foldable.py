"""The constant values that can be precomputed and stored without harm to a backend."""

from collections.abc import Callable

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.constants import ancestry, needed_by
from edgelint_passes.ir import BOOL, CONVERSIONS, INT32, MOVES, RESHAPES, Node, Op, Value, sizes

MAX_BYTES = 8 * 2**20
_PACKED_FROM = 4096  # an int32 weight of this many elements probably packs smaller integers


def foldable_values(graph: AnalysedGraph, must_stay: Callable[[Node], bool]) -> dict[Value, bool]:
    """The values that could be stored, and whether any work goes into each."""
    foldable = {value: False for value in graph.inputs if value in graph.constants}
    narrow = {value for value in foldable if is_compressed(value)}
    for node in graph:
        if not node.outputs or node.output not in graph.constants or must_stay(node):
            continue
        sources = needed_by(node)
        if node.op in CONVERSIONS or not all(value in foldable for value in sources):
            continue
        compressed = [value for value in sources if value in narrow]
        if any(node.op not in MOVES or src.dtype is not node.output.dtype for src in compressed):
            continue
        is_free = node.op in (*RESHAPES, Op.PERMUTE) or not node.operator.is_kernel
        if not is_free and node.op in (*MOVES, Op.CAST):
            is_free = node.input.type.matches(node.output.type)
        limit = max(MAX_BYTES, sum(value.type.nbytes for value in sources))
        if is_free or all(value.type.nbytes <= limit for value in node.outputs):
            work = not is_free or any(foldable[value] for value in sources)
            foldable.update(dict.fromkeys(node.outputs, work))
            narrow.update(node.outputs if compressed else ())
    return foldable


def is_compressed(value: Value) -> bool:
    count = value.type.numel
    if value.recipe or not isinstance(count, int) or value.dtype is BOOL:
        return False
    is_packed = value.dtype is INT32 and count >= _PACKED_FROM
    return is_packed or (count > 1 and value.dtype.bits <= 16)


def is_a_broadcast(constant: Value) -> bool:
    """Whether it repeats a stored tensor, as a bias does that is added to each window's mask."""
    from_weights: set[Value] = set()
    for value in ancestry(constant):
        given = needed_by(value.producer) if value.producer else []
        if (value.is_stored and value.type.numel != 1) or not from_weights.isdisjoint(given):
            from_weights.add(value)
        node = value.producer if value in from_weights else None
        if node and ("pointwise" in node.operator.flags or node.op in (Op.EXPAND, Op.REPEAT)):
            largest = max(sizes.example(tensor.type.numel) for tensor in given)
            if largest < min(sizes.example(tensor.type.numel) for tensor in (value, constant)):
                return True
    return False
