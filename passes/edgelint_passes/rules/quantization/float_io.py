from collections.abc import Iterator
from typing import NamedTuple

from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.aliasing import NEVER
from edgelint_passes.editing.edits import Edit, Record, Retype, SetArgument, bypass
from edgelint_passes.ir import RESHAPES, Node, Op, Value
from edgelint_passes.ir.model import Boundary
from edgelint_passes.patterns.matcher import can_look_through
from edgelint_passes.rules.rule import Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern

_RISK = "callers must then pass and expect integers"
_STILL_NEEDED = "the model also uses it as a float, or quantizes it in two ways; change that first"
_VIEWS = RESHAPES | {Op.PERMUTE, Op.ELIDED_VIEW}
_MAX_VIEWS = 8


class Route(NamedTuple):
    """The path from an input to its quantize nodes, or from a dequantize to an output."""

    views: list[Node]  # in between, in the order in which they run
    conversions: list[Node]


class FloatIo(Rule):
    """A quantized model that takes or returns floats.

    The conversions at its edge run on the CPU, and its buffers are four times as large. Reshapes
    and permutes may stand between the edge and a conversion.

    The fix makes the boundary integer, so it is unsafe: the caller has to quantize the inputs and
    dequantize the outputs. It prints each scale and zero point, stores them in the archive as
    `edgelint-io.json`, and converts the sample inputs, which takes torch. In a .pte it stores them
    as constant methods, such as `input0_scale`.
    """

    name = "float-io"
    usual = Variant(Pattern.FLOAT_IO)
    fix_kind = FixKind.IN_PLACE
    advice = "lower with edgelint.pytorch.quantized_io_pass(), and convert in the caller"

    def check_program(self, graph: Context) -> Iterator[Match]:
        for side, position, value in graph.program.boundary():
            route = (_route_in if side == "input" else _route_out)(value)
            using = quantization.parameters(route.conversions[0]) if route.conversions else None
            if using is None or not value.dtype.is_float:
                continue
            boundary = Boundary(side, position, value.name, using)
            edits_of = _input_edits if side == "input" else _output_edits
            edits = edits_of(value, route, boundary, graph)
            message = (
                f"{side} {position} is {value.dtype}, where the model computes in {using.dtype} "
                f"(scale {using.scale!r}, zero point {using.zero_point})"
            )
            fix = Fix.unsafe([*edits, Record(boundary)], _RISK) if edits else None
            advice = None if fix else _STILL_NEEDED
            topic = f"{side} {position}"
            yield self.match(route.conversions[0], message, fix, advice=advice, topic=topic)


def _route_in(value: Value) -> Route:
    views: list[Node] = []
    while len(value.readers) == 1 and value.readers[0].op in _VIEWS and len(views) < _MAX_VIEWS:
        views += value.readers
        value = views[-1].output
    return Route(views, [reader for reader in value.readers if reader.op is Op.QUANTIZE])


def _route_out(value: Value) -> Route:
    views: list[Node] = []
    while (node := value.producer) and node.op in _VIEWS and len(views) < _MAX_VIEWS:
        views.insert(0, node)
        value = node.input
    return Route(views, [node] if node and node.op is Op.DEQUANTIZE else [])


def _input_edits(value: Value, route: Route, boundary: Boundary, graph: Context) -> list[Edit]:
    floats = [value, *(view.output for view in route.views)]
    if len(route.conversions) != len(floats[-1].readers) or value.is_mutated:
        return []
    if any(tensor.must_stay for tensor in floats) or not all(
        quantization.parameters(node) == boundary.quantization
        and node.input.type.same_layout(node.output.type)
        and not (node.output.must_stay or node.output.is_output)
        and graph.aliasing[node.output].last_write == NEVER
        for node in route.conversions
    ):
        return []
    retypes = [Retype(tensor, boundary.quantization.dtype) for tensor in floats]
    return [*retypes, *(edit for node in route.conversions for edit in bypass(node))]


def _output_edits(value: Value, route: Route, boundary: Boundary, graph: Context) -> list[Edit]:
    views, (dequantize,) = route
    integers = dequantize.input
    if integers.producer is None or not can_look_through([graph.output, *views, dequantize], graph):
        return []
    if not views:
        results = list(graph.ir.outputs)
        results[graph.program.user_outputs[boundary.position]] = integers
        return [SetArgument(graph.output, "values", results)]
    floats = [view.output for view in views]
    is_private = all(len(tensor.readers) == 1 and not tensor.must_stay for tensor in floats)
    if not is_private or graph.aliasing[value].exits > 1:
        return []
    if not integers.type.same_layout(dequantize.output.type):
        return []
    retypes = [Retype(tensor, integers.dtype) for tensor in floats]
    return [SetArgument(views[0], views[0].input_name, integers), *retypes]
