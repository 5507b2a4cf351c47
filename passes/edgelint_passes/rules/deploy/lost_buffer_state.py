from collections.abc import Iterator

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.state import carried_state
from edgelint_passes.findings import Finding
from edgelint_passes.graph import Role
from edgelint_passes.rule import Rule


class LostBufferState(Rule):
    """A buffer that the model updates, and whose initial contents are not zero.

    A .pte reserves memory for such a buffer and stores nothing in it, so the device does not start
    from the values that you set. A buffer that is overwritten before it is read is no finding.

    If you lower with `InitializedMutableBufferPass`, which does store them, silence this rule.
    """

    name = "lost-buffer-state"
    advice = (
        "start it at zero, or lower with ExecuTorch's InitializedMutableBufferPass and silence this"
    )

    def check_program(self, graph: Analysed) -> Iterator[Finding]:
        for buffer, node in carried_state(graph.graph).items():
            if buffer.role is Role.BUFFER and graph.program.weights.is_all_zero(buffer) is False:
                yield self.finding(
                    node, f"buffer {buffer.state_name} is updated, and does not start at zero"
                )
