from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.ranges import Range
from edgelint_passes.analysis.zero_signs import is_positive_zero
from edgelint_passes.edits import bypass
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node, Value
from edgelint_passes.rule import Rule

_NEUTRAL = {"mul": 1, "div": 1, "add": 0, "sub": 0}


class IdentityArithmetic(Rule):
    """Multiplying or dividing by one, and adding or subtracting zero.

    Attention with `scale=1.0` decomposes into two such multiplies, over its largest tensors.

    Adding zero to a float, or subtracting -0.0, is left alone, because it turns -0.0 into 0.0.
    """

    name = "identity-arithmetic"
    roots = tuple(_NEUTRAL)
    advice = "skip the operation when its operand is neutral"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        other, neutral = node.args.get("other"), _NEUTRAL[node.op]
        if isinstance(other, Value) and (other.shape or other not in graph.constants):
            return None
        is_plain = not node.args.get("rounding_mode") and node.args.get("alpha", 1) == 1
        if not is_plain or not isinstance(node.input, Value):
            return None
        dtype = node.output.dtype
        if not (dtype.is_integer or (dtype.is_float and node.op != "add")):
            return None
        found = graph.range_of(other)
        if found != Range(neutral, neutral) or not graph.is_noop(node):
            return None
        if (
            node.op == "sub"
            and dtype.is_float
            and not is_positive_zero(other, graph.program.weights)
        ):
            return None
        message = f"{node.op} by {neutral} leaves {node.output.type} as it is"
        variant = "scalar" if node.operator.kinds["other"] == "number" or dtype.is_integer else ""
        return self.finding(node, message, Fix.safe(bypass(node)), variant=variant)
