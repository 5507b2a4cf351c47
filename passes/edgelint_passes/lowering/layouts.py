"""Which tensors of an edge graph are channels-last, and what becomes of other layouts.

The .pte records the order in memory of each sample input. Views inside the model do not matter,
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
    marked = {value for value in graph.inputs if value.is_channels_last}
    for node in edge_nodes_of(graph):
        if not (marked or node.op in _COPIES) or not node.outputs:
            continue
        is_given = not marked.isdisjoint(node.inputs)
        node.like = node if is_given else node.like
        if len(node.output.shape) == 4 and _gives_channels_last(node, marked):
            node.output.type, node.like = node.output.type.packed(CHANNELS_LAST), node
            if node.output.is_channels_last:
                marked.add(node.output)


def _gives_channels_last(node: EdgeNode, marked: set[Value]) -> bool:
    asked = node.args.get("dim_order") or node.args.get("memory_format")
    if asked not in (None, "preserve"):
        return asked in (CHANNELS_LAST, "channels_last")
    if node.op is Op.CAT:
        return marked.issuperset(node.inputs)
    if marked.isdisjoint(node.inputs):
        return False
    if "pointwise" in node.operator.flags and not node.is_approximate:
        tensors = [value.type for value in node.inputs if value.is_tensor]
        return inference.elementwise(tensors, node.output.dtype).is_channels_last
    return node.operator.name in _KEEP_THE_LAYOUT


def add_contiguous_copies(graph: Graph) -> None:
    for node in edge_nodes_of(graph):
        if node.operator.name in _GIVEN_A_COPY and node.input.is_channels_last:
            operator = operators.lookup("dim_order_ops._to_dim_order_copy.default")
            plain = node.input.type.packed()
            args = operator.defaults | {"self": node.input, "dim_order": plain.dim_order}
            graph.insert(copy := EdgeNode(operator, args, [Value("", plain)], node.origin), node)
            node.replace_input(node.input, copy.output)
            node.output.type = node.output.type.packed()


def sample_failures(
    graph: Graph, taken: Container[Node], release: Release
) -> Iterator[tuple[Node, Value, Failure]]:
    """Yields (first reader, input, failure) for each sample input whose layout fails."""
    for value in graph.inputs:
        readers = value.readers if value.role is Role.USER and value.is_tensor else []
        readers = [reader for reader in readers if reader is not graph.output]
        if readers and (failure := _of_a_sample(value, readers, taken, release)):
            yield readers[0], value, failure


def _of_a_sample(
    value: Value, readers: list[Node], taken: Container[Node], release: Release
) -> Failure | None:
    layout, subject = value.type, f"the sample for {value.name}"
    dims = zip(layout.shape, layout.strides, strict=True)
    if any(stride == 0 and size != 0 for size, stride in dims):
        reason = f"{subject} is expanded, and ExecuTorch takes no stride of 0"
        fixed_in: Release | None = Release(1, 6)
        return Failure(Outcome.FAILS_TO_LOWER, Cause.LAYOUT, reason, _CONTIGUOUS_SAMPLE, fixed_in)
    order = layout.dim_order
    if order == sorted(order) or layout.is_channels_last:
        return None
    is_delegated = all(reader in taken for reader in readers)
    is_elementwise = any("pointwise" in reader.operator.flags for reader in readers)
    moved = [dim for dim in order if layout.shape[dim] != 1]
    if not is_elementwise and (moved == sorted(moved) or (is_delegated and order == [0, 2, 1])):
        return None  # some of these happen to work
    outcome = Outcome.WRONG_RESULTS if is_delegated else Outcome.FAILS_TO_RUN
    reason = f"{subject} is transposed, with dim order {order}, and the runtime mistakes its layout"
    if release < Release(1, 6) and all(r.operator.name == "native_layer_norm" for r in readers):
        return None  # it reads the contiguous tensor that the app passes as such
    fixed_in = Release(1, 6) if is_delegated else None
    return Failure(outcome, Cause.LAYOUT, reason, _CONTIGUOUS_SAMPLE, fixed_in)
