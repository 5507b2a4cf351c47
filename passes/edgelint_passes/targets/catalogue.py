"""Every target."""

from functools import lru_cache

from edgelint_passes.ir.operators import Operator
from edgelint_passes.targets.coreml import CoreMl
from edgelint_passes.targets.ethos_u import EthosU
from edgelint_passes.targets.generic import Generic
from edgelint_passes.targets.portable import Portable
from edgelint_passes.targets.qnn import Qnn
from edgelint_passes.targets.target import Target
from edgelint_passes.targets.vulkan import Vulkan
from edgelint_passes.targets.xnnpack import Xnnpack

CPU = Portable()  # every backend falls back to it
BACKENDS: dict[str, Target] = {
    target.name: target for target in (CPU, Xnnpack(), Qnn(), EthosU(), Vulkan(), CoreMl())
}
GENERIC = Generic(list(BACKENDS.values()), most_used=BACKENDS[Xnnpack.name])
TARGETS: dict[str, Target] = {GENERIC.name: GENERIC, **BACKENDS}


@lru_cache(maxsize=8192)
def some_backend_takes(operator: Operator) -> bool:
    return any(target.takes(operator) for target in BACKENDS.values())


def forecaster_for(target: Target) -> Target:
    """The target whose forecast is the best guess, where this one has none of its own."""
    return target if target.table else GENERIC.most_used if target is GENERIC else CPU


def target_of(delegates: set[str]) -> Target | None:
    """The target that a model with these delegates was lowered for."""
    return next((each for each in BACKENDS.values() if {each.delegate} == delegates), None)
