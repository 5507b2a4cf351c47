"""The forecast of a program that is lowered already."""

from collections.abc import Sequence
from functools import cached_property

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.forecast.arena import Arena
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.lowering import cost_model, kernels
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.conditions import Answers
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
        self.graph, fault = source.ir, Answers(FAULTS, runtime.release)
        self._running = dict.fromkeys(n for n in self.nodes if n.op is not Op.DELEGATE)
        for node in self._running:
            self._add(node, kernels.missing_kernel(node.operator, runtime, is_lowered=True))
            # A file's own dim orders and bounds are as lowering chose them, and may be any.
            if (failure := fault(node)) and failure.cause is Cause.ARGUMENTS:
                self._add(node, failure)

    def on_cpu(self, node: Node) -> Sequence[Node]:
        return [node] if node in self._running and node.operator.is_kernel else []

    def is_delegated(self, node: Node) -> bool:
        return node.op is Op.DELEGATE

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

    @property
    def file_bytes(self) -> None:
        return None

    def nanoseconds_at(self, chosen: cost_model.Chosen) -> float | None:
        speeds, blobs = self.target.speeds, [each.args["delegate"].graph for each in self.delegates]
        if speeds is None or None in blobs:
            return None
        sides = {int(name[2:]): n for name, n in (chosen or {}).items() if name.startswith("<=")}
        inside = sum(cost_model.delegate_nanoseconds(n, speeds, sides) + speeds.call for n in blobs)
        return inside + sum(
            cost_model.on_the_cpu(n, chosen) for n in self._running if n.operator.is_kernel
        )
