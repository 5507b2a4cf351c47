from collections.abc import Callable
from typing import NamedTuple

from edgelint_passes.analysis.grouped_heads import copies_of_heads
from edgelint_passes.analysis.ranges import Range
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.editing.attention import batched_product
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, set_arguments
from edgelint_passes.ir import RESHAPES, Node, Op, Value, sizes
from edgelint_passes.ir.inference import with_size
from edgelint_passes.patterns.expressions import Expression, Var, call
from edgelint_passes.patterns.matcher import can_look_through, lookthrough
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note
from edgelint_passes.targets.target import Target

_MAX_STEPS = 16


class Repeat(NamedTuple):
    """A tensor in which each of the heads comes several times in a row."""

    times: int
    once: Callable[[Builder], Value]  # makes it with each head once
    nodes: list[Node]  # from the one that repeats
    scale: float = 1  # what `once` has yet to be multiplied by


@lookthrough
def after_a_reshape(source: Var) -> Expression:
    return call(Op.REPEAT_INTERLEAVE, Op.EXPAND)(call(*RESHAPES)(source))


class RepeatedHeads(Rule):
    """Keys and values that are copied for each query head of their group.

        k = k_cache.repeat_interleave(groups, dim=1)

    When decoding, that copies the whole KV cache for each token, and transposing the keys copies
    it again. The rounding fix stacks the queries of each group instead, and reads the cache as it
    is. It knows `repeat_interleave`, and `expand` followed by `reshape`. In a .pte, it takes a new
    lowering.
    """

    name = "repeated-heads"
    usual = Variant(note("the copy is made on every call, on the CPU"))
    roots = (Op.SCALED_DOT_PRODUCT_ATTENTION, Op.BMM, Op.MATMUL)
    impact = Impact.BOTTLENECK
    advice = "reshape the queries to [batch, kv_heads, group * length, depth] instead"

    def runs_on(self, target: Target) -> bool:
        return target.takes_rewrites

    def check(self, node: Node, graph: Context) -> Match | None:
        if graph.program.pte:
            return self._in_a_pte(node)
        is_attention = node.op is Op.SCALED_DOT_PRODUCT_ATTENTION
        operands = node.inputs[1:3] if is_attention else node.inputs[1:]
        if any(x.shape[:-2] != node.input.shape[:-2] or not x.shape[2:] for x in operands):
            return None
        repeats = [_repeat_in(operand, len(operand.shape) - 3, graph) for operand in operands]
        found = [repeat for repeat in repeats if repeat]
        if len(found) != len(repeats) or len({repeat.times for repeat in found}) != 1:
            return None
        if not all(can_look_through([node, *repeat.nodes], graph) for repeat in found):
            return None
        edits = []
        with graph.builder(like=node) as build:
            edits = (_in_attention if is_attention else _in_a_product)(node, found, build, graph)
        nodes = [step for repeat in found for step in repeat.nodes]
        message = f"repeats each head {found[0].times} times, to make {operands[0].type}"
        return self.match(nodes, message, Fix.rounding(edits)) if edits else None

    def _in_a_pte(self, product: Node) -> Match | None:
        if not (steps := copies_of_heads(product)):
            return None
        repeated = steps[0].output
        message = (
            f"repeats each head {sizes.largest(repeated.shape[2])} times, to make {repeated.type}"
        )
        return self.match(steps, message)._replace(needs_lowering=True)


def _in_attention(node: Node, repeats: list[Repeat], build: Builder, graph: Context) -> list[Edit]:
    """Uses `enable_gqa`. That saves the copy only once `softmax-guard` rewrites the attention."""
    if any(repeat.scale != 1 for repeat in repeats) or graph.aliasing.switches_mode:
        return []
    key, value = (repeat.once(build) for repeat in repeats)
    if not all(isinstance(x.shape[-3], int) and x.type.strides[-1] == 1 for x in (key, value)):
        return []
    arguments = {"key": key, "value": value, "enable_gqa": True}
    return [*build.insert(node), *set_arguments(node, arguments)]


