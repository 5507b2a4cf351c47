from collections.abc import Iterator

from edgelint_passes.analysis.state import carried_state
from edgelint_passes.ir import Role
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.rule import Context, Match, Rule, Variant
from edgelint_passes.targets.costs import error


class LostBufferState(Rule):
    """A buffer that the model updates, and whose initial contents are not zero.

    A .pte reserves memory for such a buffer and stores nothing in it, so the device does not start
    from the values that you set. A buffer that is overwritten before it is read is no finding.

    If you lower with `InitializedMutableBufferPass`, which does store them, silence this rule.
    """

    name = "lost-buffer-state"
    usual = Variant(
        error("the .pte does not hold its contents, so results are wrong"),
        outcome=Outcome.WRONG_RESULTS,
    )
    advice = (
        "start it at zero, or lower with ExecuTorch's InitializedMutableBufferPass and silence this"
    )

    def check_program(self, graph: Context) -> Iterator[Match]:
        for buffer, node in carried_state(graph.ir).items():
            if buffer.role is Role.BUFFER and graph.program.weights.is_all_zero(buffer) is False:
                message = f"buffer {buffer.state_name} is updated, and does not start at zero"
                yield self.match(node, message)
