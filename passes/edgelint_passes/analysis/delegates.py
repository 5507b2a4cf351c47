"""Looks into a delegate call whose blob could be read."""

from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import InnerGraph
from edgelint_passes.ir.op import Op


def graph_of(call: Node) -> InnerGraph | None:
    inner: InnerGraph | None = call.args["delegate"].graph if call.op is Op.DELEGATE else None
    counts = len(call.inputs), len(call.outputs)
    return inner if inner and (len(inner.inputs), len(inner.outputs)) == counts else None


def inputs_behind(result: Value) -> list[Value]:
    """Those of its producer's inputs that it depends on."""
    node = result.producer
    inner = graph_of(node) if node else None
    if node is None or inner is None:
        return node.inputs if node else []
    pending = [inner.outputs[node.outputs.index(result)]]
    reached = set(pending)
    for number in pending:
        tensor = inner.tensors[number]
        if not (tensor.operator or tensor.weight or number in inner.inputs):
            return node.inputs  # a newer operator computes it
        pending += set(tensor.operands) - reached
        reached.update(tensor.operands)
    return [
        value for number, value in zip(inner.inputs, node.inputs, strict=True) if number in reached
    ]
