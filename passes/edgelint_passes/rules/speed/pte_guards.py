"""The fix of `softmax-guard` in a .pte, which can call no other kernel. Not itself a rule."""

from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.attention_masks import source_mask_of
from edgelint_passes.analysis.lowered_scores import masks_in
from edgelint_passes.analysis.masked_rows import leaves_every_row_open
from edgelint_passes.analysis.softmax_guards import guard_nodes
from edgelint_passes.editing.edits import Edit, Redirect, Remove
from edgelint_passes.editing.guard_jump import behind_a_jump, open_rows
from edgelint_passes.ir import Node, Op, Value, sizes
from edgelint_passes.ir.pte_method import base_of
from edgelint_passes.rules.rule import Context

_CHEAP_TO_TEST = 8192  # elements, as in the mask of one decoding step


def without_the_guard(where: Node, scores: Value, graph: Context) -> list[Edit] | None:
    softmax, masks = where.args["other"], masks_in(scores, graph)
    maker, guard = softmax.producer, guard_nodes(where)
    if masks is None or masks[1:] or maker is None or not graph.has_no_later_write(*guard[1:5]):
        return None
    if not graph.can_replace(softmax, where.output, since=maker):
        return None
    if masks and not (masks[0].producer or masks[0] in graph.inputs):
        return None  # it is inside the delegate, where no kernel can test it
    if not masks or leaves_every_row_open(masks[0], graph):
        return [Redirect(where.output, softmax), Remove(where)]
    is_private = base_of(softmax) is softmax and set(softmax.users) <= set(guard)
    if not is_private or softmax.must_stay:
        return None
    return _behind_a_jump(where, scores, masks[0], graph)


def _behind_a_jump(where: Node, scores: Value, mask: Value, graph: Context) -> list[Edit] | None:
    """The edits that skip the guard unless a row of the mask is fully masked."""
    # Only a large test is shared: its result stays in the arena, which is often full.
    is_shared = bool(mask.readers[1:]) and sizes.largest(mask.type.numel) > _CHEAP_TO_TEST
    mask = source_mask_of(mask, graph) if is_shared else mask
    source, storage = base_of(mask).producer, graph.aliasing[mask]
    if storage.last_write != NEVER or storage.marks or not mask.shape or not scores.producer:
        return None
    if is_shared and source and source.op is Op.MOVE:
        return None  # each branch has a move of its own
    with graph.builder(like=where) as build:
        key = ("open rows", mask) if is_shared else object()
        (is_open,) = build.shared(key, lambda: [open_rows(build, mask)])
        # Right after the mask, a shared test comes before every layer on every path.
        before = (source or graph.output) if is_shared else scores.producer
        return [*build.insert(before.next), *behind_a_jump(build, where, is_open)]
    return None
