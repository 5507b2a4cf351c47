from edgelint_passes.analysis import pools
from edgelint_passes.analysis.pool_pads import Padding, padding_before
from edgelint_passes.editing.edits import SetArgument, set_arguments
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class UnfusedPadMaxpool(Rule):
    """A constant pad before a max-pool that the pool can do itself.

        y = F.max_pool2d(F.pad(x, (1, 1, 1, 1), value=-inf), 3, 2)  # F.max_pool2d(x, 3, 2, 1)

    The pad's value must never win: -inf, zero after a ReLU, or the lowest quantized value. The pad
    must be spatial, symmetric and at most half the kernel, the output must keep its shape under
    `ceil_mode`, and the pool's indices must go unread.
    """

    name = "unfused-pad-maxpool"
    usual = Variant(Pattern.PAD_BEFORE_MAXPOOL)
    roots = (Op.MAX_POOL,)
    impact = Impact.DELEGATION
    fix_kind = FixKind.IN_PLACE
    advice = "pass `padding` to the pool and drop the pad"

    def check(self, node: Node, graph: Context) -> Match | None:
        windows, padding = pools.windows(node), padding_before(node, graph)
        if not windows or not padding or pools.reads_indices(node):
            return None
        fused = _absorb(padding, windows)
        message = f"pads {padding.source.type} for a max-pool that can pad by itself"
        if fused and padding.is_copied:
            return self.match(padding.pad, message)
        if not fused or padding.source.type.suggested_order != node.input.type.suggested_order:
            return None
        edits = set_arguments(node, pools.geometry_arguments(fused))
        edits.append(SetArgument(node, node.input_name, padding.source))
        return self.match(padding.pad, message, Fix.safe(edits))


def _absorb(padding: Padding, windows: list[pools.Window]) -> list[pools.Window] | None:
    rank, fused = len(windows), []
    if any(padding.margins[:-rank]):
        return None
    spatial = zip(windows, padding.margins[-rank:], padding.source.shape[-rank:], strict=True)
    for window, margin, size in spatial:
        wider = window._replace(padding=window.padding + margin)
        if wider.padding > window.kernel // 2 or not wider.is_same_pool(size, window, margin):
            return None
        if size == 0 or not (padding.is_negative_infinity or wider.always_meets(size)):
            return None
        fused.append(wider)
    return fused
