"""What Qualcomm's partitioner does, short of asking its compiler."""

from collections.abc import Iterator

from edgelint_passes.ir import Graph, Node
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.outcomes import Failure, Refusal, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release

_OPERATORS = ReleaseTable("qnn")
_FIXED_IN = Release(1, 5)  # from then on, an operator without a builder stays on the CPU


class QnnBackend(Backend):
    title, delegate = "QNN", "QnnBackend"
    checks_ir_validity = ()
    unknown = "what Qualcomm's compiler refuses, since it needs the vendor's SDK"

    def may_keep(self, full_name: str) -> bool:
        return self._fate(full_name) == "kept"

    def knows(self, full_name: str) -> bool:
        fate = self._fate(full_name)
        is_left = fate is None and self.release >= _FIXED_IN and full_name.startswith("aten.")
        return fate != "skipped" and not is_left

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        whole = getattr(node, "origin", node).operator.full_name
        return None if self._fate(whole) == "rewritten" else super().refusal(node, like)

    def must_delegate(self, node: EdgeNode) -> bool:
        return False

    def transform(self, graph: Graph) -> Iterator[tuple[Node, Failure]]:
        """Yields the operators left after QNN's passes that have no node builder."""
        for node in edge_nodes_of(graph):
            operator, full_name = node.operator, node.operator.full_name
            is_sure = (
                operator.namespace == "aten" and operator.is_kernel and not node.like.unknown_reason
            )
            is_rewritten = self._fate(node.origin.operator.full_name) == "rewritten"
            if is_sure and not is_rewritten and not self._fate(full_name):
                reason = f"the partitioner has no builder for {full_name}, and crashes on it"
                failure = crash(reason)
                yield node, failure._replace(operator=operator.runtime_name, fixed_in=_FIXED_IN)

    def _fate(self, full_name: str) -> str | None:
        found: str | None = _OPERATORS.get(full_name, self.release)
        return found
