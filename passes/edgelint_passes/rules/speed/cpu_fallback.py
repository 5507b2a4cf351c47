from collections.abc import Iterator

from edgelint_passes.analysis import weights
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.analysis.foldable import is_compressed
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.editing.edits import Edit, Precompute
from edgelint_passes.ir import FLOAT16, FLOAT32, MOVES, Dialect, Node, Op, Value
from edgelint_passes.lowering.outcomes import Refusal
from edgelint_passes.patterns.expressions import ANY, Expression, Var, call, permute
from edgelint_passes.patterns.matcher import lookthrough
from edgelint_passes.rules.rewrite_fixes import fix_for_speed
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.catalogue import forecaster_for
from edgelint_passes.targets.costs import note, warning
from edgelint_passes.targets.target import Target

# For all the nodes of one operator.
_NOTABLE_SHARE, _NOTABLE_NANOSECONDS = 0.05, 2e5
_HAS_ITS_OWN_RULE = MOVES | {Op.SCALED_DOT_PRODUCT_ATTENTION, Op.MAX_POOL}


@lookthrough
def times_a_transpose(table: Var) -> Expression:
    turned = permute(table).where(lambda value: order_of(value.producer) == [1, 0])
    return call(Op.MATMUL, Op.MM)(ANY, turned | call(Op.NUMPY_T, Op.MT)(table))


class CpuFallback(Rule):
    """A convolution or a matrix product that the delegate refuses, and why.

    The portable kernel of a convolution is about a hundred times slower than XNNPACK's. The usual
    reason is a weight that is computed: by `weight_norm`, a mask, the split of a packed
    `MultiheadAttention`, or the transpose in `x @ table.weight.t()`. Others are bfloat16, float64
    and a quantized weight whose input is not quantized.

    The rounding fix stores a weight that is the same on every call, turns `x @ weight.t()` into
    `linear`, and multiplies by a weight that does change with `bmm`.

    Before lowering, any other operator that takes 5% of the time on the CPU, and at least 0.2 ms,
    gets a note.
    """

    name = "cpu-fallback"
    usual = Variant(
        warning("its portable kernel is slower, and it splits the delegate"),
        "A convolution or a product",
    )
    other = Variant(note("it runs as a portable kernel"), "Another operator")
    impact = Impact.DELEGATION
    advice = "change that in the model, or add a partitioner that takes it, such as XNNPACK's"

    def runs_on(self, target: Target) -> bool:
        return forecaster_for(target).delegate is not None

    def check_program(self, graph: Context) -> Iterator[Match]:
        if graph.target.is_integer_only and not (graph.is_quantized or graph.program.is_lowered):
            return  # quantizer-mismatch says that once
        forecast = graph.forecast
        heavy: dict[Node, Node] = {}  # each with the kernel that it leaves
        others: dict[str, dict[Node, None]] = {}
        for kernel in forecast.nodes if forecast.target.delegate else ():
            node = forecast.origin_of(kernel)
            if kernel.op in HEAVY:
                heavy.setdefault(node, kernel)
            elif not forecast.is_lowered and _could_be_notable(node, kernel):
                others.setdefault(node.operator.title, {})[node] = None
        for node in sorted(heavy, key=lambda node: node.position):
            if not _is_already_handled(node, graph):
                yield self._of_heavy_work(node, heavy[node], graph)
        for title, nodes in others.items():
            notable = max(_NOTABLE_SHARE * (forecast.nanoseconds or 0), _NOTABLE_NANOSECONDS)
            if forecast.cpu_time_of(nodes) >= notable:
                to_note = (n for n in nodes if n not in heavy and not _has_another_rule(n, graph))
                for node in to_note:
                    slowest = max(forecast.on_cpu(node), key=forecast.kernel_time)
                    reason, advice = _refusal_of(slowest, graph)
                    message = f"{title} runs on the CPU: {reason}"
                    yield self.match(node, message, variant=self.other, advice=advice, topic=title)

    def _of_heavy_work(self, node: Node, kernel: Node, graph: Context) -> Match:
        reason, advice = _refusal_of(kernel, graph)
        where = f" in {graph.program.name}" if graph.program.is_lowered else ""
        message = f"{node.operator.title} runs on the CPU{where}: {reason}"
        edits = None if graph.program.is_lowered else _delegating(node, graph)
        fix, topic = Fix.rounding(edits) if edits else None, f"{node.operator.name}{where}"
        match = self.match(node, message, fix, advice=advice, topic=topic)
        return match._replace(needs_lowering=graph.program.is_lowered and _is_storable(node, graph))

    def time_lost(self, match: Match, graph: Context) -> float:
        return graph.forecast.cpu_time_of(match.nodes)


