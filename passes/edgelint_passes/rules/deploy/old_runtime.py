from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule


class OldRuntime(ForecastRule):
    """A .pte that uses a part of the format which the app's ExecuTorch predates.

    Most often it is a kind of XNNPACK node, or XNNPACK's way of storing weights. Name the app's
    release with `executorch` or `runtime`. A kernel that is too new is `missing-kernel`.
    """

    name = "old-runtime"
    cause = Cause.OLD_RUNTIME
    advice = "lower the model with the app's release"
