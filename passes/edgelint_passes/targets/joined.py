"""One lowering with several partitioners, of which each takes what those before it have left."""

from collections.abc import Sequence

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.operators import Operator
from edgelint_passes.rewrite.edits import Edit
from edgelint_passes.targets.costs import Pattern
from edgelint_passes.targets.target import Target, Veto


class Joined(Target):
    def __init__(self, members: Sequence[Target]) -> None:
        first, self._members = members[0], members
        self.name = "+".join(each.name for each in members)
        self.evidence, self.delegate, self.costs = first.evidence, first.delegate, first.costs
        self.has_attention, self.quantizer = first.has_attention, first.quantizer
        self.table = first.table if all(each.table for each in members) else None

    @property
    def lowered_by(self) -> Sequence[Target]:
        return self._members

    def cost_source(self, pattern: Pattern) -> Target:
        return self._members[0]

    def veto(self, pattern: Pattern | None, edits: Sequence[Edit], graph: Analysed) -> Veto | None:
        return next(
            filter(None, (each.veto(pattern, edits, graph) for each in self._members)), None
        )

    def takes(self, operator: Operator) -> bool:
        return any(each.takes(operator) for each in self._members)

    def approximates(self, node: Node) -> bool:
        return any(each.approximates(node) for each in self._members)
