"""What a backend does to an edge graph: the stages of lowering that differ between backends."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from edgelint_passes.ir.graph import Graph, Node
from edgelint_passes.lowering.conditions import Answers, Faults, Supports
from edgelint_passes.lowering.kernels import functional_spelling
from edgelint_passes.lowering.listing import Listing
from edgelint_passes.lowering.outcomes import Failure, Refusal
from edgelint_passes.lowering.parts import Part
from edgelint_passes.lowering.runtime import Recipe, Runtime

Refusals = dict[Node, Refusal]  # for each node that stays on the CPU


class Backend:
    """The members are in the order in which lowering asks them. This base takes nothing."""

    title: ClassVar[str] = "the CPU"  # in a reason
    delegate: str | None = None
    operators: ClassVar[Listing | None] = None  # those that its partitioner knows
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

    def may_keep(self, spelling: str) -> bool:
        return spelling in self.kept

    def keeps(self, part: Part) -> bool:
        """Whether one of those stays whole. Its users are still those of its origin."""
        return True

    def insists_on(self, part: Part) -> bool:
        """Whether lowering stops if the part, which was kept whole, is then left on the CPU."""
        return self.may_keep(part.operator.spelling) and self.keeps(part)

    def transform(self, graph: Graph) -> Iterable[tuple[Node, Failure]]:
        """Its passes before partitioning. They change the graph, and say where they would fail."""
        return ()

    def knows(self, spelling: str) -> bool:
        return self.operators is not None and self.operators.get(spelling, self.release) is not None

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        """Why it would not take the node alone."""
        spelling = node.operator.spelling
        if spelling not in self._lacks:
            is_known = self.knows(functional_spelling(spelling, self.release))
            reason = f"{self.title} has no {node.operator.title}"
            reason += (
                " with a number"
                if node.operator.spelling.endswith((".Scalar", ".Scalar_out"))
                else ""
            )
            self._lacks[spelling] = None if is_known else Refusal(reason)
        return self._lacks[spelling] or self._refusal(node, like)

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterable[Sequence[Node]]:
        """Corrects the refusals for what only goes together. A group is never torn apart."""
        return ()

    def refusal_of_a_call(self, members: Sequence[Part]) -> Refusal | None:
        return None

    def faults_in_company(self, calls: Mapping[Node, int]) -> Iterable[tuple[Node, Failure]]:
        """What depends on the rest of a delegate call. `calls` numbers each taken node's."""
        return ()