def _is_already_handled(node: Node, graph: Context) -> bool:
    return node.removed or (graph.target.is_integer_only and graph.is_rewritten(node))


def _is_storable(node: Node, graph: Context) -> bool:
    """Whether the passes would store the weight that keeps a lowered float node on the CPU."""
    source, weight, _ = weights.operands_of(node)
    if weights.is_weight(weight) or source.dtype not in (FLOAT32, FLOAT16) or len(weight.shape) > 4:
        return False
    return weights.comes_from_weights(weight) and not _is_unpacked(weight)


def _delegating(node: Node, graph: Context) -> list[Edit] | None:
    if node.op not in HEAVY or not graph.has_own_forecast or node.output.must_stay:
        return None
    source, weight, bias = weights.operands_of(node)
    if source.dtype not in (FLOAT32, FLOAT16) or len(weight.shape) > 4:
        return None
    if edits := _as_linear(node, source, graph):
        return edits
    computed = [x for x in (weight, bias) if x and not weights.is_weight(x)]
    if not all(operand in graph.constants for operand in computed):
        fix = fix_for_speed(node, graph)
        return list(fix.edits) if fix else None
    is_storable = all(graph.can_store(x) and not _is_unpacked(x) for x in computed)
    return list(map(Precompute, computed)) if is_storable else None


def _as_linear(node: Node, source: Value, graph: Context) -> list[Edit] | None:
    """Rewrites `x @ table.t()` as `linear`, so that a tied head needs no second table."""
    found = None if graph.dialect is Dialect.EDGE else times_a_transpose.at(node, graph)
    table = found and found["table"]
    if not table or len(table.shape) != 2 or table not in graph.constants:
        return None
    is_contiguous = table.type.is_contiguous and node.output.type.is_contiguous
    if not (weights.is_stored(table) and is_contiguous):
        return None
    with graph.builder(like=node) as build:
        return build.replace(node, build.linear(source, table))
    return None


def _is_unpacked(weight: Value) -> bool:
    """Whether a weight is computed from a narrower form, which storing it would give up."""
    compressed = (x for x in ancestry(weight) if x.is_stored and is_compressed(x))
    return any(source.dtype.bits < weight.dtype.bits for source in compressed)


def _has_another_rule(node: Node, graph: Context) -> bool:
    if node.removed or node in graph.reported or node.output in graph.constants:
        return True
    return bool(fix_for_speed(node, graph))


def _could_be_notable(node: Node, kernel: Node) -> bool:
    is_portable = kernel.operator.is_kernel and not kernel.operator.is_llm_kernel
    is_work = is_portable and any(value.shape for value in kernel.inputs)
    return is_work and bool(node.outputs) and node.op not in _HAS_ITS_OWN_RULE


def _refusal_of(kernel: Node, graph: Context) -> Refusal:
    forecast, otherwise = graph.forecast, "lowering adds it after the partitioner has run"
    if forecast.is_lowered:
        otherwise = f"{forecast.target.name} would take it, so its partitioner was not asked to"
    return forecast.refusal_of(kernel) or Refusal(otherwise)