def _in_a_product(node: Node, repeats: list[Repeat], build: Builder, graph: Context) -> list[Edit]:
    (repeat,), x, rank = repeats, node.input, len(node.input.shape)
    y = repeat.once(build)
    last = y.producer if y.producer in build.nodes else None
    while last and last.op in (Op.VIEW, Op.CLONE) and last.input.shape[-2:] == y.shape[-2:]:
        last = last.input.producer if last.input.producer in build.nodes else None
    rank = len(last.output.shape) if last else rank
    is_transposed = bool(last and last.args.get("dims") == [*range(rank - 2), rank - 1, rank - 2])
    x = x if repeat.scale == 1 else build.div(x, 1 / repeat.scale)
    product = batched_product(build, x, last.input if last and is_transposed else y, is_transposed)
    product = build.reshape(product, node.output.shape)
    edits = build.replace(node, build.laid_out_as(product, node.output.type))
    return edits if not node.output.must_stay and graph.pays(edits) else []


def _repeat_in(value: Value, dim: int, graph: Context, depth: int = 0) -> Repeat | None:
    node = value.producer
    if node is None or node.op not in _FOLLOWED or depth > _MAX_STEPS:
        return None
    source = node.input
    if not isinstance(source, Value) or not value.dtype.is_float:
        return None
    if times := _times(node, dim):
        return _from_its_source(node, dim, times, graph)
    inner_dim = _dim_before(node, dim)
    inner = None if inner_dim is None else _repeat_in(source, inner_dim, graph, depth + 1)
    if inner is None:
        return None
    scale = _factor(node, graph) if node.op is Op.MUL else 1
    heads = sizes.divided(value.shape[dim], inner.times)
    if scale is None or heads is None:
        return None

    def once(build: Builder) -> Value:
        x = inner.once(build)
        if node.op is Op.PERMUTE:
            return build.permute(x, order_of(node))
        x = x if x.dtype is value.dtype else build.cast(x, value.dtype)
        return build.reshape(x, with_size(value.shape, dim, heads))

    return Repeat(inner.times, once, [*inner.nodes, node], inner.scale * scale)


_FOLLOWED = frozenset(
    (Op.REPEAT_INTERLEAVE, Op.EXPAND, Op.VIEW, Op.PERMUTE, Op.CLONE, Op.CAST, Op.ALIAS, Op.MUL)
)


def _times(node: Node, dim: int) -> int | None:
    """How many times the node repeats each element along `dim`, or None if it does not."""
    before, after = node.input.shape, node.output.shape
    if node.op is Op.REPEAT_INTERLEAVE:
        times = node.args.get("repeats") if node.args.get("dim") is not None else None
    else:
        times = after[dim] if node.op is Op.EXPAND else None
    if type(times) is not int or times < 2 or len(before) != len(after):
        return None
    return times if after == with_size(before, dim, before[dim] * times) else None


def _from_its_source(node: Node, dim: int, times: int, graph: Context) -> Repeat:
    """The `Repeat` of a node, including a reshape before it, which would copy the cache too."""
    found = after_a_reshape.at(node, graph)
    source, nodes = (found["source"], list(found.nodes)) if found else (node.input, [node])
    return Repeat(times, lambda build: build.reshape(source, node.input.shape), nodes)


def _dim_before(node: Node, dim: int) -> int | None:
    before, after = node.input.shape, node.output.shape
    if node.op is Op.PERMUTE:
        return order_of(node)[dim]
    if node.op is not Op.VIEW:
        return dim if before == after else None
    # A view may merge the dimensions up to this one, and has to keep those after it.
    inner = len(before) - len(after) + dim
    return inner if inner >= 0 and before[inner + 1 :] == after[dim + 1 :] else None


def _factor(node: Node, graph: Context) -> float | None:
    span: Range = graph.range_of(node.args["other"])
    is_a_number = span.low == span.high and not span.nan and 1e-18 < abs(span.low) < 1e18
    return span.low if is_a_number else None
