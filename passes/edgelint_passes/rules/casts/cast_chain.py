from edgelint_passes.analysis.casts import chain_ending_at, is_exact
from edgelint_passes.editing.edits import Redirect, Remove, SetArgument, keep_copying
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class CastChain(Rule):
    """Two casts in a row where one would do, or none.

        y = x.double().float()  # x is float32: y = x
        y = x.int().float()     # x is int8: y = x.float()

    The middle type has to hold every value of the first, so a chain that rounds or wraps is left
    alone. So is one that goes from a float to an integer that might not hold it, since that result
    is undefined. Other readers of the middle value keep it.
    """

    name = "cast-chain"
    usual = Variant(Pattern.CAST_CHAIN)
    impact = Impact.DELEGATION
    fix_kind = FixKind.BYPASS
    roots = (Op.CAST,)
    advice = "cast once, straight to the last type"

    def check(self, node: Node, graph: Context) -> Match | None:
        first = chain_ending_at(node, graph)
        if first is None or not is_exact(first, node, graph):
            return None
        source, result = first.input, node.output
        route = f"casts {source.dtype} to {first.output.dtype} and then to {result.dtype}"
        if graph.can_replace(source, result, since=first):
            fix = Fix.safe([Redirect(result, source), Remove(node)])
            return self.match(node, f"{route}, which changes nothing", fix)
        edits = [SetArgument(node, node.input_name, source)]
        if source.dtype is not result.dtype:
            return self.match(node, f"{route}, where one cast would do", Fix.safe(edits))
        if node.operator.aliases and not keep_copying(node):
            return None
        fix = Fix.safe([*keep_copying(node), *edits])
        return self.match(node, f"{route}, where one copy would do", fix)

    def time_lost(self, match: Match, graph: Context) -> float:
        (second,) = match.nodes
        return graph.forecast.time_of(filter(None, [second, second.input.producer]))
