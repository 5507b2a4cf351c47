"""Which tensors of an edge graph are channels-last, and what becomes of other layouts.

The .pte records the order in memory of each sample input. Views inside the model are no matter,
since lowering makes contiguous copies of them.
"""

from collections.abc import Container, Iterator

from edgelint_passes.ir import Graph, Node, Op, Role, Value, inference, operators
from edgelint_passes.ir.layouts import CHANNELS_LAST
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome
from edgelint_passes.lowering.releases import Release

_CONTIGUOUS_SAMPLE = "export with a contiguous sample, x.contiguous()"
_COPIES = (Op.CLONE, Op.CAST)
_KEEP_THE_LAYOUT = frozenset(
    """
    avg_pool2d _adaptive_avg_pool2d batch_norm cast clone copy convolution flip full_like max_pool
    native_group_norm native_layer_norm pad quantize dequantize upsample_bilinear2d
    upsample_nearest2d
    """.split()  # noqa: SIM905
)
# `to_executorch` gives these a contiguous copy of their input.
_GIVEN_A_COPY = ("_adaptive_avg_pool2d", "avg_pool2d", "expand", "mean", "sum")


def assign(graph: Graph) -> None:
    marked = {v for v in graph.inputs if v.is_channels_last}
    for part in edge_nodes_of(graph):
        if not (marked or part.op in _COPIES) or not part.outputs:
            continue
        is_given = not marked.isdisjoint(part.inputs)
        part.like = part if is_given else part.like
        if len(part.output.shape) == 4 and _gives_channels_last(part, marked):
            part.output.type, part.like = part.output.type.packed(CHANNELS_LAST), part
            marked.update(v for v in [part.output] if v.is_channels_last)


def _gives_channels_last(part: EdgeNode, marked: set[Value]) -> bool:
    asked = part.args.get("dim_order") or part.args.get("memory_format")
    if asked not in (None, "preserve"):
        return asked in (CHANNELS_LAST, "channels_last")
    if part.op is Op.CAT:
        return marked.issuperset(part.inputs)
    if marked.isdisjoint(part.inputs):
        return False
    if "pointwise" in part.operator.flags and not part.is_rough:
        tensors = [each.type for each in part.inputs if each.is_tensor]
        return inference.elementwise(tensors, part.output.dtype).is_channels_last
    return part.operator.name in _KEEP_THE_LAYOUT


def add_contiguous_copies(graph: Graph) -> None:
    for part in edge_nodes_of(graph):
        if part.operator.name in _GIVEN_A_COPY and part.input.is_channels_last:
            operator, plain = (
                operators.lookup("dim_order_ops._to_dim_order_copy.default"),
                part.input.type.packed(),
            )
            args = operator.defaults | {"self": part.input, "dim_order": plain.dim_order}
            graph.insert(copy := EdgeNode(operator, args, [Value("", plain)], part.origin), part)
            part.replace_input(part.input, copy.output)
            part.output.type = part.output.type.packed()


def sample_failures(graph: Graph, taken: Container[Node]) -> Iterator[tuple[Node, Value, Failure]]:
    """Each with the first node that reads the input."""
    for value in graph.inputs:
        readers = value.readers if value.role is Role.USER and value.is_tensor else []
        readers = [each for each in readers if each is not graph.output]
        if readers and (failure := _of_a_sample(value, readers, taken)):
            yield readers[0], value, failure


def _of_a_sample(value: Value, readers: list[Node], taken: Container[Node]) -> Failure | None:
    layout, subject = value.type, f"the sample for {value.name}"
    if any(
        step == 0 and size != 0 for size, step in zip(layout.shape, layout.strides, strict=True)
    ):
        reason = f"{subject} is expanded, and ExecuTorch takes no stride of 0"
        return Failure(
            Outcome.FAILS_TO_LOWER, Cause.LAYOUT, reason, _CONTIGUOUS_SAMPLE, Release(1, 6)
        )
    order = layout.dim_order
    if order == sorted(order) or layout.is_channels_last:
        return None
    is_delegated = all(each in taken for each in readers)
    is_elementwise = any("pointwise" in each.operator.flags for each in readers)
    moved = [dim for dim in order if layout.shape[dim] != 1]
    if not is_elementwise and (moved == sorted(moved) or (is_delegated and order == [0, 2, 1])):
        return None  # some of these happen to work
    outcome = Outcome.WRONG_RESULTS if is_delegated else Outcome.FAILS_TO_RUN
    reason = f"{subject} is transposed, with dim order {order}, and the runtime mistakes its layout"
    return Failure(
        outcome, Cause.LAYOUT, reason, _CONTIGUOUS_SAMPLE, Release(1, 6) if is_delegated else None
    )
