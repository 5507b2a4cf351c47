"""What Qualcomm's partitioner does, short of asking its compiler."""

from collections.abc import Iterator

from edgelint_passes.ir.graph import Graph, Node
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.listing import Listing
from edgelint_passes.lowering.outcomes import Failure, Refusal, crash
from edgelint_passes.lowering.parts import Part, parts_of

_OPERATORS = Listing("qnn")
_MENDED = (1, 5)  # from then on, an operator without a builder stays on the CPU


class QnnBackend(Backend):
    title, delegate = "QNN", "QnnBackend"
    checks_the_dialect = ()
    unknown = "what Qualcomm's compiler refuses, since it needs the vendor's SDK"

    def may_keep(self, spelling: str) -> bool:
        return self._fate(spelling) == "kept"

    def knows(self, spelling: str) -> bool:
        fate = self._fate(spelling)
        is_left = fate is None and self.release >= _MENDED and spelling.startswith("aten.")
        return fate != "skipped" and not is_left

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        whole = getattr(node, "origin", node).operator.spelling
        return None if self._fate(whole) == "rewritten" else super().refusal(node, like)

    def insists_on(self, part: Part) -> bool:
        return False

    def transform(self, graph: Graph) -> Iterator[tuple[Node, Failure]]:
        """It looks up a builder for each operator that its passes have left, and expects one."""
        for part in parts_of(graph):
            operator, spelling = part.operator, part.operator.spelling
            is_sure = operator.namespace == "aten" and operator.is_kernel and not part.like.doubt
            is_rewritten = self._fate(part.origin.operator.spelling) == "rewritten"
            if is_sure and not is_rewritten and not self._fate(spelling):
                found = crash(f"the partitioner has no builder for {spelling}, and crashes on it")
                yield part, found._replace(operator=operator.runtime_name, mended_in=_MENDED)

    def _fate(self, spelling: str) -> str | None:
        found: str | None = _OPERATORS.get(spelling, self.release)
        return found
