"""Arm's VGF, which runs TOSA graphs through Vulkan's extensions for machine learning."""

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.targets.costs import FREE, KEPT, Pattern
from edgelint_passes.targets.table import Table
from edgelint_passes.targets.target import Evidence, Quantizer, Target


class Vgf(Target):
    """As it is lowered with the specification TOSA-1.0+FP."""

    name = "vgf"
    evidence = Evidence.LOWERED
    delegate = "VgfBackend"
    table = Table("vgf")
    quantizer = Quantizer("VgfQuantizer", ARM_MARK)
    costs = {Pattern.IDLE_CAST: FREE, Pattern.CAST_CHAIN: KEPT}
