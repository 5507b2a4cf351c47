from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.dtypes import FLOAT32
from edgelint_passes.edits import draft, replace
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node, Value
from edgelint_passes.layouts import TensorType
from edgelint_passes.rule import Rule


class ScalarMultiply(Rule):
    """A `mul.Scalar` between operators that XNNPACK runs, which takes only `mul.Tensor`.

    Decomposed attention scales its queries and keys this way. The fix multiplies by a tensor of one
    element, with the same result.
    """

    name = "scalar-multiply"
    roots = ("mul",)
    advice = "multiply with `*`, which exports as mul.Tensor"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        factor, source = node.args["other"], node.input
        if node.operator.kinds.get("other") != "number" or isinstance(factor, Value) or factor == 1:
            return None
        if (
            source.dtype is not FLOAT32
            or not graph.could_join_xnnpack(node)
            or abs(factor) > FLOAT32.high
            or (isinstance(factor, int) and abs(factor) > 2**53)  # it would round twice
        ):
            return None
        one = TensorType(FLOAT32, (), (), device=source.type.device)
        constant = draft("full", graph, node, one, size=[], fill_value=float(factor), dtype=FLOAT32)
        product = draft("mul", graph, node, node.output.type, self=source, other=constant.output)
        fix = Fix.safe(replace(node, constant, product))
        return self.finding(node, f"multiplies {source.type} by a scalar", fix)
