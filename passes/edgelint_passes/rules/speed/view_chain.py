from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.edits import Redirect, Remove, SetArgument, draft, replace
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.operators import RESHAPES
from edgelint_passes.rule import Rule


class ViewChain(Rule):
    """Two reshapes in a row where one would do, or none.

        y = x.view(2, 6).view(12)  # y = x.view(12)

    `to_edge` leaves one wherever a decomposed `Linear` or `matmul` meets a reshape of yours. Only a
    contiguous tensor's reshapes are merged, since those of others may copy, and never into the view
    that opens a decomposed `Linear`, which XNNPACK relies on.
    """

    name = "view-chain"
    roots = tuple(sorted(RESHAPES))
    advice = "reshape once, straight to the last shape"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        first = node.input.made_by(*RESHAPES)
        if first is None or is_part_of_linear(node) or not graph.can_skip(first, node):
            return None
        source, middle, result = first.input, first.output, node.output
        if middle.shape in (source.shape, result.shape) or not source.type.is_contiguous:
            return None
        if is_part_of_linear(source.producer) and (
            result.shape == source.shape or len(middle.users) > 1
        ):
            return None  # the layer's result has to reach one view, whatever its shape then is
        route = f"reshapes {list(source.shape)} to {list(middle.shape)} and then"
        if graph.can_stand_in(source, result, since=first, shared=bool(node.operator.aliases)):
            return self.finding(
                node, f"{route} back", Fix.safe([Redirect(result, source), Remove(node)])
            )
        if "size" in node.args or "shape" in node.args:
            fix = Fix.safe([SetArgument(node, node.input_name, source)])
        elif "view" in (first.op, node.op) and result.type.is_static and graph.can_respell(node):
            view = draft("view", graph, node, result.type, self=source, size=list(result.shape))
            fix = Fix.safe(replace(node, view))
        else:
            return None
        return self.finding(node, f"{route} to {list(result.shape)}", fix)
