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

BACKENDS: dict[str, Target] = {
    target.name: target for target in (Portable(), Xnnpack(), Qnn(), EthosU(), Vulkan(), CoreMl())
}
GENERIC = Generic(list(BACKENDS.values()), most_used=BACKENDS[Xnnpack.name])
TARGETS: dict[str, Target] = {GENERIC.name: GENERIC, **BACKENDS}


@lru_cache(maxsize=8192)
def some_backend_takes(operator: Operator) -> bool:
    return any(target.takes(operator) for target in BACKENDS.values())
