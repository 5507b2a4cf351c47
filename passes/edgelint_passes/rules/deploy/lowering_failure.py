from edgelint_passes.rules.failures import FailureRule


class LoweringFailure(FailureRule):
    """A failure that `--lower` met when it really lowered, loaded and ran the model.

    It comes with ExecuTorch's own message. A failure that another rule had predicted is reported
    under that rule instead, and a prediction that proved wrong is dropped.
    """

    name = "lowering-failure"
    advice = "write that line with other operators, or report the message to ExecuTorch"
