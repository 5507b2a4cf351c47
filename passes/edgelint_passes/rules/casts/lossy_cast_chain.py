from edgelint_passes.analysis.casts import chain_ending_at
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class LossyCastChain(Rule):
    """Two casts that round or wrap, which QNN lowering merges into one that does not.

        y = x.int().float()  # 2.9 is 2.0 in PyTorch, and stays 2.9 on the device

    There is no fix, because only you know whether the loss is meant. If it is, write it as
    arithmetic, such as `torch.trunc(x)`. If not, drop the middle cast.
    """

    name = "lossy-cast-chain"
    usual = Variant(Pattern.LOSSY_CAST_CHAIN, only_where_stated=True)
    roots = (Op.CAST,)
    advice = "write the rounding as arithmetic, such as torch.trunc(x), or drop the middle cast"

    def check(self, node: Node, graph: Context) -> Match | None:
        first = chain_ending_at(node, graph)
        if first is None:
            return None
        source, middle, result = first.input.dtype, first.output.dtype, node.output.dtype
        if middle.holds(source) or "other" in (source.kind, middle.kind):
            return None
        if source.is_discrete and middle.is_discrete and graph.range_of(first.input).fits(middle):
            return None
        is_narrowed = middle.kind == result.kind and middle.bits >= result.bits
        if is_narrowed and (middle.is_integer or middle.holds(result)):
            return None  # the last cast loses all that the first one does
        return self.match(
            node,
            f"relies on what is lost by casting {source} to {middle} to {result}",
        )
