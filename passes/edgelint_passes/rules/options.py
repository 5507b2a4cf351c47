"""What the user has chosen, as far as the rules care."""

from typing import NamedTuple

from edgelint_passes.forecast.kernels import Runtime
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.target import Target


class Budgets(NamedTuple):
    """Limits for a lowered model. The last three hold for each method."""

    file_size: int | None = None
    arena_size: int | None = None
    delegate_calls: int | None = None
    cpu_operators: int | None = None


class Options(NamedTuple):
    target: Target = GENERIC
    budgets: Budgets = Budgets()
    runtime: Runtime = Runtime()
    beside: tuple[Target, ...] = ()  # the run's other targets, which a fix must not harm
