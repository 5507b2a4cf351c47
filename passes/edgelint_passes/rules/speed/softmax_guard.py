import math

from edgelint_passes.analysis.attention_masks import hides_nothing, source_mask_of
from edgelint_passes.analysis.masked_rows import have_no_closed_row, leaves_every_row_open
from edgelint_passes.analysis.ranges import Range
from edgelint_passes.analysis.softmax_guards import condition_nodes, guard_nodes, guarded_scores
from edgelint_passes.editing.attention import OpenMask, attend, causal, opened
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, Redirect, Remove
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, Node, Op, Value, sizes
from edgelint_passes.patterns.expressions import Expression, Var, call, chain
from edgelint_passes.patterns.matcher import can_look_through, lookthrough
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import Pattern, note

_GUARD = note("the guard is six kernels over tensors as large as the scores")
_KEEPS_ROWS = (Op.VIEW, Op.EXPAND, Op.CLONE)


@lookthrough
def masked_product(scores: Var, mask: Var) -> Expression:
    product = scores & chain(Op.VIEW)(call(Op.BMM)())
    return call(Op.SOFTMAX)(call(Op.ADD)(product, mask, alpha=1))


@lookthrough
def chosen_softmax(weights: Var) -> Expression:
    return call(Op.WHERE)(other=weights & call(Op.SOFTMAX)())


class SoftmaxGuard(Rule):
    """The check for fully masked rows that lowering puts around the softmax of attention.

    `scaled_dot_product_attention` answers such a row with zeros, and to find one its decomposition
    makes five more tensors as large as the scores, on the CPU. That is often half of a
    transformer's time.

    The rounding fix writes the attention as `bmm`, `softmax` and `bmm`. It looks for fully masked
    rows once, in the mask, and they still give zeros. It is for targets with no attention of their
    own. A guard that is decomposed already, and that no mask needs, can go on any target.

    In a .pte the guard goes if no row can be fully masked. Otherwise the mask is tested once, and
    each layer jumps over its guard unless a row is. Finding the mask takes a delegate that
    edgelint can read, which XNNPACK's is.
    """

    name = "softmax-guard"
    usual = Variant(Pattern.SOFTMAX_GUARD, "A guard that can go")
    needed = Variant(_GUARD, "A guard that the mask may need")
    ahead = Variant(_GUARD, "Attention that is not decomposed yet")
    impact = Impact.BOTTLENECK
    fix_kind = FixKind.IN_PLACE
    roots = (Op.WHERE, Op.SCALED_DOT_PRODUCT_ATTENTION)
    advice = "write the attention as matmul, softmax and matmul"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.op is not Op.WHERE:
            return None if graph.target.keeps_attention else self._check_attention(node, graph)
        scores = guarded_scores(node)
        if scores is None or node in graph.skipped:
            return None
        subject = f"guards the softmax of {scores.type} against fully masked rows"
        if graph.program.is_lowered:
            return self._check_lowered(node, scores, f"{graph.program.name} {subject}", graph)
        softmax = _guarded_softmax(node, graph)
        if softmax is None or not graph.can_replace(softmax.output, node.output, since=softmax):
            return None
        is_needed = not have_no_closed_row(scores, graph)
        edits = _with_an_open_mask(node, softmax, graph)
        if edits is None and not is_needed:
            edits = [Redirect(node.output, softmax.output), Remove(node)]
        return self._found(node, subject, is_needed, self.usual, edits, graph)

    def _check_lowered(self, node: Node, scores: Value, subject: str, graph: Context) -> Match:
        from edgelint_passes.rules.speed.pte_guards import without_the_guard

        edits = without_the_guard(node, scores, graph) if graph.program.pte else None
        match = self.match(node, subject, Fix.rounding(edits) if edits else None)
        return match._replace(needs_lowering=not edits)

    def _check_attention(self, node: Node, graph: Context) -> Match:
        mask, result = node.args["attn_mask"], node.output
        types = (value.type for value in (*node.inputs, result))
        key = (*types, *node.literals, mask, result.must_stay, graph.aliasing[result].marks)
        is_open, edits = graph.planned(
            key,
            lambda: (mask is None or leaves_every_row_open(mask, graph), _if_faster(node, graph)),
        )
        subject = "lowering adds six CPU kernels to this attention, to handle fully masked rows"
        return self._found(node, subject, not is_open, self.ahead, edits, graph)

    def _found(
        self,
        node: Node,
        subject: str,
        is_needed: bool,
        otherwise: Variant,
        edits: list[Edit] | None,
        graph: Context,
    ) -> Match:
        reason = ", which its mask can produce" if is_needed else ", and there can be none"
        fix = Fix.rounding(edits) if edits else None
        variant = self.needed if is_needed else otherwise
        match = self.match(node, subject + reason, fix, variant=variant)
        needs_a_target = graph.target is GENERIC and not edits
        return match._replace(fix_with_a_target=Grade.ROUNDING if needs_a_target else None)

    def time_lost(self, match: Match, graph: Context) -> float:
        (node,) = match.nodes
        return graph.forecast.cpu_time_of(guard_nodes(node) or [node])


def _open_mask(build: Builder, mask: Value, graph: Context) -> OpenMask | None:
    """Builds the `OpenMask`, once for all layers that share the mask. None if it hides nothing."""
    core = source_mask_of(mask, graph)
    if hides_nothing(core, graph):
        return None
    may_close = not leaves_every_row_open(core, graph)
    key = ("mask", core) if graph.aliasing[core].last_write < build.like.position else object()
    return OpenMask(*build.shared(key, lambda: opened(build, core, may_close)))


