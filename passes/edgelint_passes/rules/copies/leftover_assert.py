from edgelint_passes.analysis.assertions import always_holds, metadata_holds
from edgelint_passes.editing.edits import Remove
from edgelint_passes.ir import Node, Op
from edgelint_passes.rules.rule import Context, Fix, Match, Rule, Variant
from edgelint_passes.targets.costs import FREE


class LeftoverAssert(Rule):
    """A runtime check that export left in the graph.

    Export puts `_assert_tensor_metadata` in front of every `.to()`, and turns `torch._check` into
    `_assert_scalar`. Lowering drops both, so they never protect a device; before that they keep
    dead values alive and stand in the way of pattern matching.

    Removing one is safe where the graph proves it true. Otherwise it is unsafe, since PyTorch would
    no longer reject the inputs that fail it.
    """

    name = "leftover-assert"
    usual = Variant(FREE)
    roots = (Op.ASSERT_METADATA, Op.ASSERT)
    advice = "check the condition in the caller, since the device will not"

    def check(self, node: Node, graph: Context) -> Match | None:
        if node.op is Op.ASSERT_METADATA:
            subject, holds = f"the type of {node.input.type}", metadata_holds(node, graph)
        else:
            subject, holds = "a condition", always_holds(node, graph)
        if holds:
            message = f"asserts {subject}, which the graph guarantees"
            return self.match(node, message, Fix.safe([Remove(node)]))
        fix = Fix.unsafe([Remove(node)], "inputs that fail the check would no longer be rejected")
        return self.match(node, f"asserts {subject}, which a device does not check", fix)
