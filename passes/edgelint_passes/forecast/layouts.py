"""What goes wrong with tensors that are not contiguous.

The .pte records the order in memory of each sample input, and kernels insist that their tensors
agree. Views inside the model are no matter, since lowering makes contiguous copies of them.
"""

from collections.abc import Iterator, Mapping

from edgelint_passes.analysis.aliasing import names_a_format
from edgelint_passes.forecast.plans import Plan
from edgelint_passes.ir.graph import Graph, Node, Role, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.outcomes import Cause, Failure, Outcome

_CONTIGUOUS_SAMPLE = "export with a contiguous sample, x.contiguous()"
_ONE_LAYOUT = "export with contiguous samples and weights, or make every operand channels-last"
_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIV)


def sample_failures(
    graph: Graph, plans: Mapping[Node, Plan]
) -> Iterator[tuple[Node, Value, Failure]]:
    """Each with the first node that reads the input."""
    for value in graph.inputs:
        readers = (
            [each for each in value.readers if each in plans] if value.role is Role.USER else []
        )
        if readers and value.is_tensor and (failure := _of_a_sample(value, readers, plans)):
            yield readers[0], value, failure


def _of_a_sample(value: Value, readers: list[Node], plans: Mapping[Node, Plan]) -> Failure | None:
    layout, subject = value.type, f"the sample for {value.name}"
    if any(
        stride == 0 and size != 0 for size, stride in zip(layout.shape, layout.strides, strict=True)
    ):
        reason = f"{subject} is expanded, and ExecuTorch takes no stride of 0"
        return Failure(Outcome.FAILS_TO_LOWER, Cause.LAYOUT, reason, _CONTIGUOUS_SAMPLE, (1, 6))
    order = layout.dim_order
    if order == sorted(order) or layout.is_channels_last:
        return None
    is_delegated = all(not plans[each].on_cpu for each in readers)
    is_elementwise = any("pointwise" in each.operator.flags for each in readers)
    moved = [dim for dim in order if layout.shape[dim] != 1]
    if not is_elementwise and (moved == sorted(moved) or (is_delegated and order == [0, 2, 1])):
        return None  # some of these happen to work
    outcome = Outcome.WRONG_RESULTS if is_delegated else Outcome.FAILS_TO_RUN
    reason = f"{subject} is transposed, with dim order {order}, and the runtime mistakes its layout"
    return Failure(
        outcome, Cause.LAYOUT, reason, _CONTIGUOUS_SAMPLE, (1, 6) if is_delegated else None
    )


def channels_last_failures(
    graph: Graph, plans: Mapping[Node, Plan]
) -> Iterator[tuple[Node, Failure]]:
    marked = {value for value in graph.inputs if _is_channels_last(value)}
    for node in graph:
        if node not in plans or not node.outputs or not (marked or node.op in (Op.CLONE, Op.CAST)):
            continue
        is_given = not marked.isdisjoint(node.inputs)
        is_copy = node.op in (Op.CLONE, Op.CAST)
        is_asked = is_copy and (names_a_format(node) or "dim_order" in node.args)
        if (
            is_asked or (is_given and (is_copy or not node.operator.aliases))
        ) and _is_channels_last(node.output):
            marked.add(node.output)
        if (
            is_given
            and not plans[node].is_delegated
            and (failure := _on_the_cpu(node, plans[node], marked))
        ):
            yield node, failure


def _is_channels_last(value: Value) -> bool:
    return len(value.shape) == 4 and value.type.strides[3] != 1 and value.type.is_channels_last


def _on_the_cpu(node: Node, plan: Plan, marked: set[Value]) -> Failure | None:
    if node.op is Op.CONVOLUTION:
        is_mixed = (node.input in marked) != (node.output in marked)
    else:
        has_a_number = (
            node.op in _ARITHMETIC
            and node.operator.kinds["other"] == "tensor"
            and not isinstance(node.args["other"], Value)
        )
        is_mixed = has_a_number or not marked.issuperset(v for v in node.inputs if v.is_tensor)
        is_mixed &= node.op in _ARITHMETIC
    if is_mixed:
        reason = f"{node.operator.title} is given a channels-last tensor beside one that is not"
        return Failure(Outcome.FAILS_TO_RUN, Cause.LAYOUT, reason, _ONE_LAYOUT)
    failure = plan.precedent.entry.twists.get("channels_last") if plan.precedent else None
    # Arithmetic failed in the probe only where it broadcast a contiguous operand.
    is_alike = failure and node.inputs[0] in marked and node.op not in _ARITHMETIC
    return (
        failure._replace(advice=f"call .contiguous() before {node.operator.title}")
        if failure and is_alike
        else None
    )
