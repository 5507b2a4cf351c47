"""What it takes to compute in int32 where a graph computes in int64."""

from typing import NamedTuple

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.ranges import before_wrapping
from edgelint_passes.dtypes import INT32, INT64
from edgelint_passes.graph import Node, Value
from edgelint_passes.operators import MOVES

# Given int32, these answer in int32, and the others answer as they did. Indexing operators other
# than `embedding` are absent because ExecuTorch's portable kernels insist on int64 indices.
_CARRY_THE_TYPE = MOVES | {"add", "sub", "rsub", "mul", "neg", "abs", "clamp", "cat"}
_END_THE_TYPE = frozenset(("cast", "eq", "ne", "lt", "le", "gt", "ge", "embedding"))
_MAX_VALUES = 256


class Narrowing(NamedTuple):
    values: list[Value]  # those that become int32
    idle_casts: list[Node]  # those that would then convert nothing
    fits: bool  # whether int32 is proven to hold all of them


def narrow_to_int32(cast: Node, graph: Analysed) -> Narrowing | None:
    """None if some reader, or the caller, has to be given int64."""
    if "dtype" not in cast.args:
        return None
    narrowed = [cast.output]
    readers: dict[Node, None] = {}
    for value in narrowed:
        if value.pinned or not value.producer or not graph.can_read_later(value, value.producer):
            return None
        if len(narrowed) + len(value.users) > _MAX_VALUES or graph.aliasing[value].marks:
            return None
        for reader in value.readers:
            if reader.op not in _CARRY_THE_TYPE | _END_THE_TYPE or len(reader.inputs) > _MAX_VALUES:
                return None
            if reader not in readers and reader.op in _CARRY_THE_TYPE:
                narrowed += [result for result in reader.outputs if result.dtype is INT64]
            readers[reader] = None
    members = set(narrowed)
    if not all(_takes_int32(reader, members, graph) for reader in readers):
        return None
    idle = [node for node in readers if node.op == "cast" and node.output.dtype is INT32]
    ranges = (
        value.producer and before_wrapping(value.producer, graph.range_of) for value in narrowed
    )
    fits = all(found and found.fits(INT32) for found in ranges)
    return Narrowing(narrowed, idle + [cast] * (cast.input.dtype is INT32), fits)


def _takes_int32(reader: Node, narrowed: set[Value], graph: Analysed) -> bool:
    if reader.op == "embedding":
        return reader.input not in narrowed
    if reader.op == "cast":
        return "dtype" in reader.args and reader.output.dtype is not INT64
    tensors = [value for value in reader.inputs if value.is_tensor]
    if not all(value in narrowed for value in tensors):
        return False
    numbers = (reader.args.get(name) for name in ("other", "alpha", "min", "max"))
    scalars = [n for n in numbers if n is not None and n not in tensors]
    return all(graph.range_of(scalar).fits(INT32) for scalar in scalars)
