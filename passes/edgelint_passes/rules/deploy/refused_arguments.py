from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rule import Context


class RefusedArguments(ForecastRule):
    """An operator whose kernel exists, and refuses these arguments or dtypes.

        y = F.pad(x, (-1, 1))    # F.pad(x[..., 1:], (0, 1))
        y = x.gather(1, index)   # with an int32 index: x.gather(1, index.long())
        y = torch.fft.rfft(x).abs()  # torch.view_as_real(torch.fft.rfft(x)).pow(2).sum(-1).sqrt()

    Others are `Conv3d`, a float32 batch norm on float16 input, and state that is written with
    gradients on. The fix writes what the comments show. For a dtype it casts, and is unsafe only
    where that loses digits.
    """

    name = "refused-arguments"
    cause = Cause.ARGUMENTS
    advice = "move that line out of forward() and into the app"

    def advice_for(self, problem: Problem, graph: Context) -> str | None:
        node = problem.node
        if any(value.dtype.is_complex for value in node.inputs):
            return (
                "take the real and imaginary parts with torch.view_as_real, and compute with those"
            )
        is_about_dtypes = "dtype" in problem.failure.reason and bool(node.inputs)
        if is_about_dtypes and node.inputs[0].dtype.name != "float32":
            return "cast its operands with .float(), and its result back"
        return None
