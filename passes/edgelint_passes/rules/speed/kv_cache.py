from collections.abc import Iterator

from edgelint_passes.analysis.caches import cache_writes
from edgelint_passes.analysis.weights import PRODUCTS
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import MOVES, Dialect, Node, Op, Value
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import note
from edgelint_passes.targets.target import Target

_RISK = (
    "the app has to link the llm kernels, the script that loads the file has to import "
    "executorch.extension.llm.custom_ops.custom_ops, and a call's positions have to be consecutive"
)
_ATTENTION = Op.SCALED_DOT_PRODUCT_ATTENTION
_ON_THE_WAY = MOVES.union(
    (Op.CAST, Op.MUL, Op.COPY, Op.REPEAT_INTERLEAVE, Op.ELIDED_VIEW, Op.POINTING_VIEW)
)
_MAX_NODES = 64


class KvCache(Rule):
    """A decoder's cache that is copied whole, and attended to whole, for each token.

    Lowering turns a write of one row into a new cache and a copy back. The attention then reads
    every row, also those that no token has reached.

    The unsafe fix calls ExecuTorch's `sdpa_with_kv_cache`, which is the `update_cache` and
    `custom_sdpa` of `export_llm`. It writes in place and, under a causal mask, reads only as far as
    the position. It is offered where `kernel-libraries` has `llm`, for float32 caches in a program
    as `torch.export` gives it. The caches keep their names and their bytes, and get another shape.

    Without those kernels, `run_reinplace_pass=True` saves the copies, and `--rounding-fixes` the
    repeated heads and the softmax guard.
    """

    name = "kv-cache"
    usual = Variant(note("that is done for each token, however few the cache holds"))
    roots = (_ATTENTION,)
    impact = Impact.BOTTLENECK
    advice = (
        "lower with to_executorch(ExecutorchBackendConfig(run_reinplace_pass=True)), or use "
        "ExecuTorch's own kernels, as export_llm does with --use_sdpa_with_kv_cache"
    )

    def runs_on(self, target: Target) -> bool:
        return target is GENERIC or target.runs_on_the_host

    def check(self, node: Node, graph: Context) -> Match | None:
        writes = graph.memory(_Writes).of(graph)
        if not writes or not (_may_fuse(graph) or graph.target is GENERIC):
            return None
        if node.input.shape[4:] or node.args["is_causal"]:
            return None
        from edgelint_passes.editing import fused_attention

        keys, values = (fused_attention.cached(node.args[n], node, graph) for n in ("key", "value"))
        if not (keys and values) or not all(side.nodes[0] in writes for side in (keys, values)):
            return None
        if node.output.must_stay or not all(_is_its_own(n.cache, graph) for n in (keys, values)):
            return None
        nodes, edits = [node, *keys.nodes, *values.nodes], None
        message = _message(keys.nodes[0])
        if graph.target is GENERIC:
            return self.match(nodes, message)._replace(fix_with_a_target=Grade.UNSAFE)
        with graph.builder(like=node) as build:
            edits = fused_attention.fused(node, keys, values, build, graph)
        return self.match(nodes, message, Fix.unsafe(edits, _RISK)) if edits else None

    def check_program(self, graph: Context) -> Iterator[Match]:
        for write in graph.memory(_Writes).of(graph):
            if not write.removed and write not in graph.reported and (nodes := _reading(write)):
                yield self.match(nodes, _message(write))


class _Writes:
    """The cache writes that lowering turns into copies, found on first use."""

    def __init__(self) -> None:
        self._found: dict[Node, None] | None = None

    def of(self, graph: Context) -> dict[Node, None]:
        if self._found is None:
            found = (write.node for write in cache_writes(graph.ir) if not write.is_fused)
            is_lowered = graph.program.is_lowered
            self._found = dict.fromkeys(n for n in found if not (is_lowered and n.operator.writes))
        return self._found


def _message(write: Node) -> str:
    cache = write.input.type
    return f"copies a whole cache of {cache} to write one token, and attends to all of it"


def _may_fuse(graph: Context) -> bool:
    runtime = graph.options.runtime
    is_linked = "llm" in runtime.libraries and graph.target.runs_on_the_host
    is_linked &= runtime.has_kernel("llama::custom_sdpa.out", "llm") is not False
    return is_linked and graph.dialect is Dialect.ATEN and graph.is_outermost


def _is_its_own(cache: Value, graph: Context) -> bool:
    weights = graph.program.weights
    memory = weights.storage_of(cache)
    others = (x for x in graph.program.state if x is not cache and x.shape == cache.shape)
    return weights.can_reshape(cache) and all(weights.storage_of(x) != memory for x in others)


def _reading(write: Node) -> list[Node]:
    """The write and the copies after it, if they lead to an attention."""
    path, is_attended = [write], False
    for node in path:
        values = (*node.outputs, *[write.input] * (node is write))
        for reader in (n for value in values for n in value.readers if n not in path):
            is_attended |= reader.op in (*PRODUCTS, _ATTENTION, Op.DELEGATE)
            if reader.operator.functional_op in _ON_THE_WAY and len(path) < _MAX_NODES:
                path.append(reader)
    return path if is_attended else []
