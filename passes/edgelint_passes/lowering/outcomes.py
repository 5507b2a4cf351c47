"""The outcomes of lowering and running a model, and the reasons for them."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from edgelint_passes.lowering.releases import Release


class Outcome(Enum):
    """The result of deploying a model. Failures are listed in the order that they occur."""

    FAILS_TO_LOWER = "fails to lower"
    FAILS_TO_LOAD = "fails to load"
    FAILS_TO_RUN = "fails to run"
    WRONG_RESULTS = "wrong results"
    UNKNOWN = "unknown"
    LOWERS = "lowers"  # where nothing can be run
    RUNS = "runs"


class Cause(Enum):
    """The kind of a failure, which decides the rule that reports it."""

    KERNEL = "an operator has no kernel"
    MISSING_BACKEND = "the app does not link a backend"
    OLD_RUNTIME = "the app's release cannot read a part of the file"
    ARGUMENTS = "a kernel refuses its arguments or dtypes"
    LAYOUT = "a tensor's layout"
    DYNAMIC_SIZE = "a dynamic size"
    BACKEND = "a fault in the backend"


class Refusal(NamedTuple):
    """Why a partitioner leaves a node on the CPU."""

    reason: str
    advice: str | None = None


class Failure(NamedTuple):
    """A predicted failure. With the outcome UNKNOWN, `reason` names what is unknown."""

    outcome: Outcome
    cause: Cause
    reason: str
    advice: str | None = None
    fixed_in: Release | None = None
    operator: str = ""  # the runtime's name of the operator at fault, if known
    condition: Callable[..., object] | None = None  # the check that found it; rewrites name it
    is_avoided_by_the_recipe: bool = False  # the backend's own lowering recipe avoids it
    is_of_the_app: bool = False  # another build or release of ExecuTorch would not have it

    def holds_in(self, release: Release) -> bool:
        return self.fixed_in is None or release < self.fixed_in


def unknown(what: str) -> Failure:
    return Failure(Outcome.UNKNOWN, Cause.KERNEL, what)


def crash(
    reason: str, advice: str | None = None, condition: Callable[..., object] | None = None
) -> Failure:
    """A failure of the backend during lowering."""
    return Failure(Outcome.FAILS_TO_LOWER, Cause.BACKEND, reason, advice, condition=condition)
