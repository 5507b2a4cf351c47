"""The forecast of a program that is lowered already."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.forecast.arena import Arena
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.forecast.profile import Instruction
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering import linking
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.conditions import ConditionCache
from edgelint_passes.lowering.kernel_faults import FAULTS
from edgelint_passes.lowering.outcomes import Cause, Refusal
from edgelint_passes.lowering.runtime import Recipe, Runtime
from edgelint_passes.lowering.stages import Lowering
from edgelint_passes.memory.planner import as_planned
from edgelint_passes.targets.target import Target


class Lowered(Forecast):
    is_lowered = True

    def __init__(
        self, source: AnalysedGraph, target: Target, runtime: Runtime, is_named: bool
    ) -> None:
        """`is_named` says that the user has named the target."""
        super().__init__(source, target, runtime)
        self.graph, fault = source.ir, ConditionCache(FAULTS, runtime.release)
        self._running = dict.fromkeys(node for node in self.nodes if node.op is not Op.DELEGATE)
        lacking = {
            operator: linking.missing_kernel(operator, runtime, is_lowered=True)
            for operator in {node.operator for node in self.all_nodes}
        }
        for node in self.all_nodes:
            self._add(node, lacking[node.operator])
        self._check_the_backends(target.name if is_named and not target.delegates else None)
        if newest := max(self.format_parts, key=linking.first_release_with, default=None):
            words, call = self.format_parts[newest]
            self._add(call or self.graph.output, linking.unreadable_part(newest, words, runtime))
        for node in self._running:
            self._add(node, linking.missing_dtype(node, runtime))
            # Only arguments can be judged: the file's dim orders and bounds are lowering's choice.
            failure = fault(node)
            if failure and (failure.cause is Cause.ARGUMENTS or "scalar" in node.operator.flags):
                self._add(node, failure)

    @cached_property
    def format_parts(self) -> dict[str, tuple[str, Node | None]]:
        pte = self.source.program.pte
        parts: dict[str, tuple[str, Node | None]] = {}
        for call in reversed(self.delegates):
            parts |= {key: (text, call) for key, text in call.args["delegate"].format_parts}
        return parts | {key: (text, None) for key, text in (pte.format_parts if pte else ())}

    def on_cpu(self, node: Node) -> Sequence[Node]:
        return [node] if node in self._running and node.operator.is_kernel else []

    def in_delegates(self, node: Node) -> Sequence[Node]:
        return [node] if node.delegate_call else []

    def refusal_of(self, kernel: Node) -> Refusal | None:
        return self.backends[-1].refusal(kernel)

    def _run_by(self, ran: Sequence[Instruction]) -> Iterator[tuple[Instruction, Sequence[Node]]]:
        nodes = {node.name: node for node in self.all_nodes}
        for instruction in ran:
            node = nodes[instruction.nodes[0]]
            yield instruction, list(node.delegated or ()) or [node]

    @cached_property
    def arena(self) -> Arena:
        program = self.source.program
        if program.pte:
            return Arena(as_planned(self.graph, program.pte))
        emitted = Lowering(program, [Backend(self.runtime._replace(recipe=Recipe.DEFAULT))]).graph
        return Arena.planned_for(emitted, Recipe.DEFAULT)

    @property
    def arena_bytes(self) -> int:
        stated = self.source.program.arena_bytes
        return self.arena.nbytes if stated is None else stated
