from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir import Op
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rule import Context, Fix
from edgelint_passes.rules.speed.softmax_guard import as_products
from edgelint_passes.targets.costs import Pattern
from edgelint_passes.targets.xnnpack.faults import scales_that_were_never_set


class BackendFailure(ForecastRule):
    """Something that the partitioner takes, and that the backend then crashes on or gets wrong.

    On XNNPACK these are a batch norm in a top-level `nn.Sequential`, a tensor of seven dimensions,
    a pad of infinity, a 1-D or a quantized convolution that is called twice, and some of
    torchao's `quantize_` configurations. Where a later release of ExecuTorch has fixed one, the
    finding says so and depends on the setting `executorch`.

    XNNPACK also gets a softmax along the last of four dimensions wrong, after a convolution or a
    pool. The rounding fix takes that softmax along the rows of a matrix. Most of the others have
    a fix too, at the grade that it deserves.

        conv(x).permute(0, 2, 3, 1).softmax(-1)
    """

    name = "backend-failure"
    cause = Cause.BACKEND
    advice = "lower without this backend, or have its partitioner skip this operator"

    def has_its_own_rule(self, problem: Problem, graph: Context) -> bool:
        has_its_rule = Pattern.REFUSED_MAXPOOL in graph.target.costs
        is_uncalibrated = problem.failure.condition is scales_that_were_never_set
        return is_uncalibrated or (problem.node.op is Op.MAX_POOL and has_its_rule)

    def fix_for(self, problem: Problem, graph: Context) -> Fix | None:
        if problem.node.op is not Op.SCALED_DOT_PRODUCT_ATTENTION:
            return super().fix_for(problem, graph)
        from edgelint_passes.targets.vulkan.backend import infinity  # few checks need Vulkan

        edits = problem.failure.condition is infinity and as_products(problem.node, graph)
        return Fix.rounding(edits) if edits else None