def as_products(node: Node, graph: Context) -> list[Edit] | None:
    """The edits that write an attention with `bmm` and `softmax`."""
    result = node.output
    if not _is_plain(node) or result.must_stay or graph.target.is_integer_only:
        return None
    if "strides" in graph.aliasing[result].marks or not isinstance(node.input.shape[-1], int):
        return None
    with graph.builder(like=node) as build:
        return _as_products(node, build, graph)
    return None


def _if_faster(node: Node, graph: Context) -> list[Edit] | None:
    edits = as_products(node, graph) if graph.has_own_forecast else None
    return edits if edits and graph.pays(edits) else None


def _as_products(node: Node, build: Builder, graph: Context) -> list[Edit]:
    args, result = node.args, node.output
    query, key, value = (args[name] for name in ("query", "key", "value"))
    depth, mask, lengths = query.shape[-1], args["attn_mask"], (query.shape[-2], key.shape[-2])
    if args["is_causal"]:
        open_mask = OpenMask(*build.shared(("causal", lengths), lambda: causal(build, *lengths)))
    else:
        open_mask = _open_mask(build, mask, graph) if mask else None  # type: ignore[assignment]
    # torch computes attention of half-precision tensors in float32.
    query, key, value = (build.to(x, FLOAT32) for x in (query, key, value))
    scale = 1 / math.sqrt(depth) if args["scale"] is None else args["scale"]
    attended = attend(build, query, key, value, open_mask, scale)
    attended = attended if result.dtype is FLOAT32 else build.cast(attended, result.dtype)
    # A no-op reshape after it would keep the new permutes from cancelling the model's own.
    after = node.next
    is_viewed = after.op is Op.VIEW and list(result.users) == [after]
    is_noop = is_viewed and after.output.shape == result.shape
    if is_noop and not after.output.must_stay and after.output.type.has_same_strides(result.type):
        return [*build.replace(after, build.laid_out_as(attended, result.type)), Remove(node)]
    return build.replace(node, build.laid_out_as(attended, result.type))


def _is_plain(node: Node) -> bool:
    args = node.args
    query, key, value = (args[name].shape for name in ("query", "key", "value"))
    scale, result = args["scale"], node.output.type
    if args["dropout_p"] or (args["is_causal"] and args["attn_mask"]) or isinstance(scale, Value):
        return False
    if scale is not None and not 1e-18 < abs(scale) < 1e18:
        return False
    if len(query) < 2 or 0 in (*query, *value) or query[:-1] != result.shape[:-1]:
        return False
    heads = (*query[-3:-2], *key[-3:-2])
    are_grouped = len(heads) == 2 and all(isinstance(count, int) for count in heads)
    if len(key) != len(query) or key[:-1] != value[:-1] or key[:-3] != query[:-3]:
        return False
    is_supported = result.dtype.is_float and result.dtype.bits <= 32 and result.is_dense
    return is_supported and (key[:-2] == query[:-2] or (are_grouped and not heads[0] % heads[1]))


def _with_an_open_mask(guard: Node, softmax: Node, graph: Context) -> list[Edit] | None:
    """The edits that replace the guard of `softmax(product + mask)` by a test of the mask."""
    found = masked_product.at(softmax, graph) if graph.target.takes_rewrites else None
    if found is None or not isinstance(mask := found["mask"], Value):
        return None
    scores = found["scores"]
    if scores.shape != guard.output.shape or {scores.dtype, mask.dtype} != {FLOAT32}:
        return None
    if not have_no_closed_row(scores, graph):
        return None
    with graph.builder(like=guard) as build:
        edits = _unguarded(guard, scores, mask, build, graph)
        return edits if graph.pays(edits) else None
    return None


def _unguarded(
    guard: Node, scores: Value, mask: Value, build: Builder, graph: Context
) -> list[Edit]:
    open_mask = _open_mask(build, mask, graph)
    weights = build.softmax(build.add(scores, open_mask.added) if open_mask else scores)
    if open_mask is None or open_mask.divisor is None:
        edits = build.replace(guard, weights)
    elif product := _weighted_sum(guard.output):  # which is much smaller than the scores
        edits = [*build.insert(guard), Redirect(guard.output, weights), Remove(guard)]
        rows = build.reshape(product.output, [*scores.shape[:-1], product.output.shape[-1]])
        zeroed = build.view(build.div(rows, open_mask.divisor), product.output.shape)
        edits += [Redirect(product.output, zeroed), *build.insert(product.next)]
    else:
        edits = build.replace(guard, build.div(weights, open_mask.divisor))
    return edits


def _weighted_sum(weights: Value) -> Node | None:
    """The `bmm` that is the only use of the attention weights, and keeps their rows in order."""
    value = weights
    while len(value.users) == 1 and not value.must_stay:
        (user,) = value.users
        if user.op is Op.BMM and user.inputs.count(value) == 1 and user.input is value:
            return None if user.output.must_stay else user
        if user.op not in _KEEPS_ROWS or user.output.shape[-1:] != weights.shape[-1:]:
            break
        if sizes.product(user.output.shape) != sizes.product(weights.shape):
            break
        value = user.output
    return None


def _guarded_softmax(where: Node, graph: Context) -> Node | None:
    path = condition_nodes(where)
    found = chosen_softmax.at(where, graph) if path else None
    softmax = found.node("weights") if found else None
    if softmax is None or softmax.input is not path[3].input:
        return None
    is_by_row = softmax.args["dim"] in (-1, len(softmax.input.shape) - 1)
    fills_zero = graph.range_of(where.args["self"]) == Range(0, 0)
    return softmax if is_by_row and fills_zero and can_look_through([where, *path], graph) else None
