from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.editing.edits import Redirect, Remove
from edgelint_passes.ir import Node, Op
from edgelint_passes.patterns.expressions import Expression, Var, permute
from edgelint_passes.patterns.matcher import view_pair
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


@view_pair
def two_permutes(source: Var, middle: Var) -> Expression:
    return permute(middle & permute(source))


class PermuteChain(Rule):
    """Two permutes or transposes in a row where one would do, or none.

        k = k.transpose(1, 2).transpose(2, 3)  # k = k.permute(0, 2, 3, 1)

    A weight's permutes are left alone, because backends recognize a `Linear` by them.
    """

    name = "permute-chain"
    usual = Variant(Pattern.PERMUTE)
    fix_kind = FixKind.MERGE
    roots = (Op.PERMUTE,)
    advice = "permute once, straight to the last order"

    def check(self, node: Node, graph: Context) -> Match | None:
        found = two_permutes.at(node, graph)
        if found is None or graph.target.may_rebuild(node) or found["source"] in graph.constants:
            return None
        first = found.node("middle")
        source, result, before = first.input, node.output, order_of(first)
        order = [before[dim] for dim in order_of(node)]
        route = f"permutes {source.type} twice"
        shared = bool(node.operator.aliases)
        if order == sorted(order) and graph.can_replace(source, result, since=first, shared=shared):
            fix = Fix.safe([Redirect(result, source), Remove(node)])
            return self.match(node, f"{route}, which changes nothing", fix)
        if not graph.can_become_a_view(node):
            return None
        merged = None
        with graph.builder(like=node) as build:
            merged = Fix.safe(build.replace(node, build.permute(source, order)))
        return self.match(node, f"{route}, where once would do", merged)
