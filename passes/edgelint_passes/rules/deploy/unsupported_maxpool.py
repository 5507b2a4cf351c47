from edgelint_passes.analysis import pooling
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.edits import set_arguments
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.failures import with_release
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import Pattern, error
from edgelint_passes.targets.outcomes import Outcome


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
        release, windows = graph.options.runtime.release, pooling.windows(node)
        refusal, crash = (
            graph.target.refusal(node, graph, release),
            graph.target.failure(node, graph),
        )
        if not (crash and windows and crash.holds_in(release)) or pooling.reads_indices(node):
            return self.match(node, refusal.reason) if refusal else None
        message = with_release(crash, release)
        if pooling.is_spelled_out(node):
            return (
                self.match(node, refusal.reason)
                if refusal
                else self.match(node, message, variant=self.crash)
            )
        spelled = {
            "kernel_size": [w.kernel for w in windows],
            "dilation": [w.dilation for w in windows],
        }
        fix = Fix.safe(set_arguments(node, spelled | pooling.geometry_arguments(windows)))
        return self.match(node, message, fix, variant=self.crash, advice=crash.advice)
