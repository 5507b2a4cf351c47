import math

from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rewrite_fixes import (
    FASTER_REWRITE_OPS,
    fix_for_speed,
    is_a_norm_of_weights,
)
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note
from edgelint_passes.targets.target import Target

_NOTABLE_SHARE = 0.005  # of a .pte's time, for one kernel
_BY_REPEATS = (
    "for a factor of 2, view it as [-1, 1, W, 1], multiply by ones of [2, 1, 2], and reshape"
)
_BY_MEANS = "write it with x.mean((2, 3), keepdim=True), arithmetic and rsqrt"
_BY_BMM = "reshape the operands to three dimensions, and call torch.bmm"
_WAYS = {
    Op.POW: "write it with x * x and divisions",
    Op.RECIPROCAL: "divide a tensor of ones by it",
    Op.SOFTPLUS: "write it with exp, log and clamp",
    Op.MISH: "write it with exp and arithmetic",
    Op.SOFTMAX: "move that dimension to the end first",
    Op.WHERE: "mask with torch.minimum and torch.maximum",
    Op.AVG_POOL2D: "pad with F.pad first, and pool with count_include_pad=False",
    Op.ADAPTIVE_AVG_POOL2D: "use F.avg_pool2d with the window that the sizes give",
    Op.PAD: "join slices of the edges with torch.cat",
}
_WAYS |= dict.fromkeys((Op.UPSAMPLE_NEAREST2D, Op.INDEX), _BY_REPEATS)
_WAYS |= dict.fromkeys((Op.INSTANCE_NORM, Op.BATCH_NORM), _BY_MEANS)
_WAYS |= dict.fromkeys((Op.MATMUL, Op.MM, Op.ADDMM, Op.LINEAR), _BY_BMM)


class SlowOperator(Rule):
    """An operator that stays on the CPU, and has a faster form.

    The rounding fix knows these, and makes one only where the cost model expects a gain:

    - small whole powers, `reciprocal`, `softplus` and `mish`, as arithmetic;
    - a softmax along an inner dimension, as one along the rows of a matrix;
    - a mask over what is looked up in a parameter, as a minimum and a maximum;
    - an average pool that counts its padding, or that is adaptive;
    - a batched `matmul`, as `bmm` without the copies that lowering puts before it;
    - nearest upsampling by a whole factor, also as the `index` that older releases made of it;
    - a pad that reflects or replicates, as slices and a `cat`;
    - an instance norm, or a standardized weight, as means and arithmetic.

    In a .pte, the fix takes a new lowering.
    """

    name = "slow-operator"
    usual = Variant(note("it runs as a portable kernel"))
    roots = FASTER_REWRITE_OPS
    impact = Impact.BOTTLENECK
    advice = "write it with operators that the backend takes"

    def runs_on(self, target: Target) -> bool:
        return target.takes_rewrites

    def check(self, node: Node, graph: Context) -> Match | None:
        if graph.program.is_lowered:
            return self._in_a_pte(node, graph) if graph.program.pte else None
        kernels = graph.forecast.on_cpu(node)
        is_folded = node.output in graph.constants and not is_a_norm_of_weights(node, graph)
        if not kernels or is_folded or graph.is_rewritten(node):
            return None
        if graph.target.delegate and any(kernel.op in HEAVY for kernel in kernels):
            return None  # that is for cpu-fallback
        fix = fix_for_speed(node, graph)
        slowest = max(kernels, key=graph.forecast.kernel_time).operator.title
        message = f"{node.operator.title} of {node.output.type} runs {slowest} on the CPU"
        return self.match(node, message, fix, advice=_WAYS[node.op]) if fix else None

    def _in_a_pte(self, node: Node, graph: Context) -> Match | None:
        from edgelint_passes.rules.lowered.after_lowering import AfterLowering

        before, target = graph.forecast.cpu_time_of([node]), graph.forecast.target
        if node.op in HEAVY or not target.speeds or node.output in graph.constants:
            return None
        if before < _NOTABLE_SHARE * (graph.forecast.nanoseconds or math.inf):
            return None
        if AfterLowering(graph, target).rewritten(node) >= before:
            return None
        message = f"{node.operator.title} of {node.output.type} runs on the CPU"
        return self.match(node, message, advice=_WAYS[node.op])._replace(needs_lowering=True)

    def time_lost(self, match: Match, graph: Context) -> float:
        return graph.forecast.cpu_time_of(match.nodes)
