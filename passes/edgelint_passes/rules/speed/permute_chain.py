from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.edits import Redirect, Remove, draft, replace
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class PermuteChain(Rule):
    """Two permutes or transposes in a row where one would do, or none.

        k = k.transpose(1, 2).transpose(2, 3)  # k = k.permute(0, 2, 3, 1)

    A weight's permutes are left alone, because backends recognize a `Linear` by them.
    """

    name = "permute-chain"
    roots = ("permute",)
    advice = "permute once, straight to the last order"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        first = node.input.made_by("permute")
        if first is None or is_part_of_linear(node) or not graph.can_skip(first, node):
            return None
        if first.input in graph.constants:
            return None
        source, result, before = first.input, node.output, _order(first)
        order = [before[dim] for dim in _order(node)]
        route = f"permutes {source.type} twice"
        shared = bool(node.operator.aliases)
        if order == sorted(order) and graph.can_stand_in(
            source, result, since=first, shared=shared
        ):
            fix = Fix.safe([Redirect(result, source), Remove(node)])
            return self.finding(node, f"{route}, which changes nothing", fix)
        if not graph.can_respell(node):
            return None
        merged = draft("permute", graph, node, result.type, self=source, dims=order)
        return self.finding(node, f"{route}, where once would do", Fix.safe(replace(node, merged)))


def _order(node: Node) -> list[int]:
    order = list(range(len(node.input.shape)))
    if "dims" in node.args:
        return [order[dim] for dim in node.args["dims"]]
    if len(order) > 1:
        first, second = node.args.get("dim0", 0), node.args.get("dim1", 1)
        order[first], order[second] = order[second], order[first]
    return order
