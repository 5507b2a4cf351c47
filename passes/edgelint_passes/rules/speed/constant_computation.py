from collections.abc import Iterator

from edgelint_passes.analysis.constants import bytes_freed_by, needed_by
from edgelint_passes.ir.dtypes import BOOL, INT32
from edgelint_passes.ir.graph import Value
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.op import MOVES, RESHAPES, Op
from edgelint_passes.rewrite.edits import Precompute
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import note
from edgelint_passes.wording import lower_with_passes

MAX_BYTES = 8 * 2**20
_PACKED_FROM = 4096  # an int32 weight of this many elements probably packs smaller codes


class ConstantComputation(Rule):
    """Work that depends on no input, and runs on every call.

    Position ids, causal masks, interpolated embeddings and weight normalization are the usual ones.
    XNNPACK also leaves on the CPU a convolution whose weight is computed. `--fix` adds no weights
    to a file, so it leaves these. `transform_passes` stores each result of up to 8 MiB as a
    constant, and a larger one if it takes the place of weights that are as large.

    A weight's permute or dequantize is no finding, since delegates absorb it, and nothing is
    computed ahead from a quantized or half-precision weight in a wider type. Nor is a lone number.

    torch computes the stored result, which can differ from a device's own in the last bit. On
    xnnpack, functions such as `sin` stay in the delegate: deep models amplify that bit, and they
    cost little.
    """

    name = "constant-computation"
    usual = Variant(note("it runs on every call, unless lowering computes it ahead"))
    is_waste = True
    grows_to_a_warning = True
    advice = "compute it in __init__ and keep it with register_buffer"

    def check_program(self, graph: Context) -> Iterator[Match]:
        foldable = _foldable(graph)
        for value, work in foldable.items():
            node = value.producer
            if not node or not work or value.type.numel == 1:
                continue
            if all(user.outputs and user.output in foldable for user in value.readers):
                continue
            message = f"computes the same {value.type} on every call"
            # A large one must not hide in a group behind a small mask.
            found = self.match(
                node, message, topic="large" if value.type.nbytes > MAX_BYTES else ""
            )
            if not _can_be_stored(value, graph):
                yield found
            elif graph.dialect is Dialect.EDGE:
                yield found._replace(fix=Fix.safe([Precompute(value)]))
            else:
                yield found._replace(
                    advice=f"{self.advice}, or {lower_with_passes(graph.target.name)}"
                )

    def time_lost(self, match: Match, graph: Context) -> float:
        """Work that several results share is counted for the first of them."""
        work = list(match.nodes)
        for node in work:
            for source in filter(None, (each.producer for each in needed_by(node))):
                if (self.name, source) not in graph.seen:
                    graph.seen[self.name, source] = source
                    work.append(source)
        return graph.forecast.time_of(work)


def _can_be_stored(value: Value, graph: Context) -> bool:
    if graph.aliasing[value].exits or graph.aliasing[value].marks or value.pinned:
        return False
    return value.type.nbytes <= MAX_BYTES or value.type.nbytes <= bytes_freed_by(value)


def _foldable(graph: Context) -> dict[Value, bool]:
    """The values that could be stored, and whether any work goes into each."""
    found = {value: False for value in graph.inputs if value in graph.constants}
    narrow = {value for value in found if _is_compressed(value)}
    for node in graph:
        if not node.outputs or node.output not in graph.constants or graph.target.may_rebuild(node):
            continue
        sources = needed_by(node)
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE) or not all(value in found for value in sources):
            continue
        if graph.target.approximates(node):
            continue
        compressed = [value for value in sources if value in narrow]
        if any(
            node.op not in MOVES or value.dtype is not node.output.dtype for value in compressed
        ):
            continue
        is_free = node.op in (*RESHAPES, Op.PERMUTE) or not node.operator.is_kernel
        is_free = is_free or (
            node.op in (*MOVES, Op.CAST) and node.input.type.matches(node.output.type)
        )
        limit = max(MAX_BYTES, sum(value.type.nbytes for value in sources))
        if is_free or all(value.type.nbytes <= limit for value in node.outputs):
            work = not is_free or any(found[value] for value in sources)
            found.update(dict.fromkeys(node.outputs, work))
            narrow.update(node.outputs if compressed else ())
    return found


def _is_compressed(value: Value) -> bool:
    count = value.type.numel
    if value.recipe or not isinstance(count, int) or value.dtype is BOOL:
        return False
    return (count > 1 and value.dtype.bits <= 16) or (
        value.dtype is INT32 and count >= _PACKED_FROM
    )
