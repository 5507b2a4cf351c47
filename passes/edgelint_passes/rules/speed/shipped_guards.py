"""The fix of `softmax-guard` in a .pte, which can call no other kernel. Not itself a rule."""

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.attention_masks import core_of
from edgelint_passes.analysis.guards import guard_nodes
from edgelint_passes.analysis.lowered_scores import masks_in
from edgelint_passes.analysis.masks import leaves_every_row_open
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.shipped import base_of
from edgelint_passes.rewrite.edits import Edit, Redirect, Remove
from edgelint_passes.rewrite.skipping import behind_a_jump, open_rows
from edgelint_passes.rules.context import Context


def without_the_guard(where: Node, scores: Value, graph: Context) -> list[Edit] | None:
    softmax, masks = where.args["other"], masks_in(scores, graph)
    maker, guard = softmax.producer, guard_nodes(where)
    if masks is None or masks[1:] or maker is None or not graph.is_intact(*guard[1:5]):
        return None
    if not graph.can_stand_in(softmax, where.output, since=maker):
        return None
    if masks and not (masks[0].producer or masks[0].role):
        return None  # it is inside the delegate, where no kernel can test it
    if not masks or leaves_every_row_open(masks[0], graph):
        return [Redirect(where.output, softmax), Remove(where)]
    is_private = base_of(softmax) is softmax and set(softmax.users) <= set(guard)
    # A shared test is kept for the later layers anyway, so it may as well come early, and be small.
    mask = core_of(masks[0], graph) if masks[0].readers[1:] else masks[0]
    source, storage = base_of(mask).producer, graph.aliasing[mask]
    if not is_private or softmax.pinned or storage.last_write != NEVER or storage.marks:
        return None
    if not mask.shape or (source and source.op is Op.MOVE):
        return None
    with graph.builder(like=where) as build:
        (is_open,) = graph.shared(("open rows", mask), build, lambda: [open_rows(build, mask)])
        test = build.insert(_place_for_the_test(mask, scores, graph))
        return [*test, *behind_a_jump(build, where, is_open)]
    return None


def _place_for_the_test(mask: Value, scores: Value, graph: Context) -> Node:
    """Before every layer that shares it, on every way through the method."""
    adder, source = scores.producer, base_of(mask).producer
    has_branches = any(node.op is Op.MOVE for node in graph)
    if adder and mask in adder.inputs and not has_branches:
        return adder.next  # the arena is at its fullest while that runs
    return source.next if source else graph.output.next
