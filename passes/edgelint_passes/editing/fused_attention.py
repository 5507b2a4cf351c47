"""An attention over two caches, as one call of ExecuTorch's `sdpa_with_kv_cache`.

That is `update_cache` and `custom_sdpa` in one. Apart, nothing would keep the read after the write
once a partitioner has sorted the graph anew.
"""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.attention_masks import source_mask_of
from edgelint_passes.analysis.caches import first_position
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.editing.attention import opened
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, Remove, Reshape
from edgelint_passes.ir import FLOAT32, INT64, RESHAPES, Node, Op, Role, Value, operators, sizes
from edgelint_passes.ir.inference import narrowed, with_size
from edgelint_passes.ir.sizes import Size

_HEADS_FIRST, _LEAST_SCALE = [0, 2, 1, 3], 1e-18
_SAME_ELEMENTS = RESHAPES | {Op.ALIAS, Op.CLONE, Op.CAST, Op.EXPAND, Op.SLICE}


class Cached(NamedTuple):
    """The keys or the values of an attention."""

    cache: Value
    dim: int  # along which the tokens lie
    positions: Value
    new: Value
    nodes: list[Node]  # from the write up to, but not including, the attention


def cached(operand: Value, attention: Node, graph: AnalysedGraph) -> Cached | None:
    """Traces an attention's keys or values to a cache that nothing else reads or writes."""
    path, value = list[Node](), operand
    while (node := value.producer) and not node.operator.writes and node.input in node.inputs:
        if value.must_stay or len(value.readers) != 1 or len(path) > 16:
            return None
        path, value = [node, *path], node.input
    write = value.producer or next((n for n in value.users if n.operator.writes), None)
    found = write and _written(write)
    if not write or not found or write.position > (path or [attention])[0].position:
        return None
    cache, dim, positions, new = found
    users = {*cache.readers, *write.output.readers} - {write}
    is_private = users == {(path or [attention])[0]} and not (cache.must_stay or cache.is_shared)
    is_plain = cache.role is Role.BUFFER and cache.dtype is FLOAT32 and cache.type.is_contiguous
    is_written = not all(graph.aliasing.is_never_written_after(x, write) for x in (positions, new))
    if not is_private or not is_plain or is_written:
        return None
    if not _only_repeats_heads(path, cache, dim, operand):
        return None
    return Cached(*found, [write, *path])


def _written(write: Node) -> tuple[Value, int, Value, Value] | None:
    args, cache = write.args, write.input
    if write.operator.name == "index_copy_":
        dim, positions, new = args["dim"] % 4, args["index"], args["source"]
    elif write.operator.name == "index_put_" and len(write.inputs) == 3 and not args["accumulate"]:
        _, positions, new = write.inputs
        dim = args["indices"].index(positions)
    else:
        return None
    if len(cache.shape) != 4 or dim not in (1, 2) or len(positions.shape) != 1:
        return None
    # Indexing leaves out a leading 1.
    shape = (*[1] * (4 - len(new.shape)), *new.shape)
    fits = shape == tuple(with_size(cache.shape, dim, positions.shape[0]))
    return (cache, dim, positions, new) if fits and positions.dtype is INT64 else None


def _only_repeats_heads(path: list[Node], cache: Value, dim: int, operand: Value) -> bool:
    if dim == 1:
        if not path or path[0].op is not Op.PERMUTE or order_of(path[0]) != _HEADS_FIRST:
            return False
        path = path[1:]
    shape = cache.shape if dim == 2 else [cache.shape[axis] for axis in _HEADS_FIRST]
    batch, heads, tokens, depth = shape
    for node in path:
        before = node.input
        if node.output.dtype is not FLOAT32:
            return False
        if node.op is Op.REPEAT_INTERLEAVE:
            holds = node.args["dim"] in (1, -3) and len(before.shape) == 4 and not node.inputs[1:]
            holds &= before.shape == (batch, heads, tokens, depth)
        elif node.op is Op.EXPAND and before.type.numel != node.output.type.numel:
            holds = before.shape == (batch, heads, 1, tokens, depth) and len(node.output.shape) == 5
        else:
            holds = node.op in _SAME_ELEMENTS and before.type.numel == node.output.type.numel
        if not holds:
            return False
    return (operand.shape[0], *operand.shape[2:]) == (batch, tokens, depth)


