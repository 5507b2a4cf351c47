from edgelint_passes.ir import FLOAT32, Node, Op, Value
from edgelint_passes.rules.rule import Context, Fix, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class ScalarMultiply(Rule):
    """A `mul.Scalar` between operators that XNNPACK runs, which takes only `mul.Tensor`.

    Decomposed attention scales its queries and keys this way. The fix multiplies by a tensor of one
    element, with the same result.
    """

    name = "scalar-multiply"
    usual = Variant(Pattern.SCALAR_MULTIPLY, only_where_stated=True)
    roots = (Op.MUL,)
    advice = "multiply with `*`, which exports as mul.Tensor"

    def check(self, node: Node, graph: Context) -> Match | None:
        factor, source = node.args["other"], node.input
        if node.operator.kinds.get("other") != "number" or isinstance(factor, Value) or factor == 1:
            return None
        if source.dtype is not FLOAT32 or not graph.could_join_a_delegate(node):
            return None
        rounds_twice = isinstance(factor, int) and abs(factor) > 2**53
        if abs(factor) > FLOAT32.high or rounds_twice:
            return None
        fix = None
        with graph.builder(like=node) as build:
            fix = Fix.safe(build.replace(node, build.mul(source, float(factor))))
        return self.match(node, f"multiplies {source.type} by a scalar", fix)
