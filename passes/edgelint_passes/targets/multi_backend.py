"""One lowering with several partitioners, of which each takes what those before it have left."""

from collections.abc import Sequence

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.edits import Edit
from edgelint_passes.ir import Node
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.targets.costs import Pattern
from edgelint_passes.targets.target import Blocker, Target


class Joined(Target):
    def __init__(self, members: Sequence[Target]) -> None:
        first, self._members = members[0], members
        self.name = "+".join(member.name for member in members)
        self.evidence, self.delegate, self.costs = first.evidence, first.delegate, first.costs
        self.quantizer = first.quantizer

    @property
    def lowered_by(self) -> Sequence[Target]:
        return self._members

    def cost_source(self, pattern: Pattern) -> Target:
        return self._members[0]

    def blocker_of(
        self, pattern: Pattern | None, edits: Sequence[Edit], graph: AnalysedGraph
    ) -> Blocker | None:
        blockers = (member.blocker_of(pattern, edits, graph) for member in self._members)
        return next(filter(None, blockers), None)

    def backends(self, runtime: Runtime) -> list[Backend]:
        return [backend for member in self._members for backend in member.backends(runtime)]

    def approximates(self, node: Node) -> bool:
        return any(member.approximates(node) for member in self._members)
