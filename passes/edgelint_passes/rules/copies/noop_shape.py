from edgelint_passes.editing.edits import bypass
from edgelint_passes.ir import Node, Op, Value, sizes
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import FREE, Pattern


class NoopShape(Rule):
    """An `expand`, `repeat`, `view`, `reshape` or `slice` that keeps the shape.

    Most are not in your source: `to_edge` puts two expands in front of every batched `matmul`.

        y = x.expand(3, 4)  # x is [3, 4] already

    With dynamic shapes, the shape has to hold for every size that the export allows.
    """

    name = "noop-shape"
    usual = Variant(FREE, "A view, a squeeze or a slice")
    expand = Variant(Pattern.IDLE_EXPAND, "An expand")
    repeat = Variant(Pattern.IDLE_REPEAT, "A repeat")
    fix_kind = FixKind.BYPASS
    roots = (Op.EXPAND, Op.REPEAT, Op.VIEW, Op.SLICE, Op.SQUEEZE)
    advice = "drop it, or make it only when the shape differs"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.input.shape != node.output.shape or not graph.is_noop(node):
            return None
        if node.op is Op.SLICE and not _takes_everything(node):
            return None
        message = f"{node.operator.title} keeps the shape {list(node.output.shape)}"
        variant = {Op.EXPAND: self.expand, Op.REPEAT: self.repeat}.get(node.op)
        return self.match(node, message, Fix.safe(bypass(node)), variant=variant)


def _takes_everything(node: Node) -> bool:
    """Whether a slice is whole at every size. Export's guard on its shape is not in the file."""
    size = node.input.shape[node.args["dim"]]
    if isinstance(size, int):
        return True
    limits = (node.args["start"], node.args["end"])
    start, end = (limit.size if isinstance(limit, Value) else limit for limit in limits)
    largest = min(sizes.bounds(size)[1], 2**62)
    from_first = node.args["start"] is None or start in (0, size * -1)
    from_first |= start is not None and sizes.bounds(start)[1] <= -largest
    to_last = node.args["end"] is None or end == size
    to_last |= end is not None and sizes.bounds(end)[0] >= largest
    return from_first and to_last and node.args["step"] == 1
