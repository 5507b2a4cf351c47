"""The forecast of a program that is lowered already."""

from collections.abc import Sequence
from functools import cached_property

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.forecast.arena import Arena
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering import kernels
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

    def __init__(self, source: AnalysedGraph, target: Target, runtime: Runtime) -> None:
        super().__init__(source, target, runtime)
        self.graph, fault = source.ir, ConditionCache(FAULTS, runtime.release)
        self._running = dict.fromkeys(node for node in self.nodes if node.op is not Op.DELEGATE)
        for node in self._running:
            self._add(node, kernels.missing_kernel(node.operator, runtime, is_lowered=True))
            # Only arguments can be judged: the file's dim orders and bounds are lowering's choice.
            if (failure := fault(node)) and failure.cause is Cause.ARGUMENTS:
                self._add(node, failure)

    def on_cpu(self, node: Node) -> Sequence[Node]:
        return [node] if node in self._running and node.operator.is_kernel else []

    def in_delegates(self, node: Node) -> Sequence[Node]:
        return [node] if node.delegate_call else []

    def refusal_of(self, kernel: Node) -> Refusal | None:
        return self.backends[-1].refusal(kernel)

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
