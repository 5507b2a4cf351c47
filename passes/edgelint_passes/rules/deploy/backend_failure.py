from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir.op import Op
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.targets.outcomes import Cause


class BackendFailure(ForecastRule):
    """Something that the partitioner takes, and that the backend then crashes on or gets wrong.

    On XNNPACK these are a batch norm in a top-level `nn.Sequential`, a tensor of seven dimensions,
    a pad of infinity, and some of torchao's `quantize_` configurations. Where a later release of
    ExecuTorch has mended one, the finding says so and depends on the setting `executorch`.
    """

    name = "backend-failure"
    cause = Cause.BACKEND
    advice = "write it with other operators or other arguments"

    def is_anothers(self, problem: Problem, graph: Context) -> bool:
        node = problem.node
        return node.op is Op.MAX_POOL and graph.forecast.target.failure(node, graph) is not None
