"""State into which a decoder writes each token's keys or values."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import RESHAPES, Graph, Node, Op, Program, Role, Value, operators, sizes

_WRITERS = {"index_copy": "source", "index_put": "values", "slice_scatter": "src"}
_FUSED_WRITERS = ("update_cache", "update_cache_with_indices", "sdpa_with_kv_cache")
_TRANSPARENT = RESHAPES | {Op.ALIAS, Op.CLONE, Op.CAST, Op.DETACH, Op.EXPAND}
_LEAST_ELEMENTS, _MAX_STEPS = 2**12, 32


class CacheWrite(NamedTuple):
    node: Node
    cache: Value
    is_fused: bool  # by one of ExecuTorch's own kernels, which touch only the new rows


def cache_writes(graph: Graph) -> list[CacheWrite]:
    buffers = (value for value in graph.inputs if value.role is Role.BUFFER)
    return [write for buffer in buffers if len(buffer.shape) >= 3 for write in _writes(buffer)]


def _writes(cache: Value) -> Iterator[CacheWrite]:
    for node in cache.users:
        name = (wrapped_by(node) or node.operator).name.removesuffix("_")
        if name in _FUSED_WRITERS:
            yield CacheWrite(node, cache, True)
        elif name in _WRITERS and node.input is cache:
            is_written = cache.is_mutated or node.operator.writes
            is_large = sizes.example(cache.type.numel) >= _LEAST_ELEMENTS
            if is_written and is_large and node.args[_WRITERS[name]].shape != cache.shape:
                yield CacheWrite(node, cache, False)


def wrapped_by(node: Node) -> operators.Operator | None:
    """The custom operator that writes in place, which `run_decompositions` hides in a wrapper."""
    if not node.operator.full_name.startswith("higher_order.auto_functionalized") or not node.args:
        return None
    inner = operators.lookup(str(node.input).removeprefix("torch.ops."))
    return inner if inner.is_known else None


def takes_tokens(program: Program) -> bool:
    first = next(filter(None, program.user_inputs), None)
    return bool(first and first.dtype.is_integer)


def first_position(value: Value, reader: Node, graph: AnalysedGraph, depth: int = 0) -> Hashable:
    """The start of `value` when `reader` runs, if it is integers that count up by one.

    That is 0, an input, or None if unknown. An input of several positions is taken to count up.
    """
    write = _last_write(value, reader, graph)
    if depth > _MAX_STEPS or not value.dtype.is_integer or value.dtype.bits < 32:
        return None
    if write:
        is_whole = write.operator.functional_op is Op.COPY and write.input.type.numel == 1
        return first_position(write.args["src"], write, graph, depth + 1) if is_whole else None
    node = (value.recipe or value).producer
    if node is None:
        return value if value.role is Role.USER else None

    def first_of(arg: object) -> Hashable:
        return first_position(arg, node, graph, depth + 1) if isinstance(arg, Value) else arg

    if node.op is Op.ARANGE:
        return 0 if (node.args.get("start", 0), node.args.get("step", 1)) == (0, 1) else None
    if node.op is Op.ADD and node.args["alpha"] == 1:
        for ramp, start in (operands := list(node.args.values())[:2], operands[::-1]):
            numel = getattr(start, "type", value.type).numel
            is_one = start == 0 if isinstance(start, int) else numel == 1
            if is_one and isinstance(ramp, Value) and first_of(ramp) == 0:
                return first_of(start)
    is_its_start = node.op is Op.SELECT and node.args["index"] == 0 and len(node.input.shape) == 1
    is_the_same = node.op in _TRANSPARENT and node.input.type.numel == value.type.numel
    return first_of(node.input) if is_its_start or is_the_same else None


def _last_write(value: Value, reader: Node, graph: AnalysedGraph) -> Node | None:
    """The last node before `reader` that writes the value's memory."""
    if graph.aliasing[value].last_write < 0:
        return None
    aliases = [value]
    for alias in aliases:
        for node in filter(None, (alias.producer, *alias.users)):
            if node.operator.aliases and node.outputs and alias in (node.input, *node.outputs):
                aliases += [v for v in (node.input, *node.outputs) if v not in aliases]
    users = (node for alias in aliases for node in alias.users if node.position < reader.position)
    writers = (node for node in users if not set(aliases).isdisjoint(written_by(node)))
    return max(writers, key=lambda node: node.position, default=None)
