from edgelint_passes.analysis.guards import guard_nodes, guarded_scores, guarded_softmax
from edgelint_passes.analysis.masks import leaves_every_row_open
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.edits import Redirect, Remove
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import Pattern, note
from edgelint_passes.wording import lower_with_passes

_GUARD = note("the guard is six kernels over tensors as large as the scores")
_RISK = "results differ only if scores overflow or inputs are infinite"
_BEFORE_LOWERING = "before lowering, write the attention as bmm, softmax and bmm"
_NEEDED = "pass no mask, is_causal=True or a mask of finite numbers, and the guard can go"


class SoftmaxGuard(Rule):
    """The check for wholly masked rows that decomposed attention puts around its softmax.

    `scaled_dot_product_attention` answers such a row with zeros, and to find one it makes five more
    tensors as large as the scores. No row is wholly masked where there is no mask, a causal one or
    a finite one. Without the guard, results then differ only if scores overflow or inputs are
    infinite, so the fix is unsafe. Opt in with `--extend-safe-fixes softmax-guard`.

    Where a mask could blank a row there is no fix. An ATen file does not hold the guard yet, so
    there the finding is at the attention, and the fix is in `transform_passes`.
    """

    name = "softmax-guard"
    usual = Variant(Pattern.SOFTMAX_GUARD, "A guard that can go")
    needed = Variant(_GUARD, "A guard that the mask may need")
    ahead = Variant(_GUARD, "Attention that is not decomposed yet")
    closes_splits = True
    roots = (Op.WHERE, Op.SCALED_DOT_PRODUCT_ATTENTION)
    grows_to_a_warning = True
    advice = "write the attention as matmul, softmax and matmul"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.op is not Op.WHERE:
            return self._check_attention(node, graph)
        if (
            graph.program.is_lowered
            and (scores := guarded_scores(node))
            and not node.args["other"].made_by(Op.SOFTMAX)
        ):
            method = graph.program.name
            message = f"{method} guards the softmax of {scores.type} against wholly masked rows"
            return self.match(node, message, advice=_BEFORE_LOWERING)
        softmax = guarded_softmax(node, graph)
        if softmax is None or not graph.can_stand_in(softmax.output, node.output, since=softmax):
            return None
        subject = f"guards the softmax of {softmax.input.type} against wholly masked rows"
        if not leaves_every_row_open(softmax.input, graph):
            return self.match(
                node, f"{subject}, which its mask may make", variant=self.needed, advice=_NEEDED
            )
        fix = Fix.unsafe([Redirect(node.output, softmax.output), Remove(node)], _RISK)
        return self.match(node, f"{subject}, and there can be none", fix)

    def _check_attention(self, node: Node, graph: Context) -> Match:
        mask, subject = (
            node.args["attn_mask"],
            "lowering will guard this attention against wholly masked rows",
        )
        if mask is not None and not leaves_every_row_open(mask, graph):
            return self.match(
                node, f"{subject}, which its mask may make", variant=self.needed, advice=_NEEDED
            )
        advice = f"{lower_with_passes(graph.target.name, self.name)}, which is unsafe since {_RISK}"
        return self.match(
            node, f"{subject}, and there can be none", variant=self.ahead, advice=advice
        )

    def time_lost(self, match: Match, graph: Context) -> float:
        (node,) = match.nodes
        return graph.forecast.cpu_time_of(guard_nodes(node) or [node])
