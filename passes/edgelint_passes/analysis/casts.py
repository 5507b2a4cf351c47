"""Pairs of consecutive casts."""

from edgelint_passes.analysis.aliasing import names_a_format
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import BFLOAT16, FLOAT32, FLOAT64, Node
from edgelint_passes.patterns.expressions import ANY, Expression, Var, cast
from edgelint_passes.patterns.matcher import lookthrough


@lookthrough
def two_casts(middle: Var) -> Expression:
    return cast(middle & cast(ANY))


def chain_ending_at(second: Node, graph: AnalysedGraph) -> Node | None:
    """The cast before `second`, if both change the dtype and `second` could read its input."""
    found = two_casts.at(second, graph)
    if found is None or (first := found.node("middle")).args.get("pin_memory"):
        return None
    source, middle, result = first.input.type, first.output.type, second.output.type
    if middle.dtype in (source.dtype, result.dtype) or not (source.strided and middle.strided):
        return None
    if not source.device == middle.device == result.device:
        return None
    keeps_layout = source.same_layout(middle) or not _names_a_layout(first)
    return first if keeps_layout or _names_a_layout(second) else None


def is_exact(first: Node, second: Node, graph: AnalysedGraph) -> bool:
    """Whether casting straight from the first type to the last gives what the two casts give."""
    source, middle, result = first.input.dtype, first.output.dtype, second.output.dtype
    if not middle.holds(source) or result.kind == "other":
        return False
    if middle.is_float and result.is_integer:
        return result.holds(source) or graph.range_of(first.input).fits(result)
    # Kernels differ in whether they round to float32 on the way to a narrower float.
    rounds_twice = middle is FLOAT64 and result is BFLOAT16 and not FLOAT32.holds(source)
    return not rounds_twice and (result is source or not result.is_float or result.bits > 8)


def _names_a_layout(cast: Node) -> bool:
    return names_a_format(cast) or cast.args.get("dim_order") is not None
