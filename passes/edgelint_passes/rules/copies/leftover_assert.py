from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.assertions import always_holds, metadata_holds
from edgelint_passes.edits import Remove
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.rule import Rule


class LeftoverAssert(Rule):
    """A runtime check that export left in the graph.

    Export puts `_assert_tensor_metadata` in front of every `.to()`, and turns `torch._check` into
    `_assert_scalar`. Lowering drops both, so they never protect a device; before that they keep
    dead values alive and stand in the way of pattern matching.

    Removing one is safe where the graph proves it true. Otherwise it is unsafe, since PyTorch would
    no longer reject the inputs that fail it.
    """

    name = "leftover-assert"
    roots = ("assert_metadata", "assert")
    advice = "check the condition in the caller, since the device will not"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        if node.op == "assert_metadata":
            subject, holds = f"the type of {node.input.type}", metadata_holds(node, graph)
        else:
            subject, holds = "a condition", always_holds(node, graph)
        if holds:
            message = f"asserts {subject}, which the graph guarantees"
            return self.finding(node, message, Fix.safe([Remove(node)]))
        fix = Fix.unsafe([Remove(node)], "inputs that fail the check would no longer be rejected")
        return self.finding(node, f"asserts {subject}, which a device does not check", fix)
