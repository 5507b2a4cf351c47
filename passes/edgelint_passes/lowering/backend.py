"""What a backend does to an edge graph: the stages of lowering that differ between backends."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from edgelint_passes.ir import Graph, Node
from edgelint_passes.lowering.conditions import ConditionCache, Faults, Supports
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.kernels import functional_name
from edgelint_passes.lowering.outcomes import Failure, Refusal
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.runtime import Recipe, Runtime

Refusals = dict[Node, Refusal]  # for each node that stays on the CPU


def aten_defaults(*names: str) -> frozenset[str]:
    return frozenset(f"aten.{name}.default" for name in names)


_AS_A_TENSOR = "call torch.{}(x, number), which exports as the Tensor overload that it takes"


class Backend:
    """Members are listed in the order that lowering uses them. This base delegates nothing."""

    title: ClassVar[str] = "the CPU"  # how messages name it
    delegate: str | None = None
    operators: ClassVar[ReleaseTable | None] = None  # those that its partitioner knows
    supports: ClassVar[Supports] = Supports()
    faults: ClassVar[Faults] = Faults()  # known failures of the nodes that it delegates
    kept: ClassVar[frozenset[str]] = frozenset()  # operators that it asks not to decompose
    checks_ir_validity: ClassVar[tuple[Recipe, ...]] = (Recipe.DEFAULT, Recipe.BACKEND)
    enters_branches: ClassVar[bool] = False  # its partitioner looks into `cond`
    arena_padding: ClassVar[int] = 0
    unknown: ClassVar[str | None] = None  # what cannot be predicted, so success is never claimed

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.release = runtime, runtime.release
        self._refusal = ConditionCache(self.supports, runtime.release)
        self._lacks: dict[str, Refusal | None] = {}
        self.fault = ConditionCache(self.faults, runtime.release)

    def may_keep(self, full_name: str) -> bool:
        return full_name in self.kept

    def keeps(self, node: EdgeNode) -> bool:
        """Whether a `may_keep` operator stays whole. Only `node.origin` has users so far."""
        return True

    def must_delegate(self, node: EdgeNode) -> bool:
        """Whether lowering fails if the node was kept whole and is then left on the CPU."""
        return self.may_keep(node.operator.full_name) and self.keeps(node)

    def transform(self, graph: Graph) -> Iterable[tuple[Node, Failure]]:
        """Runs the backend's passes before partitioning, and returns where they would fail."""
        return ()

    def knows(self, full_name: str) -> bool:
        table = self.operators
        return table is not None and table.get(full_name, self.release) is not None

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        """Why the partitioner would leave the node on the CPU, before `regroup` is applied."""
        full_name = node.operator.full_name
        if full_name not in self._lacks:
            is_known = self.knows(functional_name(full_name, self.release))
            reason = f"{self.title} has no {node.operator.title}"
            refusal = Refusal(reason)
            if full_name.endswith((".Scalar", ".Scalar_out")):
                refusal = Refusal(f"{reason} with a number")
                if self.knows(f"aten.{node.operator.title}.Tensor"):
                    refusal = refusal._replace(advice=_AS_A_TENSOR.format(node.operator.title))
            self._lacks[full_name] = None if is_known else refusal
        return self._lacks[full_name] or self._refusal(node, like)

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterable[Sequence[Node]]:
        """Returns groups of nodes that must share a delegate call, and updates `refusals`."""
        return ()

    def refusal_of_a_call(self, members: Sequence[EdgeNode]) -> Refusal | None:
        return None

    def limit_on_a_size(self, node: Node) -> Failure | None:
        """The failure above some size, where lowering a delegated node lowers a size's bound."""
        return None

    def faults_among_neighbours(self, calls: Mapping[Node, int]) -> Iterable[tuple[Node, Failure]]:
        """Failures that depend on other nodes. `calls` maps a node to its delegate call's index."""
        return ()
