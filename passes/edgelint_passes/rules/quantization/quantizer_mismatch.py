from collections.abc import Iterator

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import CONVERSIONS, Dialect
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import warning
from edgelint_passes.targets.target import Target


class QuantizerMismatch(Rule):
    """A model that was quantized for another backend, or not at all for one that needs it.

    Each backend's quantizer puts conversions around the operators that its partitioner takes.
    Arm's quantizers are known by the marks that they leave in an ATen file. An edge file has lost
    those, and the marks do not tell Ethos-U from Cortex-M.
    """

    name = "quantizer-mismatch"
    usual = Variant(
        warning("what it left in floats stays on the CPU"), "Another backend's quantizer"
    )
    missing = Variant(warning("all of it runs as float kernels on the CPU"), "No quantizer")
    impact = Impact.OTHER
    advice = "quantize it with the target's own quantizer"

    def runs_on(self, target: Target) -> bool:
        return target.quantizer is not None

    def check_program(self, graph: Context) -> Iterator[Match]:
        target, quantizer = graph.target, graph.target.quantizer
        if quantizer is None or graph.program.is_lowered:
            return
        advice = f"quantize it with {quantizer.name}, through prepare_pt2e and convert_pt2e"
        if not any(node.op in CONVERSIONS for node in graph):
            kernels = (node for node in graph if node.operator.is_kernel and node.outputs)
            floats = [node for node in kernels if node.output.dtype.is_float]
            if target.is_integer_only and floats:
                first = next((node for node in floats if node.op in HEAVY), floats[0])
                message = f"the model is not quantized, and {target.name} computes only in integers"
                yield self.match(first, message, variant=self.missing, advice=advice)
            return
        is_arms = any(ARM_MARK in str(node.meta.get("custom")) for node in graph)
        is_by_pt2e = any(node.operator.namespace == "quantized_decomposed" for node in graph)
        if not is_arms and any(map(target.why_not_quantized, graph)):
            return  # its own quantizer leaves no mark where it takes no layer
        keeps_marks = graph.dialect is not Dialect.EDGE and (is_by_pt2e or target.is_integer_only)
        if is_arms != (quantizer.mark == ARM_MARK) and (is_arms or keeps_marks):
            which = "one of Arm's quantizers" if is_arms else "another quantizer than Arm's"
            message = f"the model was quantized by {which}, and the target is {target.name}"
            yield self.match(None, message, advice=advice)
