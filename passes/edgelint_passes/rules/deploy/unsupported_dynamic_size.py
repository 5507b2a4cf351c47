from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule


class UnsupportedDynamicSize(ForecastRule):
    """A dynamic size that lowering fixes at the sample's, or computes in a way the runtime lacks.

        left, right = x.split(4, dim=1)  # with a dynamic batch: x[:, :4], x[:, 4:]
        y = x * x.shape[0] ** 2          # x * (x.shape[0] * x.shape[0])

    The first of these runs at the sample's size, so a test on the sample does not show it. Both
    have a safe fix.
    """

    name = "unsupported-dynamic-size"
    cause = Cause.DYNAMIC_SIZE
    advice = "leave that size out of dynamic_shapes"
