from edgelint_passes.analysis.ranges import Range
from edgelint_passes.analysis.zero_signs import is_positive_zero
from edgelint_passes.editing.edits import bypass
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern

_NEUTRAL = {Op.MUL: 1, Op.DIV: 1, Op.ADD: 0, Op.SUB: 0}


class IdentityArithmetic(Rule):
    """Multiplying or dividing by one, and adding or subtracting zero.

    Attention with `scale=1.0` decomposes into two such multiplies, over its largest tensors.

    Adding zero to a float, or subtracting -0.0, is left alone, because it turns -0.0 into 0.0.
    """

    name = "identity-arithmetic"
    usual = Variant(Pattern.FLOAT_ARITHMETIC, "Float tensors")
    with_a_scalar = Variant(Pattern.SCALAR_ARITHMETIC, "Integers, or a Scalar overload")
    fix_kind = FixKind.BYPASS
    roots = tuple(_NEUTRAL)
    advice = "skip the operation when its operand is neutral"

    def check(self, node: Node, graph: Context) -> Match | None:
        other, neutral = node.args.get("other"), _NEUTRAL[node.op]
        if isinstance(other, Value) and (other.shape or other not in graph.constants):
            return None
        is_plain = not node.args.get("rounding_mode") and node.args.get("alpha", 1) == 1
        if not is_plain or not isinstance(node.input, Value):
            return None
        dtype = node.output.dtype
        if not (dtype.is_integer or (dtype.is_float and node.op is not Op.ADD)):
            return None
        if graph.range_of(other) != Range(neutral, neutral) or not graph.is_noop(node):
            return None
        subtracts_a_float = node.op is Op.SUB and dtype.is_float
        if subtracts_a_float and not is_positive_zero(other, graph.program.weights):
            return None
        message = f"{node.op.value} by {neutral} leaves {node.output.type} as it is"
        has_a_scalar = node.operator.kinds["other"] == "number" or dtype.is_integer
        variant = self.with_a_scalar if has_a_scalar else self.usual
        return self.match(node, message, Fix.safe(bypass(node)), variant=variant)
