"""The forecast of a program that has yet to be lowered."""

import math
from collections.abc import Sequence
from functools import cached_property

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.forecast.arena import Arena
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering.edge import EdgeGraph
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.outcomes import Refusal
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.lowering.stages import Lowering
from edgelint_passes.targets.target import Target

_HEADER_BYTES, _BYTES_A_NODE = 800, 160


class Predicted(Forecast):
    is_lowered = False

    def __init__(self, source: AnalysedGraph, target: Target, runtime: Runtime) -> None:
        super().__init__(source, target, runtime)
        self._lowering = lowering = Lowering(source.program, self.backends)
        self.graph, self.may_be_wrong_earlier = lowering.graph, lowering.may_be_wrong_earlier
        self._on_cpu: dict[Node, list[Node]] = {}
        self._taken: dict[Node, list[EdgeNode]] = {}
        for node, failure in lowering.failures:
            self._add(node, failure, lowering.samples.get(node))
        for kernel in self.nodes:
            if kernel.operator.is_kernel:
                self._on_cpu.setdefault(self.origin_of(kernel), []).append(kernel)
        for part in lowering.taken:
            self._taken.setdefault(part.origin, []).append(part)

    def on_cpu(self, node: Node) -> Sequence[Node]:
        return self._on_cpu.get(node, ())

    def in_delegates(self, node: Node) -> Sequence[Node]:
        return self._taken.get(node, ())

    def refusal_of(self, kernel: Node) -> Refusal | None:
        return self._lowering.refusals.get(kernel)

    @property
    def unknown(self) -> str | None:
        return super().unknown or next(filter(None, (b.unknown for b in self.backends)), None)

    @cached_property
    def arena(self) -> Arena:
        called = {node.args["delegate"].backend for node in self.delegates}
        padding = max(each.arena_padding * (each.delegate in called) for each in self.backends)
        return Arena.planned_for(self.graph, self.runtime.recipe, padding)

    @property
    def file_bytes(self) -> int:
        """A weight that a delegate packs and the CPU reads too is stored for each."""
        kernels = (node for node in self.nodes if node.op is not Op.DELEGATE and not node.subgraphs)
        on_cpu = {each for node in kernels for each in node.inputs if each.role}
        packed = {each for part in self._lowering.taken for each in part.inputs if each.role}
        stored = (v for each in (on_cpu, packed) for v in each if v.is_stored and not v.is_mutated)
        count = len(self.nodes) + len(self._lowering.taken)
        # An exported file has a byte for each 4-bit code, and a delegate packs two into one.
        narrow = (
            n
            for n in self._lowering.taken
            if n.op is Op.DEQUANTIZE and n.args.get("quant_max") == 7
        )
        halved = sum(each.type.nbytes // 2 for each in {n.input for n in narrow} & packed)
        return _HEADER_BYTES + _BYTES_A_NODE * count + sum(v.type.nbytes for v in stored) - halved

    def would_stay_on_cpu(self, node: Node) -> bool:
        return not all(map(self._takes, EdgeGraph.nodes_for(node, self._lowering.templates)))

    def would_fail(self, node: Node) -> bool:
        parts = EdgeGraph.nodes_for(node, self._lowering.templates)
        return any(self._lowering.fails_alone(each, self._takes(each)) for each in parts)

    def _takes(self, part: EdgeNode) -> bool:
        backend = self.backends[-1]
        is_a_float = (
            any(each.dtype.is_float for each in part.outputs) and part.op is not Op.DEQUANTIZE
        )
        if not backend.delegate or (self.target.is_integer_only and is_a_float):
            return False
        return not backend.refusal(part, part.like)

    def _estimate(self, node: Node) -> float:
        """Of the node alone, so that a new one and an old one are measured alike."""
        total, is_inside = 0.0, self.is_delegated(node) and not self.on_cpu(node)
        for part in EdgeGraph.nodes_for(node, self._lowering.templates):
            is_taken = self._takes(part) or (is_inside and part.op not in HEAVY)
            if not node.name and self._lowering.fails_alone(part, is_taken):
                return math.inf
            total += self._time(part, is_taken)
        return total
