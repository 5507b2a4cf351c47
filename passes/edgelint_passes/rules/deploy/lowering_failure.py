from edgelint_passes.rules.failures import FailureRule


class LoweringFailure(FailureRule):
    """A failure that `--lower` met when it really lowered, loaded and ran the model.

    It comes with ExecuTorch's own message. A failure that another rule had predicted is reported
    under that rule instead, and a prediction that proved wrong is dropped.
    """

    name = "lowering-failure"
    advice = (
        "try --target portable: if that works, have the partitioner skip this operator, and "
        "if not, move it out of forward() and into the app; report the message to ExecuTorch"
    )

    def could_have_fired(self, was_lowered: bool, was_compared: bool) -> bool:
        return was_lowered
