from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rule import Context, Fix


class MissingBackend(ForecastRule):
    """A delegate call to a backend that the app does not link.

    The setting `runtime` names the files that show what the app links. Without it, a lowered model
    gets this error where its target has no backend, as `portable` does not.

    A backend registers itself when the app starts, so link a static library whole.
    """

    name = "missing-backend"
    cause = Cause.MISSING_BACKEND
    advice = "link the backend into the app"

    def fix_for(self, problem: Problem, graph: Context) -> Fix | None:
        return None
