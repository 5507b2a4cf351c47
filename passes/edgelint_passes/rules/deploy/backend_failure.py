from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir.op import Op
from edgelint_passes.lowering.outcomes import Cause, Outcome
from edgelint_passes.rewrite.attention import row_softmax
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.match import Fix
from edgelint_passes.targets.costs import Pattern


class BackendFailure(ForecastRule):
    """Something that the partitioner takes, and that the backend then crashes on or gets wrong.

    On XNNPACK these are a batch norm in a top-level `nn.Sequential`, a tensor of seven dimensions,
    a pad of infinity, a 1-D or a quantized convolution that is called twice, and some of
    torchao's `quantize_` configurations. Where a later release of ExecuTorch has mended one, the
    finding says so and depends on the setting `executorch`.

    XNNPACK also gets a softmax along the last of four dimensions wrong, after a convolution or a
    pool. The rounding fix takes that softmax along the rows of a matrix.

        conv(x).permute(0, 2, 3, 1).softmax(-1)
    """

    name = "backend-failure"
    cause = Cause.BACKEND
    advice = "write it with other operators or other arguments"

    def is_anothers(self, problem: Problem, graph: Context) -> bool:
        has_its_rule = Pattern.REFUSED_MAXPOOL in graph.target.costs
        return problem.node.op is Op.MAX_POOL and has_its_rule

    def fix_for(self, problem: Problem, graph: Context) -> Fix | None:
        node = problem.node
        if node.op is not Op.SOFTMAX or problem.failure.outcome is not Outcome.WRONG_RESULTS:
            return None
        result = node.output
        if node.removed or result.pinned or result.dtype is not node.input.dtype:
            return None
        with graph.builder(like=node) as build:
            found = build.laid_out_as(row_softmax(build, node.input), result.type)
            return Fix.rounding(build.replace(node, found))
        return None
