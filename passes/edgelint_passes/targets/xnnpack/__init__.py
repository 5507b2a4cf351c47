"""XNNPACK, the delegate for the CPUs of phones and laptops."""

from collections.abc import Iterable, Sequence

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.copies import MAX_FAMILY, family_of, is_copy
from edgelint_passes.analysis.weights import is_weight
from edgelint_passes.editing.edits import Edit, Precompute, Redirect, SetArgument
from edgelint_passes.ir import Dialect, Node, Op, Value
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.runtime import Recipe, Runtime
from edgelint_passes.targets import costs as cost
from edgelint_passes.targets.costs import Pattern, warning
from edgelint_passes.targets.target import Blocker, Evidence, Quantizer, Target
from edgelint_passes.targets.xnnpack import shared_layers, softmax
from edgelint_passes.targets.xnnpack.backend import DynamicallyQuantized, XnnpackBackend, knows
from edgelint_passes.targets.xnnpack.supports import has_two_dynamic_sizes

_APPROXIMATED = (Op.COS, Op.ELU, Op.EXP, Op.GELU, Op.LOG, Op.RSQRT, Op.SIGMOID, Op.SIN, Op.TANH)

_FILTER = (
    "leave it in floats with quantizer.set_filter_function(lambda n: n.target != torch.ops.aten.{})"
)
_IN_FLOATS = {name: _FILTER.format(f"{name}.Tensor") for name in ("add", "mul")} | {
    # Before 1.6, the filter is not asked about a cat.
    "cat": "write torch.concat, which XNNPACKQuantizer leaves in floats",
    "": "keep activations in floats with "
    "get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)",
}


class Xnnpack(Target):
    name = "xnnpack"
    evidence = Evidence.MEASURED
    delegate = XnnpackBackend.delegate
    partitioner = "executorch.backends.xnnpack.partition.xnnpack_partitioner.XnnpackPartitioner"
    rebuilds_linear = True
    backend = f"{__name__}.backend.XnnpackBackend"
    runs_on_the_host = True
    quantizer = Quantizer("XNNPACKQuantizer", precision_advice=_IN_FLOATS)
    costs = {
        Pattern.IDLE_CAST: cost.FREE,
        Pattern.CAST_CHAIN: cost.SPLITS,
        Pattern.FLOAT_COPY: cost.FREE,
        Pattern.INTEGER_COPY: cost.SPLITS,
        Pattern.ALIAS: cost.SPLITS,
        Pattern.IDLE_EXPAND: cost.SPLITS,
        Pattern.IDLE_REPEAT: cost.SPLITS,
        Pattern.PERMUTE: cost.ABSORBED,
        Pattern.INNER_UNSQUEEZE: cost.SPLITS,
        Pattern.FLOAT_ARITHMETIC: cost.ABSORBED,
        Pattern.SCALAR_ARITHMETIC: cost.SPLITS,
        Pattern.SCALAR_MULTIPLY: cost.SPLITS,
        Pattern.REPEATED_OPERATOR: cost.KERNEL,
        Pattern.SOFTMAX_GUARD: warning(
            "it is six kernels over tensors as large as the scores, and a split"
        ),
        Pattern.PAD_BEFORE_MAXPOOL: warning("the pad copies the tensor"),
        Pattern.REFUSED_MAXPOOL: cost.SPLITS,
        Pattern.REQUANTIZING: cost.ABSORBED,
        Pattern.FLOAT_IO: cost.CONVERTED,
    }

    def backends(self, runtime: Runtime) -> list[Backend]:
        ahead = [DynamicallyQuantized(runtime)] if runtime.recipe is Recipe.LLM else []
        return [*ahead, XnnpackBackend(runtime)]

    def approximates(self, node: Node) -> bool:
        return node.op in _APPROXIMATED and knows(node.operator)

    def blocker_of(
        self, pattern: Pattern | None, edits: Sequence[Edit], graph: AnalysedGraph
    ) -> Blocker | None:
        if pattern is Pattern.VIEWS_AROUND_MATMUL:
            return Blocker("it splits XNNPACK's delegates", is_only_slower=True)
        for edit in edits:
            is_stranded = type(edit) is Redirect and self._strands_a_clone(edit.old, edit.new)
            if is_stranded or (graph.dialect is Dialect.EDGE and _turns_a_cast_into_a_clone(edit)):
                return Blocker("XNNPACK would drop a clone that has to leave the delegate")
            if any(map(has_two_dynamic_sizes, _given_a_stored_tensor(edit))):
                return Blocker("XNNPACK takes no 1-D convolution with two dynamic sizes")
        if graph.program_analysis(softmax.SoftmaxesAtRisk).grows_by(edits):
            return Blocker("XNNPACK could then take a softmax along the wrong dimension")
        if graph.program_analysis(shared_layers.Separators).are_lost_by(edits):
            return Blocker("XNNPACK could then fail on two layers that share a weight or a bias")
        return None

    def _strands_a_clone(self, old: Value, new: Value) -> bool:
        """Whether replacing `old` with `new` could make a clone an output of a delegate.

        XNNPACK drops every clone inside a delegate. If two copies of one tensor then leave it,
        lowering fails. If the copy of an input leaves it, the result is wrong.
        """
        if is_copy(old.producer):
            return False  # the two are copies of each other already
        family = family_of(old) | family_of(new)
        clones = [value for value in family if is_copy(value.producer)]
        if clones and (len(family) > MAX_FAMILY or any(value.is_output for value in clones)):
            return True
        readers = (reader for value in clones for reader in value.readers)
        if all(reader is old.producer or knows(reader.operator) for reader in readers):
            return False  # a clone goes into the delegate of its readers
        read = {
            new if value is old else value
            for value in family
            if any(not is_copy(reader) and reader is not old.producer for reader in value.readers)
        }
        return len(read) > 1


def _turns_a_cast_into_a_clone(edit: Edit) -> bool:
    """Whether the edit leaves a float cast that only copies. Before `to_edge`, that is harmless."""
    match edit:
        case SetArgument(node, _, Value() as source) if node.op is Op.CAST:
            return source.dtype.is_float and source.type.matches(node.output.type)
    return False


def _given_a_stored_tensor(edit: Edit) -> Iterable[Node]:
    """The nodes that get a stored operand from the edit, which may let XNNPACK delegate them."""
    match edit:
        case Redirect(old, new) if is_weight(new):
            return old.users
        case Precompute(value):
            return value.users
    return ()
