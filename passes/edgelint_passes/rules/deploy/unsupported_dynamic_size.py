from collections.abc import Iterator

from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rule import Context, Match, Variant
from edgelint_passes.targets.costs import warning


class UnsupportedDynamicSize(ForecastRule):
    """A dynamic size that lowering fixes at the sample's, or computes in a way the runtime lacks.

        left, right = x.split(4, dim=1)  # with a dynamic batch: x[:, :4], x[:, 4:]
        y = x * x.shape[0] ** 2          # x * (x.shape[0] * x.shape[0])

    The first of these runs at the sample's size, so a test on the sample does not show it. Both
    have a safe fix, and so has `-n % 8`, which is negative on the device.

    A recurrent layer's length is fixed too. On XNNPACK, a convolution's batch is cut to 15, unless
    the sample's is larger.
    """

    name = "unsupported-dynamic-size"
    cause = Cause.DYNAMIC_SIZE
    advice = "leave that size out of dynamic_shapes"
    narrowed = Variant(
        warning("the method fails when it is called with a larger batch"),
        "The sample's size and some larger ones still work",
    )

    def check_graph(self, graph: Context) -> Iterator[Match]:
        yield from super().check_graph(graph)
        if graph.program.is_lowered or all(value.type.is_static for value in graph.ir.inputs):
            return
        forecast = graph.forecast
        for node in (node for node in graph if node.op in HEAVY and not forecast.problem_at(node)):
            limits = map(forecast.backends[-1].limit_on_a_size, forecast.in_delegates(node))
            if limit := next(filter(None, limits), None):
                yield self.match(node, limit.reason, variant=self.narrowed, advice=limit.advice)
