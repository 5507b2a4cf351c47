"""The forecast of a program that has yet to be lowered."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.editing.edits import Edit
from edgelint_passes.editing.preview import changed_nodes
from edgelint_passes.forecast.arena import Arena
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.forecast.profile import Instruction
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering import cost_model
from edgelint_passes.lowering.edge import EdgeGraph
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.outcomes import Refusal
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.lowering.stages import Lowering
from edgelint_passes.targets.target import Target

_HEADER_BYTES, _BYTES_PER_NODE = 800, 160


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
        for edge_node in lowering.taken:
            self._taken.setdefault(edge_node.origin, []).append(edge_node)
        self._check_the_backends(None)

    def on_cpu(self, node: Node) -> Sequence[Node]:
        return self._on_cpu.get(node, ())

    def in_delegates(self, node: Node) -> Sequence[Node]:
        return self._taken.get(node, ())

    def refusal_of(self, kernel: Node) -> Refusal | None:
        return self._lowering.refusals.get(kernel)

    def _run_by(self, ran: Sequence[Instruction]) -> Iterator[tuple[Instruction, Sequence[Node]]]:
        """Real and predicted instructions are paired by the nodes that they come from."""
        origins = {node.name: node for node in self.source.program.nodes}
        calls = {call: {self.origin_of(n) for n in call.delegated or ()} for call in self.delegates}
        taken: set[Node] = set()
        for instruction in ran:
            own = [origins[name] for name in instruction.nodes if name in origins]
            kernels = [kernel for origin in own for kernel in self.on_cpu(origin)]
            alike = (n for n in kernels if n.operator.runtime_name == instruction.kernel)
            inside = [inner for origin in own for inner in self.in_delegates(origin)]
            if inside and "::" not in instruction.kernel and calls:
                call = max(calls, key=lambda n: len(calls[n] & {*own}) / len(calls[n] | {*own}))
                yield (
                    instruction,
                    list(call.delegated or ()) if calls.pop(call) & {*own} else inside,
                )
            elif kernel := next((n for n in alike if n not in taken), None):
                taken.add(kernel)
                yield instruction, [kernel]
            else:
                yield instruction, kernels or inside

    @property
    def unknown(self) -> str | None:
        return super().unknown or next(filter(None, (b.unknown for b in self.backends)), None)

    @cached_property
    def arena(self) -> Arena:
        called = {node.args["delegate"].backend for node in self.delegates}
        padding = max(b.arena_padding * (b.delegate in called) for b in self.backends)
        return Arena.planned_for(self.graph, self.runtime.recipe, padding)

    @property
    def file_bytes(self) -> int:
        """The .pte's size. A weight that a delegate packs and the CPU reads is stored twice."""
        taken = self._lowering.taken
        kernels = (node for node in self.nodes if node.op is not Op.DELEGATE and not node.subgraphs)
        on_cpu = {value for node in kernels for value in node.inputs if value.role}
        packed = {value for node in taken for value in node.inputs if value.role}
        stored = (value for value in (*on_cpu, *packed) if value.is_stored and not value.is_mutated)
        # An exported file has a byte for each 4-bit value, and a delegate packs two into one.
        dequantizes = (node for node in taken if node.op is Op.DEQUANTIZE)
        four_bit = {node.input for node in dequantizes if node.args.get("quant_max") == 7}
        saved = sum(value.type.nbytes // 2 for value in four_bit & packed)
        overhead = _HEADER_BYTES + _BYTES_PER_NODE * (len(self.nodes) + len(taken))
        return overhead + sum(value.type.nbytes for value in stored) - saved

    def gain_of(self, edits: Sequence[Edit]) -> float:
        """Where the new nodes join the delegate, the split around the old ones goes too."""
        gain, (added, removed), speeds = (
            super().gain_of(edits),
            changed_nodes(edits),
            self.target.speeds,
        )
        splitting = [node for node in removed if self.on_cpu(node) and self._is_between_calls(node)]
        working = [node for node in added if node.inputs and not self._only_restores_strides(node)]
        if speeds and splitting and working and not any(map(self.would_stay_on_cpu, working)):
            gain += cost_model.of_a_split(splitting[0].inputs[0], speeds)
        return gain

    def _only_restores_strides(self, node: Node) -> bool:
        """Whether it is a fix's copy of its own new tensor, which lowering makes contiguous."""
        before = node.input.producer if node.op is Op.CLONE and not node.name else None
        return bool(before and not before.name and node.output.type.is_contiguous)

    def _is_between_calls(self, node: Node) -> bool:
        before = node.inputs[0].producer if node.inputs else None
        after = (user for value in node.outputs for user in value.users)
        return bool(before and self.is_delegated(before)) and any(map(self.is_delegated, after))

    def would_stay_on_cpu(self, node: Node) -> bool:
        return not all(map(self._takes, EdgeGraph.nodes_for(node, self._lowering.templates)))

    def would_fail(self, node: Node) -> bool:
        edge_nodes = EdgeGraph.nodes_for(node, self._lowering.templates)
        return any(self._lowering.fails_alone(edge, self._takes(edge)) for edge in edge_nodes)

    def _takes(self, node: EdgeNode) -> bool:
        backend = self.backends[-1]
        is_float = node.op is not Op.DEQUANTIZE and any(out.dtype.is_float for out in node.outputs)
        if not backend.delegate or (self.target.is_integer_only and is_float):
            return False
        return not backend.refusal(node, node.like)

    def _estimate(self, node: Node) -> float:
        """The time of the node on its own, so that new and old nodes are measured alike."""
        if self._only_restores_strides(node):
            return 0
        total, is_inside = 0.0, self.is_delegated(node) and not self.on_cpu(node)
        for edge_node in EdgeGraph.nodes_for(node, self._lowering.templates):
            is_taken = self._takes(edge_node) or (is_inside and edge_node.op not in HEAVY)
            if not node.name and self._lowering.fails_alone(edge_node, is_taken):
                return math.inf
            total += self._time(edge_node, is_taken)
        return total
