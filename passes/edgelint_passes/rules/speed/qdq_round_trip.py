from edgelint_passes.analysis.quantization import round_trip
from edgelint_passes.editing.edits import Redirect, Remove
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class QdqRoundTrip(Rule):
    """A dequantize and then a quantize with the same parameters.

    They give back the integers that they were given. Such a pair is often left where dropout or a
    copy stood between two quantized layers.

    Scale, zero point, range and dtype all have to match, and the integers must lie in that range
    already. The other order, quantize and then dequantize, rounds, and is no finding.
    """

    name = "qdq-round-trip"
    usual = Variant(Pattern.REQUANTIZING)
    fix_kind = FixKind.MERGE
    roots = (Op.QUANTIZE,)
    advice = "remove what stood between the two before you quantize"

    def check(self, node: Node, graph: Context) -> Match | None:
        found = round_trip.at(node, graph)
        if found is None or not graph.survives_requantizing(found.node("floats"), node):
            return None
        integers = found["integers"]
        if not graph.can_replace(integers, node.output, since=found.node("floats")):
            return None
        fix = Fix.safe([Redirect(node.output, integers), Remove(node)])
        return self.match(node, f"dequantizes {integers.type} only to quantize it again", fix)
