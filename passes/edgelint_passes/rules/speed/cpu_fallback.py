from collections.abc import Iterator

from edgelint_passes.analysis import weights
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.analysis.foldable import is_compressed
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.forecast.plans import Plan
from edgelint_passes.ir.dtypes import FLOAT16, FLOAT32
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.rewrite.edits import Edit, Precompute
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.rules.speed.spellings import RESPELLED, respelled
from edgelint_passes.targets.catalogue import forecaster_for
from edgelint_passes.targets.costs import note, warning
from edgelint_passes.targets.target import Refusal, Target

# For all the nodes of one operator.
_NOTABLE_SHARE, _NOTABLE_NANOSECONDS = 0.05, 2e5
_HAS_ITS_OWN_RULE = (Op.SCALED_DOT_PRODUCT_ATTENTION, Op.MAX_POOL)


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
    stays_a_warning = True
    advice = "write it with operators that the backend takes"

    def runs_on(self, target: Target) -> bool:
        return forecaster_for(target).delegate is not None

    def check_program(self, graph: Context) -> Iterator[Match]:
        if graph.target.is_integer_only and not (graph.is_quantized or graph.program.is_lowered):
            return  # quantizer-mismatch says that once
        forecast = graph.forecast
        others: dict[str, list[Node]] = {}
        for node, plan in reversed(forecast.plans.items()) if forecast.target.delegate else ():
            if node.removed:
                continue
            if heavy := next((each for each in plan.on_cpu if each.operator.op in HEAVY), None):
                yield self._of_heavy_work(node, heavy.operator.title, graph)
            elif _could_be_notable(node, plan) and not forecast.is_lowered:
                others.setdefault(node.operator.title, []).append(node)
        for title, nodes in others.items():
            notable = max(_NOTABLE_SHARE * (forecast.nanoseconds or 0), _NOTABLE_NANOSECONDS)
            if forecast.cpu_time_of(nodes) >= notable:
                for node in filter(lambda each: not _has_another_rule(each, graph), nodes):
                    reason, advice = forecast.refusals.get(node) or _lacks(node, graph)
                    message = f"{title} runs on the CPU: {reason}"
                    yield self.match(node, message, variant=self.other, advice=advice, topic=title)

    def _of_heavy_work(self, node: Node, title: str, graph: Context) -> Match:
        backend = graph.forecast.target.name
        unexplained = f"{backend} would take it, so its partitioner was not asked to"
        if not graph.program.is_lowered:
            whole = node.operator.title
            part = "it with these arguments" if title == whole else f"the {title} inside {whole}"
            unexplained = f"{backend} does not take {part}"
        reason, advice = graph.forecast.refusals.get(node) or Refusal(unexplained)
        where = f" in {graph.program.name}" if graph.program.is_lowered else ""
        message = f"{node.operator.title} runs on the CPU{where}: {reason}"
        edits = None if graph.program.is_lowered else _delegating(node, graph)
        fix, topic = Fix.rounding(edits) if edits else None, f"{node.operator.name}{where}"
        match = self.match(node, message, fix, advice=advice, topic=topic)
        return match._replace(needs_lowering=graph.program.is_lowered and _is_storable(node, graph))

    def time_lost(self, match: Match, graph: Context) -> float:
        return graph.forecast.cpu_time_of(match.nodes)


def _is_storable(node: Node, graph: Context) -> bool:
    """Whether the passes would store the weight that keeps a lowered float node on the CPU."""
    source, weight, _ = weights.operands_of(node)
    if weights.is_weight(weight) or source.dtype not in (FLOAT32, FLOAT16) or len(weight.shape) > 4:
        return False
    return weights.comes_from_weights(weight) and not _is_unpacked(weight)


def _delegating(node: Node, graph: Context) -> list[Edit] | None:
    if node.op not in HEAVY or not graph.is_forecast_sure or node.output.pinned:
        return None
    source, weight, bias = weights.operands_of(node)
    if source.dtype not in (FLOAT32, FLOAT16) or len(weight.shape) > 4:
        return None
    if edits := _as_linear(node, source, weight, graph):
        return edits
    computed = [each for each in (weight, bias) if each and not weights.is_weight(each)]
    if not all(each in graph.constants for each in computed):
        return respelled(node, graph)
    is_storable = all(graph.can_store(each) and not _is_unpacked(each) for each in computed)
    return list(map(Precompute, computed)) if is_storable else None


def _as_linear(node: Node, source: Value, weight: Value, graph: Context) -> list[Edit] | None:
    """A head that is tied to an embedding then needs no second table in the file."""
    turn = weight.producer
    if node.op not in (Op.MATMUL, Op.MM) or graph.dialect is Dialect.EDGE or turn is None:
        return None
    is_turned = turn.operator.name in ("numpy_T", "mT") or (
        turn.op is Op.PERMUTE and order_of(turn) == [1, 0]
    )
    if not is_turned or len(weight.shape) != 2 or turn.input not in graph.constants:
        return None
    if not (
        weights.is_stored(turn.input)
        and turn.input.type.is_contiguous
        and node.output.type.is_contiguous
    ):
        return None
    with graph.builder(like=node) as build:
        return build.replace(node, build.linear(source, turn.input))
    return None


def _is_unpacked(weight: Value) -> bool:
    """From a narrower form, which storing the weight would give up."""
    return any(
        each.is_stored and is_compressed(each) and each.dtype.bits < weight.dtype.bits
        for each in ancestry(weight)
    )


def _has_another_rule(node: Node, graph: Context) -> bool:
    is_covered = node.removed or (RESPELLED, node) in graph.seen
    return is_covered or node.output in graph.constants or bool(respelled(node, graph))


def _could_be_notable(node: Node, plan: Plan) -> bool:
    return (
        bool(plan.on_cpu and node.outputs)
        and node.op not in _HAS_ITS_OWN_RULE
        and node.op not in MOVES
    )


def _lacks(node: Node, graph: Context) -> Refusal:
    slowest = max(graph.forecast.plans[node].on_cpu, key=lambda part: part.nanoseconds)
    return Refusal(
        f"{graph.forecast.target.name} has no {slowest.operator.title} of {node.output.dtype}"
    )
