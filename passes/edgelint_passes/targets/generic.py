"""No backend in particular: the worst cost of any, and the blockers of all."""

from collections.abc import Sequence

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.edits import Edit
from edgelint_passes.ir import Node
from edgelint_passes.targets.costs import Pattern, note
from edgelint_passes.targets.target import Blocker, Evidence, Target


class Generic(Target):
    name = "generic"
    evidence = Evidence.DERIVED
    # Patterns whose fix depends on the backend.
    costs = {
        Pattern.VIEWS_AROUND_MATMUL: note(
            "ethos-u and qnn need them moved and xnnpack does not: pass --target"
        ),
        Pattern.FLOAT_IO: note(
            "it is converted on every call, which matters most with --target ethos-u"
        ),
        Pattern.CPU_FAILURE: note("the model fails on some backends: pass --target"),
    }

    def __init__(self, members: Sequence[Target], most_used: Target) -> None:
        self.members, self.most_used = members, most_used

    def cost_source(self, pattern: Pattern) -> Target:
        stating = [(cost, target) for target in self.members if (cost := target.costs.get(pattern))]
        if pattern in self.costs or not stating:
            return self
        return max(stating, key=lambda pair: (pair[0].severity, pair[1] is self.most_used))[1]

    def blocker_of(
        self, pattern: Pattern | None, edits: Sequence[Edit], graph: AnalysedGraph
    ) -> Blocker | None:
        blockers = [member.blocker_of(pattern, edits, graph) for member in self.members]
        return min(filter(None, blockers), key=lambda blocker: blocker.is_only_slower, default=None)

    def approximates(self, node: Node) -> bool:
        return any(member.approximates(node) for member in self.members)
