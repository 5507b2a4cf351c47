"""The memory that XNNPACK allocates for the tensors inside a call, beside the arena."""

from edgelint_passes.ir import CONVERSIONS, Graph, Node, Op, Value, sizes
from edgelint_passes.ir.graph import FUSED
from edgelint_passes.lowering.edge_node import EdgeNode
from edgelint_passes.lowering.work.xnnpack import FUSED_INTO_A_LAYER


def workspace_bytes(graph: Graph) -> int:
    """The most bytes that are alive at once, at the upper bounds of dynamic sizes."""
    memory: dict[Value, Value] = {}  # the tensor whose memory each result lies in
    last_reader: dict[Value, Node] = {}
    nbytes: dict[Value, int] = {}
    for node in graph:
        sources = [memory[value] for value in node.inputs if value in memory]
        last_reader.update(dict.fromkeys(sources, node))
        if not node.outputs or all(value.is_stored for value in node.inputs):
            continue
        result = node.output
        if _is_done_in_place(node):
            memory.update(zip([result], sources, strict=False))
            if node.op is Op.QUANTIZE and sources:  # the layer before it writes integers
                nbytes[sources[0]] = _bytes_of(result)
        else:
            memory[result], nbytes[result] = result, _bytes_of(result)
    for value in graph.output.inputs:  # those are in the arena
        nbytes.pop(memory.get(value, value), None)
    ending: dict[Node, int] = {}
    for value, reader in last_reader.items():
        ending[reader] = ending.get(reader, 0) + nbytes.get(value, 0)
    alive = peak = 0
    for node in graph:
        alive += nbytes.get(node.output, 0) if node.outputs else 0
        peak, alive = max(peak, alive), alive - ending.get(node, 0)
    return peak


def _is_done_in_place(node: Node) -> bool:
    """Nothing is done in the call's own inputs and outputs, so there even a view is a copy."""
    if node.raw is FUSED:
        return True
    if isinstance(node, EdgeNode) and (node.op in CONVERSIONS or node.op in FUSED_INTO_A_LAYER):
        return True
    if node.output.is_output:
        return False
    if node.op is Op.VIEW:
        return node.input.producer is not None
    source = node.inputs[0] if node.inputs else None
    is_its_last_use = source and source.producer and len(source.users) == 1
    is_elementwise = "pointwise" in node.operator.flags or node.op is Op.SOFTMAX
    return bool(source and is_its_last_use and is_elementwise and source.type == node.output.type)


def _bytes_of(value: Value) -> int:
    return sizes.largest(value.type.numel) * value.dtype.bits // 8 if value.is_tensor else 0
