"""What a backend does to an edge graph: the stages of lowering that differ between backends."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from edgelint_passes.ir import Graph, Node
from edgelint_passes.lowering.conditions import Answers, Faults, Supports
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.kernels import functional_name
from edgelint_passes.lowering.outcomes import Failure, Refusal
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.runtime import Recipe, Runtime

Refusals = dict[Node, Refusal]  # for each node that stays on the CPU


class Backend:
    """The members are in the order in which lowering asks them. This base takes nothing."""

    title: ClassVar[str] = "the CPU"  # in a reason
    delegate: str | None = None
    operators: ClassVar[ReleaseTable | None] = None  # those that its partitioner knows
    supports: ClassVar[Supports] = Supports()
    faults: ClassVar[Faults] = Faults()  # on what it takes
    kept: ClassVar[frozenset[str]] = frozenset()  # operators that it asks not to decompose
    checks_the_dialect: ClassVar[tuple[Recipe, ...]] = (Recipe.DEFAULT, Recipe.BACKEND)
    enters_branches: ClassVar[bool] = False  # its partitioner looks into `cond`
    arena_padding: ClassVar[int] = 0
    unknown: ClassVar[str | None] = None  # why it can never be said to lower

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.release = runtime, runtime.release
        self._refusal = Answers(self.supports, runtime.release)
        self._lacks: dict[str, Refusal | None] = {}
        self.fault = Answers(self.faults, runtime.release)

    def may_keep(self, full_name: str) -> bool:
        return full_name in self.kept

    def keeps(self, part: EdgeNode) -> bool:
        """Whether one of those stays whole. Its users are still those of its origin."""
        return True

    def insists_on(self, part: EdgeNode) -> bool:
        """Whether lowering stops if the part, which was kept whole, is then left on the CPU."""
        return self.may_keep(part.operator.full_name) and self.keeps(part)

    def transform(self, graph: Graph) -> Iterable[tuple[Node, Failure]]:
        """Its passes before partitioning. They change the graph, and say where they would fail."""
        return ()

    def knows(self, full_name: str) -> bool:
        return (
            self.operators is not None and self.operators.get(full_name, self.release) is not None
        )

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        """Why it would not take the node alone."""
        full_name = node.operator.full_name
        if full_name not in self._lacks:
            is_known = self.knows(functional_name(full_name, self.release))
            reason = f"{self.title} has no {node.operator.title}"
            reason += (
                " with a number"
                if node.operator.full_name.endswith((".Scalar", ".Scalar_out"))
                else ""
            )
            self._lacks[full_name] = None if is_known else Refusal(reason)
        return self._lacks[full_name] or self._refusal(node, like)

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterable[Sequence[Node]]:
        """Corrects the refusals for what only goes together. A group is never torn apart."""
        return ()

    def refusal_of_a_call(self, members: Sequence[EdgeNode]) -> Refusal | None:
        return None

    def faults_among_neighbours(self, calls: Mapping[Node, int]) -> Iterable[tuple[Node, Failure]]:
        """What depends on the rest of a delegate call. `calls` numbers each taken node's."""
        return ()
