"""XNNPACK, the delegate for the CPUs of phones and laptops."""

from collections.abc import Sequence

from edgelint_passes.analysis import pooling
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.copies import MAX_FAMILY, family_of, is_copy
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.rewrite.edits import Edit, Redirect
from edgelint_passes.targets.costs import (
    ABSORBED,
    CONVERTED,
    FREE,
    KERNEL,
    SPLITS,
    Pattern,
    error,
    warning,
)
from edgelint_passes.targets.target import Evidence, Refusal, Target, Veto

_APPROXIMATED = (Op.COS, Op.ELU, Op.EXP, Op.GELU, Op.LOG, Op.RSQRT, Op.SIGMOID, Op.SIN, Op.TANH)


class Xnnpack(Target):
    name = "xnnpack"
    evidence = Evidence.MEASURED
    delegate = "XnnpackBackend"
    rebuilds_linear = True
    costs = {
        Pattern.IDLE_CAST: FREE,
        Pattern.CAST_CHAIN: SPLITS,
        Pattern.FLOAT_COPY: FREE,
        Pattern.INTEGER_COPY: SPLITS,
        Pattern.ALIAS: SPLITS,
        Pattern.IDLE_EXPAND: SPLITS,
        Pattern.IDLE_REPEAT: SPLITS,
        Pattern.PERMUTE: ABSORBED,
        Pattern.INNER_UNSQUEEZE: SPLITS,
        Pattern.FLOAT_ARITHMETIC: ABSORBED,
        Pattern.SCALAR_ARITHMETIC: SPLITS,
        Pattern.SCALAR_MULTIPLY: SPLITS,
        Pattern.REPEATED_OPERATOR: KERNEL,
        Pattern.SOFTMAX_GUARD: warning(
            "it is six kernels over tensors as large as the scores, and a split"
        ),
        Pattern.PAD_BEFORE_MAXPOOL: warning(
            "the pad copies the tensor, and one of -inf fails to serialize", "1.4"
        ),
        Pattern.REFUSED_MAXPOOL: SPLITS,
        Pattern.REQUANTIZING: ABSORBED,
        Pattern.FLOAT_IO: CONVERTED,
        Pattern.MISSING_KERNEL: error("the method fails to load on the device", "1.4"),
    }

    def takes(self, operator: Operator) -> bool:
        return "xnnpack" in operator.flags

    def approximates(self, node: Node) -> bool:
        return node.op in _APPROXIMATED and self.takes(node.operator)

    def veto(self, pattern: Pattern | None, edits: Sequence[Edit], graph: Analysed) -> Veto | None:
        if pattern is Pattern.VIEWS_AROUND_MATMUL:
            return Veto("it splits XNNPACK's delegates", is_only_slower=True)
        for edit in edits:
            if type(edit) is Redirect and self._strands_a_clone(edit.old, edit.new):
                return Veto("XNNPACK would drop a clone that has to leave the delegate")
        return None

    def _strands_a_clone(self, old: Value, new: Value) -> bool:
        """XNNPACK drops every clone inside a delegate.

        If two copies of one tensor then leave the delegate, lowering fails. If the copy of an input
        leaves it, the result is wrong.
        """
        if is_copy(old.producer):
            return False  # the two are copies of each other already
        family = family_of(old) | family_of(new)
        clones = [value for value in family if is_copy(value.producer)]
        if clones and (len(family) > MAX_FAMILY or any(value.is_output for value in clones)):
            return True
        readers = (each for value in clones for each in value.readers if each is not old.producer)
        if all(self.takes(each.operator) for each in readers):
            return False  # a clone goes into the delegate of its readers
        read = {
            new if value is old else value
            for value in family
            if any(not is_copy(each) and each is not old.producer for each in value.readers)
        }
        return len(read) > 1

    def refusal(self, node: Node, graph: Analysed) -> Refusal | None:
        if node.op is not Op.MAX_POOL:
            return None
        if pooling.reads_indices(node):
            return Refusal("max-pool's indices are read")
        windows = pooling.windows(node)
        if not windows:
            return None
        is_offered = node.operator.title == "max_pool2d"  # its decomposition is never delegated
        if is_offered and not pooling.is_spelled_out(node):
            return Refusal(
                "max-pool does not spell out its kernel and stride for both dimensions", True
            )
        if len(windows) != 2:
            return Refusal(f"max-pool is {len(windows)}-dimensional")
        if any(window.stride > window.kernel for window in windows):
            return Refusal("max-pool's stride is larger than its kernel")
        if len(node.input.shape) != 4:
            return Refusal("max-pool's input has no batch dimension", crashes=is_offered)
        return None
