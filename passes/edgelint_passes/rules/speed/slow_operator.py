import math

from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import Node
from edgelint_passes.rules.rewrite_fixes import (
    FASTER_REWRITE_OPS,
    fix_for_speed,
    is_a_norm_of_weights,
)
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note
from edgelint_passes.targets.target import Target

_NOTABLE_SHARE = 0.005  # of a .pte's time, for one kernel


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
        return self.match(node, message, fix) if fix else None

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
        return self.match(node, message)._replace(needs_lowering=True)

    def time_lost(self, match: Match, graph: Context) -> float:
        return graph.forecast.cpu_time_of(match.nodes)
