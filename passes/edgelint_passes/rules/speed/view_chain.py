from edgelint_passes.editing.edits import Redirect, Remove, SetArgument
from edgelint_passes.ir import RESHAPES, Node, Op
from edgelint_passes.patterns.expressions import ANY, Expression, Var, call
from edgelint_passes.patterns.matcher import view_pair
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import note

_VIEWS = (*RESHAPES, Op.ELIDED_VIEW)


@view_pair
def two_views(middle: Var) -> Expression:
    return call(*_VIEWS)(middle & call(*_VIEWS)(ANY))


class ViewChain(Rule):
    """Two reshapes in a row where one would do, or none.

        y = x.view(2, 6).view(12)  # y = x.view(12)

    `to_edge` leaves one wherever a decomposed `Linear` or `matmul` meets a reshape of yours. Only a
    contiguous tensor's reshapes are merged, since those of others may copy, and never into the view
    that opens a decomposed `Linear`, which XNNPACK relies on.
    """

    name = "view-chain"
    usual = Variant(note("lowering turns a static view into no kernel"))
    fix_kind = FixKind.MERGE
    roots = _VIEWS
    advice = "reshape once, straight to the last shape"

    def check(self, node: Node, graph: Context) -> Match | None:
        found = two_views.at(node, graph)
        if found is None or graph.target.may_rebuild(node):
            return None
        first = found.node("middle")
        if first.op is node.op is Op.ELIDED_VIEW:
            return None  # neither has an instruction
        source, middle, result = first.input, first.output, node.output
        if middle.shape in (source.shape, result.shape) or not source.type.is_contiguous:
            return None
        bypasses_the_view = result.shape == source.shape or len(middle.users) > 1
        if graph.target.may_rebuild(source.producer) and bypasses_the_view:
            return None  # the layer's result has to reach one view, whatever its shape then is
        route = f"reshapes {list(source.shape)} to {list(middle.shape)} and then"
        if graph.can_replace(source, result, since=first, shared=bool(node.operator.aliases)):
            undone = Fix.safe([Redirect(result, source), Remove(node)])
            return self.match(node, f"{route} back", undone)
        fix = None
        has_a_view = Op.VIEW in (first.op, node.op) or bool(graph.program.pte)
        if "size" in node.args or "shape" in node.args:
            fix = Fix.safe([SetArgument(node, node.input_name, source)])
        elif has_a_view and result.type.is_static and graph.can_become_a_view(node):
            with graph.builder(like=node) as build:
                fix = Fix.safe(build.replace(node, build.view(source, result.shape)))
        else:
            return None
        return self.match(node, f"{route} to {list(result.shape)}", fix)
