"""Grouped-query attention, as lowering leaves it in a .pte."""

from edgelint_passes.analysis.delegates import definition
from edgelint_passes.ir import RESHAPES, Node, Op

_BEFORE_A_PRODUCT = {*RESHAPES, Op.ELIDED_VIEW, Op.PERMUTE, Op.CLONE, Op.EXPAND, Op.MUL}
_MAX_STEPS = 16


def copies_of_heads(product: Node) -> list[Node]:
    """The nodes that repeat a product's keys or values for each head, from the `expand` on."""
    steps: list[Node] = []
    node = definition(product.args["mat2"]).producer if product.op is Op.BMM else None
    while node and node.op in _BEFORE_A_PRODUCT and len(steps) < _MAX_STEPS:
        if any(x.is_tensor and x.shape for x in node.inputs[1:]):
            break
        steps.append(node)
        node = definition(node.input).producer
    expand = next(filter(_repeats_heads, steps), None)
    return [expand, *(step for step in steps if step is not expand)] if expand else []


def _repeats_heads(node: Node) -> bool:
    if node.op is not Op.EXPAND or not len(node.input.shape) == len(node.output.shape) == 5:
        return False
    return node.input.shape[2] == 1 != node.output.shape[2]
