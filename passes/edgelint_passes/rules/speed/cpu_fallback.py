from collections.abc import Iterator

from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.forecast.plans import Plan
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import Rule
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
        forecast = graph.forecast
        others: dict[str, list[Node]] = {}
        for node, plan in reversed(forecast.plans.items()) if forecast.target.delegate else ():
            if heavy := next((each for each in plan.on_cpu if each.operator.op in HEAVY), None):
                yield self._of_heavy_work(node, heavy.operator.title, graph)
            elif _could_be_notable(node, plan) and not forecast.is_lowered:
                others.setdefault(node.operator.title, []).append(node)
        for title, nodes in others.items():
            notable = max(_NOTABLE_SHARE * (forecast.nanoseconds or 0), _NOTABLE_NANOSECONDS)
            if forecast.cpu_time_of(nodes) >= notable:
                for node in (each for each in nodes if each.output not in graph.constants):
                    reason, advice = forecast.refusals.get(node) or _lacks(node, graph)
                    message = f"{title} runs on the CPU: {reason}"
                    yield self.match(node, message, variant=self.other, advice=advice, topic=title)

    def _of_heavy_work(self, node: Node, title: str, graph: Context) -> Match:
        backend = graph.forecast.target.name
        unexplained = f"{backend} would take it, so its partitioner was not asked to"
        if not graph.program.is_lowered:
            unexplained = f"{backend} does not take the {title} inside {node.operator.title}"
        reason, advice = graph.forecast.refusals.get(node) or Refusal(unexplained)
        where = f" in {graph.program.name}" if graph.program.is_lowered else ""
        message = f"{node.operator.title} runs on the CPU{where}: {reason}"
        return self.match(node, message, advice=advice, topic=f"{node.operator.name}{where}")

    def time_lost(self, match: Match, graph: Context) -> float:
        return graph.forecast.cpu_time_of(match.nodes)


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
