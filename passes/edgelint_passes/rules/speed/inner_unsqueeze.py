from edgelint_passes.ir import FLOAT32, Node, Op
from edgelint_passes.rules.rule import Context, Fix, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class InnerUnsqueeze(Rule):
    """A squeeze or unsqueeze between operators that XNNPACK runs, which takes only a view.

    XNNPACK can add a last dimension and no other. The fix writes the node as the view that it is,
    where its shape is static.

        y = x.unsqueeze(1)  # y = x.view(2, 1, 3)
    """

    name = "inner-unsqueeze"
    usual = Variant(Pattern.INNER_UNSQUEEZE, only_where_stated=True)
    roots = (Op.UNSQUEEZE, Op.SQUEEZE)
    advice = "reshape with `view`"

    def check(self, node: Node, graph: Context) -> Match | None:
        source, result = node.input.type, node.output.type
        if result.shape in (source.shape, (*source.shape, 1)) or source.dtype is not FLOAT32:
            return None
        if not (result.is_static and source.is_contiguous and graph.could_join_a_delegate(node)):
            return None
        fix = None
        with graph.builder(like=node) as build:
            fix = Fix.safe(build.replace(node, build.view(node.input, result.shape)))
        message = f"{node.operator.title} makes {list(result.shape)}, as a view could"
        return self.match(node, message, fix)
