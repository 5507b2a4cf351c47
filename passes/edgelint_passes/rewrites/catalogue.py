"""The cures for each failure, in the order in which they are tried."""

from edgelint_passes.ir.graph import Node
from edgelint_passes.lowering.outcomes import Cause, Failure
from edgelint_passes.rewrites import arguments, company, kernels, spectra, tensors
from edgelint_passes.rewrites.speller import Cure

MODULES = (arguments, kernels, spectra, tensors, company)


def cures_for(node: Node, failure: Failure) -> list[Cure]:
    name = node.operator.title if failure.cause is Cause.KERNEL else failure.condition
    return [cure for module in MODULES for cure in module.cures.get(name, ())]
