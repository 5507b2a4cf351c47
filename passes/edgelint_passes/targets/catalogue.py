"""Every target."""

import copyreg
from functools import cache, lru_cache

from edgelint_passes.ir import Model, Op, Operator
from edgelint_passes.targets.coreml import CoreMl
from edgelint_passes.targets.cortex_m import CortexM
from edgelint_passes.targets.ethos_u import EthosU, EthosU55, EthosU85
from edgelint_passes.targets.generic import Generic
from edgelint_passes.targets.multi_backend import Joined
from edgelint_passes.targets.portable import Portable
from edgelint_passes.targets.qnn import Qnn
from edgelint_passes.targets.target import Target
from edgelint_passes.targets.vgf import Vgf
from edgelint_passes.targets.vulkan import Vulkan
from edgelint_passes.targets.xnnpack import Xnnpack
from edgelint_passes.targets.xnnpack.backend import knows

CPU = Portable()  # every backend falls back to it
_ARM = (EthosU(), EthosU55(), EthosU85(), CortexM())
BACKENDS: dict[str, Target] = {
    target.name: target for target in (CPU, Xnnpack(), Qnn(), *_ARM, Vulkan(), CoreMl(), Vgf())
}
GENERIC = Generic(list(BACKENDS.values()), most_used=BACKENDS[Xnnpack.name])
TARGETS: dict[str, Target] = {GENERIC.name: GENERIC, **BACKENDS}


@cache
def target_for(name: str) -> Target:
    """One instance for each name, also for one such as coreml+xnnpack."""
    return Joined([TARGETS[key] for key in name.split("+")]) if "+" in name else TARGETS[name]


# Another process gets its own target of the same name, since targets compare by `is`.
for kind in {Joined, *map(type, TARGETS.values())}:
    copyreg.pickle(kind, lambda target: (target_for, (target.name,)))


@lru_cache(maxsize=8192)
def is_matched_in_patterns(operator: Operator) -> bool:
    """Whether XNNPACK may fuse the operator with others, which sharing its result would prevent."""
    return knows(operator)


def forecaster_for(target: Target) -> Target:
    """The target whose forecast is the best guess, where this one has none of its own."""
    return target if target.has_a_forecast else GENERIC.most_used if target is GENERIC else CPU


def target_of(model: Model) -> Target | None:
    """The target that a model was lowered for."""
    nodes = [node for program in model.programs for node in program.nodes]
    delegates = {node.args["delegate"].backend for node in nodes if node.op is Op.DELEGATE}
    if delegates:
        return next((target for target in BACKENDS.values() if delegates <= target.delegates), None)
    namespaces = {operator.namespace for operator in {node.operator for node in nodes}}
    return next((target for target in BACKENDS.values() if target.kernels in namespaces), None)
