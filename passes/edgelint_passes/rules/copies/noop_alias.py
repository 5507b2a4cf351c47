from edgelint_passes.analysis.aliasing import is_idle_dropout
from edgelint_passes.editing.edits import bypass
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class NoopAlias(Rule):
    """A node that passes its input on: `alias`, dropout in eval mode, or a no-op `detach`.

        y = F.dropout(x, 0.1, training=False)  # y = x

    `detach` counts only where no gradient can reach it from an input or a parameter, since ATen and
    core ATen files can still be trained.
    """

    name = "noop-alias"
    usual = Variant(Pattern.ALIAS, "An alias or a detach")
    dropout = Variant(Pattern.FLOAT_COPY, "Dropout")
    fix_kind = FixKind.BYPASS
    roots = (Op.ALIAS, Op.DETACH, Op.DROPOUT)
    advice = "drop it from the model that you export"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.op is Op.DROPOUT and not is_idle_dropout(node):
            return None
        if node.op is Op.DETACH and graph.carries_gradient(node.input):
            return None
        if not graph.is_noop(node):
            return None
        message = f"{node.operator.title} passes {node.input.type} on unchanged"
        variant = self.dropout if node.op is Op.DROPOUT else self.usual
        return self.match(node, message, Fix.safe(bypass(node)), variant=variant)
