"""State into which a decoder writes each token's keys or values."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import (
    RESHAPES,
    Graph,
    Node,
    Op,
    Operator,
    Program,
    Role,
    Value,
    operators,
    sizes,
)

_WRITERS = {"index_copy": "source", "index_put": "values", "slice_scatter": "src"}
_FUSED_WRITERS = ("update_cache", "update_cache_with_indices", "sdpa_with_kv_cache")
_TRANSPARENT = RESHAPES | {Op.ALIAS, Op.CLONE, Op.CAST, Op.DETACH, Op.EXPAND}
_LEAST_ELEMENTS, _MAX_STEPS = 2**12, 32


class CacheWrite(NamedTuple):
    node: Node
    cache: Value
    is_fused: bool  # by one of ExecuTorch's own kernels, which touch only the new rows


def cache_writes(graph: Graph) -> list[CacheWrite]:
    return [each for value in graph.inputs if value.role is Role.BUFFER for each in _writes(value)]


def _writes(cache: Value) -> Iterator[CacheWrite]:
    for node in cache.users if len(cache.shape) >= 3 else ():
        name = (wrapped_by(node) or node.operator).name.removesuffix("_")
        if name in _FUSED_WRITERS:
            yield CacheWrite(node, cache, True)
        elif (
            name in _WRITERS and node.input is cache and (cache.is_mutated or node.operator.writes)
        ):
            is_large = sizes.example(cache.type.numel) >= _LEAST_ELEMENTS
            if is_large and node.args[_WRITERS[name]].shape != cache.shape:
                yield CacheWrite(node, cache, False)


def wrapped_by(node: Node) -> Operator | None:
    """The custom operator that writes in place, which `run_decompositions` hides in a wrapper."""
    if not node.operator.full_name.startswith("higher_order.auto_functionalized") or not node.args:
        return None
    found = operators.lookup(str(node.input).removeprefix("torch.ops."))
    return found if found.is_known else None


def takes_tokens(program: Program) -> bool:
    first = next(filter(None, program.user_inputs), None)
    return bool(first and first.dtype.is_integer)


def first_position(value: Value, reader: Node, graph: AnalysedGraph, depth: int = 0) -> Hashable:
    """For integers that count up by one, as `reader` sees them: what names the first. Else None.

    It is 0, or an input. An input of several positions is taken to count up.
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

    def first_of(each: object) -> Hashable:
        return first_position(each, node, graph, depth + 1) if isinstance(each, Value) else each

    if node.op is Op.ARANGE:
        return 0 if (node.args.get("start", 0), node.args.get("step", 1)) == (0, 1) else None
    if node.op is Op.ADD and node.args["alpha"] == 1:
        for ramp, start in (operands := list(node.args.values())[:2], operands[::-1]):
            is_one = (
                start == 0
                if isinstance(start, int)
                else getattr(start, "type", value.type).numel == 1
            )
            if is_one and isinstance(ramp, Value) and first_of(ramp) == 0:
                return first_of(start)
    is_its_start = node.op is Op.SELECT and node.args["index"] == 0 and len(node.input.shape) == 1
    is_the_same = node.op in _TRANSPARENT and node.input.type.numel == value.type.numel
    return first_of(node.input) if is_its_start or is_the_same else None


def _last_write(value: Value, reader: Node, graph: AnalysedGraph) -> Node | None:
    """Of those to its memory before the reader."""
    if graph.aliasing[value].last_write < 0:
        return None
    family = [value]
    for each in family:
        for node in filter(None, (each.producer, *each.users)):
            if node.operator.aliases and node.outputs and each in (node.input, *node.outputs):
                family += [v for v in (node.input, *node.outputs) if v not in family]
    users = (node for each in family for node in each.users if node.position < reader.position)
    writers = (node for node in users if not set(family).isdisjoint(written_by(node)))
    return max(writers, key=lambda node: node.position, default=None)