def fused(
    attention: Node, keys: Cached, values: Cached, build: Builder, graph: AnalysedGraph
) -> list[Edit] | None:
    args, query, cache = attention.args, attention.input, keys.cache
    start = first_position(keys.positions, keys.nodes[0], graph)
    counts_up = start is not None or keys.positions.shape == (1,)
    is_alike = keys.positions is values.positions and cache.type == values.cache.type
    is_alike &= keys.dim == values.dim
    if not (counts_up and is_alike and args["attn_mask"]) or args["dropout_p"]:
        return None
    # The kernel scales the scores after it has masked them, which turns -inf into NaN or inf.
    scale = args["scale"]
    if scale is not None and (isinstance(scale, Value) or not _LEAST_SCALE < scale < math.inf):
        return None
    batch, query_heads, length, depth = query.shape
    heads = sizes.example(cache.shape[3 - keys.dim])
    context, group = cache.shape[keys.dim], sizes.divided(query_heads, heads)
    mask = source_mask_of(args["attn_mask"], graph)
    if group is None or length != keys.positions.shape[0] or sizes.product(mask.shape[:-2]) != 1:
        return None
    added = divisor = None
    first, is_non_negative = _first_of(keys.positions, context, build, graph)
    if not _is_causal(mask, start, length, context, graph):
        added, divisor = opened(build, mask, may_close_a_row=True)
        added = build.clone(build.expand(added, [length, context]))
    elif is_non_negative:  # a negative position sees no key, and so gives zeros
        divisor = build.div(build.full([1], 1, FLOAT32), build.cast(is_non_negative, FLOAT32))
    # The kernel wants tokens before heads. With each head as a batch, the cache keeps its bytes.
    batches, kv_heads = (batch * heads, 1) if keys.dim == 2 else (batch, heads)

    def as_rows(x: Value, count: Size, is_heads_first: bool = True) -> Value:
        if graph.carries_gradient(x):
            x = build.op("aten.detach.default", x.type, self=x)
        if is_heads_first and 1 not in (length, count):
            x = build.permute(build.reshape(x, [batches, count, length, depth]), _HEADS_FIRST)
        x = build.reshape(x, [batches, length, count, depth])
        return x if x.type.is_contiguous else build.clone(x)

    rows = as_rows(query, kv_heads * group)
    (out,) = build.ops(
        "llama.sdpa_with_kv_cache.default",
        [rows.type.packed()],
        query=rows,
        key=as_rows(keys.new, kv_heads, keys.dim == 2),
        value=as_rows(values.new, kv_heads, keys.dim == 2),
        key_cache=cache,
        value_cache=values.cache,
        start_pos=first,
        seq_len=build.size(length),
        attn_mask=added,
        drpout_p=0.0,
        is_causal=added is None,
        scale=args["scale"],
    )
    out = build.reshape(out if length == 1 else build.permute(out, _HEADS_FIRST), query.shape)
    out = build.div(out, divisor) if divisor else out
    shape = (batches, context, kv_heads, depth)
    return [
        *build.replace(attention, build.laid_out_as(out, attention.output.type)),
        *_removal(keys),
        *_removal(values),
        *(Reshape(side.cache, shape) for side in (keys, values) if side.cache.shape != shape),
    ]


def _is_causal(
    mask: Value, start: object, length: Size, context: Size, graph: AnalysedGraph
) -> bool:
    node = mask.made_by(Op.LE, Op.GE)
    if node is None or len(node.inputs) != 2 or start is None:
        return False
    columns, rows = node.inputs if node.op is Op.LE else node.inputs[::-1]
    is_across = columns.type.numel == context and columns.shape[-1:] == (context,)
    is_down = rows.type.numel == length and (length == 1 or rows.shape[-2:] == (length, 1))
    firsts = [first_position(indices, node, graph) for indices in (columns, rows)]
    return is_across and is_down and firsts == [0, start]


def _first_of(
    positions: Value, context: Size, build: Builder, graph: AnalysedGraph
) -> tuple[Value, Value | None]:
    """Returns the first position as a number, and a test that it is >= 0 if that is in doubt.

    Indexing counts a negative one from the end. The kernel checks only that it is not too large.
    """
    one = narrowed(positions.type, 0, 0, 1)
    first = positions if one.shape == positions.shape else build.slice(positions, 0, 0, 1)
    is_non_negative = None
    if graph.range_of(positions).low < 0:
        is_non_negative = build.compare(Op.GE, first, 0)
        first = build.where(is_non_negative, first, build.add(first, sizes.example(context)))
        (first,) = build.ops("aten.clamp.default", [first.type], self=first, min=0)
    first, program = build.reshape(first, []), graph.program
    taken = {n.name for node in program.nodes for v in node.outputs for n in _atoms_of(v)}
    name = next(f"u{n}" for n in count() if f"u{n}" not in taken)
    number = Value("")
    number.size = sizes.symbol(name, (0, sizes.example(context)), f"Symbol('{name}', integer=True)")
    build.add_node(operators.lookup("aten.item.default"), [number], {"self": first})
    return number, is_non_negative


def _atoms_of(value: Value) -> Iterator[sizes.Atom]:
    return (a for n in (value.size, *value.shape) if isinstance(n, sizes.Symbolic) for a in n.atoms)


def _removal(side: Cached) -> list[Edit]:
    """Removes the nodes, and the metadata asserts that would keep them or fail on the new shape."""
    values = (side.cache, *(node.output for node in side.nodes))
    users = dict.fromkeys(n for value in values for n in value.users if n.op is Op.ASSERT_METADATA)
    return [Remove(node) for node in (*users, *side.nodes)]
