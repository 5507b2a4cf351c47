from edgelint_passes.editing.edits import bypass
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class NoopClone(Rule):
    """A copy that nothing needs.

    `clone`, `contiguous` and the copies that `to_edge` makes of them and of dropout.

        y = conv(x).clone()  # y = conv(x)

    A copy is no finding when it changes the layout, when either side is written later, or when it
    keeps an output from sharing memory with an input, the module's state or another output.
    """

    name = "noop-clone"
    usual = Variant(Pattern.FLOAT_COPY, "Floats")
    of_integers = Variant(Pattern.INTEGER_COPY, "Integers or booleans")
    impact = Impact.DELEGATION
    fix_kind = FixKind.BYPASS
    roots = (Op.CLONE,)
    advice = "drop the copy"

    def check(self, node: Node, graph: Context) -> Match | None:
        if not graph.is_noop(node):
            return None
        variant = self.usual if node.output.dtype.is_float else self.of_integers
        message = f"copies {node.output.type} for nothing"
        return self.match(node, message, Fix.safe(bypass(node)), variant=variant)
