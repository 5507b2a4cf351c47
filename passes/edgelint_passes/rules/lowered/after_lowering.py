"""What the kernels of a .pte would cost once it is fixed and lowered again. Not itself a rule."""

from edgelint_passes.analysis import pools, weights
from edgelint_passes.analysis.delegates import work_on_weights
from edgelint_passes.analysis.grouped_heads import copies_of_heads
from edgelint_passes.ir import CONVERSIONS, FLOAT16, FLOAT32, RESHAPES, Node, Op
from edgelint_passes.lowering import cost_model
from edgelint_passes.lowering.work.units import Chosen
from edgelint_passes.lowering.work.xnnpack import FUSED_INTO_A_LAYER
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.rewrite_fixes import faster_forms
from edgelint_passes.targets.target import Target


class AfterLowering:
    def __init__(self, graph: Context, target: Target, chosen: Chosen = None) -> None:
        assert target.speeds
        self._graph, self._speeds, self._chosen = graph, target.speeds, chosen
        self._backend = target.backends(graph.options.runtime)[-1]

    def total(self, removed: set[Node]) -> float:
        """The nanoseconds of a call, without the nodes that fixes remove."""
        forecast, speeds = self._graph.forecast, self._speeds
        inner = [node for call in forecast.delegates for node in call.delegated or ()]
        removed = removed | {
            step for node in (*inner, *forecast.nodes) for step in copies_of_heads(node)
        }
        removed.update(work_on_weights(self._graph.ir))
        total = sum(self._delegated(node) for node in inner if node not in removed) + speeds.call
        for node in forecast.nodes:
            if node.operator.is_kernel and node not in removed:
                total += min(self.as_it_is(node), self.rewritten(node))
        return total

    def as_it_is(self, node: Node) -> float:
        if not node.outputs or node.output in self._graph.constants:
            return 0
        if not self._is_taken(node):
            return cost_model.on_the_cpu(node, self._chosen)
        return 0 if self._is_fused(node) else self._delegated(node)

    def rewritten(self, node: Node) -> float:
        """Its time in the fastest other form, or infinity if there is none."""
        forms = () if self._is_taken(node) else faster_forms(node, self._graph)
        return min((sum(map(self._of_a_new_node, form)) for form in forms), default=float("inf"))

    def _of_a_new_node(self, node: Node) -> float:
        if node.op in RESHAPES or not node.inputs or not node.operator.is_kernel:
            return 0
        is_taken = self._is_taken(node)
        return self._delegated(node) if is_taken else cost_model.on_the_cpu(node, self._chosen)

    def _delegated(self, node: Node) -> float:
        return cost_model.in_a_delegate(node, self._speeds, self._chosen)

    def _is_taken(self, node: Node) -> bool:
        if not self._backend.delegate:
            return False
        is_float = node.output.dtype in (FLOAT32, FLOAT16)
        if node.op in weights.HEAVY and is_float:  # a fix stores a weight, or uses bmm
            weight = weights.operands_of(node)[1]
            is_flat = node.op is Op.CONVOLUTION and len(weight.shape) < 5
            return node.op in weights.PRODUCTS or (is_flat and weights.comes_from_weights(weight))
        if node.op is Op.MAX_POOL and is_float:  # it is taken before it is decomposed
            return not pools.reads_indices(node)
        return self._backend.refusal(node) is None

    def _is_fused(self, node: Node) -> bool:
        follows_a_layer = any(
            x.producer and x.producer.op in weights.HEAVY for x in node.inputs[:1]
        )
        is_fusable = node.op in FUSED_INTO_A_LAYER
        return node.op in CONVERSIONS or (is_fusable and follows_a_layer)
