"""What the user has chosen, as far as the rules care."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.target import Target


class Growth(NamedTuple):
    """How much more than at the revision that the model is compared with."""

    share: float = 0
    amount: int = 0


class Budgets(NamedTuple):
    """The last three hold for each method."""

    file_size: int | Growth | None = None
    arena_size: int | Growth | None = None
    delegate_calls: int | Growth | None = None
    cpu_operators: int | Growth | None = None


class Options(NamedTuple):
    target: Target = GENERIC
    budgets: Budgets = Budgets()
    runtime: Runtime = Runtime()
    beside: tuple[Target, ...] = ()  # the run's other targets, which a fix must not harm
    # At the revision that the model is compared with, by target and program, in the budgets' order.
    earlier: Mapping[tuple[str, str], Sequence[int | None]] = {}
