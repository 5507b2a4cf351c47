from edgelint_passes.analysis import pools
from edgelint_passes.editing.edits import set_arguments
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering.outcomes import Cause, Outcome
from edgelint_passes.rules.failures import with_release
from edgelint_passes.rules.rewrite_fixes import fix_for_a_failure
from edgelint_passes.rules.rule import Context, Fix, Match, Rule, Variant
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import Pattern, error


class UnsupportedMaxpool(Rule):
    """A max-pool that the target's partitioner refuses, or crashes on.

    XNNPACK leaves a pool on the CPU if its stride exceeds its kernel, its indices are read, or it
    is not two-dimensional. It crashes on one with no batch dimension, and before ExecuTorch 1.5 on
    one whose stride is left out:

        y = F.max_pool2d(x, 2)  # F.max_pool2d(x, 2, 2)

    That last has a safe fix. Ethos-U leaves a pool on the CPU if its indices are read.
    """

    name = "unsupported-maxpool"
    usual = Variant(Pattern.REFUSED_MAXPOOL, "Refused", only_where_stated=True)
    crash = Variant(error("lowering crashes"), "Crashed on", outcome=Outcome.FAILS_TO_LOWER)
    roots = (Op.MAX_POOL,)
    advice = "pool a batch of images, with a stride no larger than the kernel and without indices"

    def check(self, node: Node, graph: Context) -> Match | None:
        if not graph.has_own_forecast or graph.target is GENERIC:
            return None
        forecast, windows = graph.forecast, pools.windows(node)
        problem = forecast.problem_at(node)
        if not (problem and windows and problem.failure.cause is Cause.BACKEND):
            kernels = (kernel for kernel in forecast.on_cpu(node) if kernel.op is Op.MAX_POOL)
            refusal = next(filter(None, map(forecast.refusal_of, kernels)), None)
            if refusal and forecast.target.delegate:
                return self.match(node, refusal.reason)
            return None
        crash = problem.failure
        message = with_release(crash, forecast.runtime.release)
        if pools.has_explicit_window(node):
            return self.match(node, message, fix_for_a_failure(problem, graph), variant=self.crash)
        kernel, dilation = [w.kernel for w in windows], [w.dilation for w in windows]
        explicit = {"kernel_size": kernel, "dilation": dilation}
        fix = Fix.safe(set_arguments(node, explicit | pools.geometry_arguments(windows)))
        return self.match(node, message, fix, variant=self.crash, advice=crash.advice)
