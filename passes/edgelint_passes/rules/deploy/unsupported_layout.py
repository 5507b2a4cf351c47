from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.editing.edits import Edit, MakeContiguous, Redirect
from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir import Dialect, Medium, Value, inference
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rule import Context, Fix


class UnsupportedLayout(ForecastRule):
    """A sample input that is transposed or expanded, or a channels-last tensor in the wrong place.

    Export records each sample's order in memory, and the runtime holds the model to it. An expanded
    sample stops lowering. A transposed one fails in a kernel, or gives wrong results on XNNPACK.

        torch.export.export(model, (x.t(),))  # (x.t().contiguous(),)

    Channels-last works where all of an operator's tensors are, and its kernel knows that layout.
    XNNPACK crashes on a convolution whose weight is channels-last.

    The fix gives such a kernel a contiguous copy, and stores such a weight contiguous. For a
    transposed or expanded sample it is unsafe: the input and its stored sample become contiguous.
    """

    name = "unsupported-layout"
    cause = Cause.LAYOUT
    advice = "export with contiguous samples and weights"

    def fix_for(self, problem: Problem, graph: Context) -> Fix | None:
        if problem.sample is None and (fix := super().fix_for(problem, graph)):
            return fix
        if graph.model.medium is not Medium.ARCHIVE or graph.dialect is Dialect.EDGE:
            return None
        tensors = (value for value in graph.inputs if value.is_tensor and value.readers)
        strided = [value for value in tensors if not value.type.is_contiguous]
        if problem.sample is None and any(value.is_stored for value in strided):
            return None
        inputs = [value for value in strided if problem.sample in (None, value)]
        per_input = [_taken_contiguous(value, graph) for value in inputs]
        if not per_input or not all(per_input):
            return None
        edits = [edit for group in per_input for edit in group]
        return Fix.unsafe(edits, "callers have to pass a contiguous tensor")


def _taken_contiguous(value: Value, graph: Context) -> list[Edit]:
    storage = graph.aliasing[value]
    if value.must_stay or value.is_output or value.is_mutated:
        return []
    if storage.last_write != NEVER or storage.marks:
        return []
    if not value.type.is_dense:  # then only a view could notice the new layout
        if any(reader.operator.aliases or reader.subgraphs for reader in value.readers):
            return []
        return [MakeContiguous(value)] if inference.empty_like(value.type).is_contiguous else []
    # Inside the model it gets its old layout back, on which a `view` may rely.
    with graph.builder(like=value.readers[0]) as build:
        restored = build.clone(Value("", value.type.packed()), value.type.dim_order)
        build.nodes[0].bind("self", value)
        return [MakeContiguous(value), Redirect(value, restored), *build.insert(graph.output.next)]
    return []
