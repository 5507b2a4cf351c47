from edgelint_passes.analysis import pooling
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import set_arguments
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class UnsupportedMaxpool(Rule):
    """A max-pool that the target's partitioner refuses, or crashes on.

    XNNPACK leaves a pool on the CPU if its stride exceeds its kernel, its indices are read, or it
    is not two-dimensional. It crashes on one with no batch dimension, and on one whose stride is
    left out:

        y = F.max_pool2d(x, 2)  # F.max_pool2d(x, 2, 2)

    That last has a safe fix. Ethos-U leaves a pool on the CPU if its indices are read.
    """

    name = "unsupported-maxpool"
    roots = ("max_pool",)
    advice = "pool a batch of images, with a stride no larger than the kernel and without indices"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        windows = pooling.windows(node)
        if pooling.reads_indices(node):
            return self.finding(node, "max-pool's indices are read")
        if graph.target != "xnnpack" or not windows:
            return None
        is_offered = node.operator.title == "max_pool2d"  # its decomposition is never delegated
        if is_offered and any(len(node.args[name]) != 2 for name in ("kernel_size", "stride")):
            spelled = {
                "kernel_size": [w.kernel for w in windows],
                "dilation": [w.dilation for w in windows],
            }
            fix = Fix.safe(set_arguments(node, spelled | pooling.geometry_arguments(windows)))
            message = "max-pool does not spell out its kernel and stride for both dimensions"
            return self.finding(node, message, fix, variant="crash", advice="pass the stride")
        if len(windows) != 2:
            return self.finding(node, f"max-pool is {len(windows)}-dimensional")
        if any(window.stride > window.kernel for window in windows):
            return self.finding(node, "max-pool's stride is larger than its kernel")
        if len(node.input.shape) != 4:
            return self.finding(
                node, "max-pool's input has no batch dimension", variant="crash" * is_offered
            )
        return None
