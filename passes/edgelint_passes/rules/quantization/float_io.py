from collections.abc import Iterator

from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import Edit, Record, Retype, SetArgument, bypass
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node, Value
from edgelint_passes.model import Boundary
from edgelint_passes.rule import Rule

_RISK = "callers must then pass and expect integers"


class FloatIo(Rule):
    """A quantized model that takes or returns floats.

    The conversions at its edge run on the CPU, and its buffers are four times as large.

    The fix makes the boundary integer, so it is unsafe: the caller has to quantize the inputs and
    dequantize the outputs. It prints each scale and zero point, stores them in the archive as
    `edgelint-io.json`, and converts the sample inputs, which takes torch.
    """

    name = "float-io"
    advice = "lower with edgelint.pytorch.quantized_io_pass(), and convert in the caller"

    def check_program(self, graph: Analysed) -> Iterator[Finding]:
        for side, position, value in graph.program.boundary():
            nodes = _conversions(side, value)
            using = quantization.parameters(nodes[0]) if nodes else None
            if using is None or not value.dtype.is_float:
                continue
            boundary = Boundary(side, position, value.name, using)
            edits = (_take if side == "input" else _give)(value, nodes, boundary, graph)
            message = (
                f"{side} {position} is {value.dtype}, where the model computes in {using.dtype} "
                f"(scale {using.scale!r}, zero point {using.zero_point})"
            )
            fix = Fix.unsafe([*edits, Record(boundary)], _RISK) if edits else None
            yield self.finding(nodes[0], message, fix, topic=f"{side} {position}")


def _conversions(side: str, value: Value) -> list[Node]:
    if side == "input":
        return [reader for reader in value.readers if reader.op == "quantize"]
    return [value.producer] if value.producer and value.producer.op == "dequantize" else []


def _take(value: Value, nodes: list[Node], boundary: Boundary, graph: Analysed) -> list[Edit]:
    if len(nodes) != len(value.readers) or value.pinned or value.is_mutated:
        return []
    if not all(
        quantization.parameters(node) == boundary.quantization
        and value.type.same_layout(node.output.type)
        and not (node.output.pinned or node.output.is_output)
        and graph.aliasing[node.output].last_write == NEVER
        for node in nodes
    ):
        return []
    return [
        Retype(value, boundary.quantization.dtype),
        *(e for node in nodes for e in bypass(node)),
    ]


def _give(value: Value, nodes: list[Node], boundary: Boundary, graph: Analysed) -> list[Edit]:
    codes, results = nodes[0].input, list(graph.graph.outputs)
    if value.pinned or codes.producer is None or not graph.is_intact(nodes[0]):
        return []
    results[graph.program.user_outputs[boundary.position]] = codes
    return [SetArgument(graph.graph.output, "values", results)]
