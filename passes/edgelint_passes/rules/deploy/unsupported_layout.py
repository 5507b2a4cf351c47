from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.targets.outcomes import Cause


class UnsupportedLayout(ForecastRule):
    """A sample input that is transposed or expanded, or a channels-last tensor in the wrong place.

    Export records each sample's order in memory, and the runtime holds the model to it. An expanded
    sample stops lowering. A transposed one fails in a kernel, or gives wrong results on XNNPACK.

        torch.export.export(model, (x.t(),))  # (x.t().contiguous(),)

    Channels-last works where all of an operator's tensors are, and its kernel knows that layout.
    XNNPACK crashes on a convolution whose weight is channels-last.
    """

    name = "unsupported-layout"
    cause = Cause.LAYOUT
    advice = "export with contiguous samples and weights"
