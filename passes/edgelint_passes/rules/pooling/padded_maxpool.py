import math

from edgelint_passes.analysis import pooling, quantization
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import Edit, Insert, SetArgument, draft, replay, set_arguments
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.layouts import TensorType
from edgelint_passes.model import Dialect
from edgelint_passes.rule import Rule


class PaddedMaxpool(Rule):
    """A padded max-pool on input that may be negative, where the backend pads with zero.

    A zero beats every negative element, so the border of the result is wrong. QNN lowering makes up
    for it from ExecuTorch 1.1 on; with an older one, pad first:

        y = F.max_pool2d(x, 3, 2, 1)  # F.max_pool2d(F.pad(x, (1, 1, 1, 1), value=-inf), 3, 2)

    In a quantized graph the fix pads with the value of the lowest code, between matching quantize
    and dequantize nodes. It is unsafe in a float ATen or core ATen file, where calibration may
    follow and would see the -inf.
    """

    name = "padded-maxpool"
    roots = ("max_pool",)
    advice = "pad with -inf first, and pool without padding"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        windows = pooling.windows(node)
        if (
            not windows
            or not any(w.padding for w in windows)
            or graph.range_of(node.input).low >= 0
        ):
            return None
        message = f"max-pool pads {node.input.type}, which may be negative"
        return self.finding(node, message, _split(node, windows, graph))


def _split(pool: Node, windows: list[pooling.Window], graph: Analysed) -> Fix | None:
    source, rank = pool.input, len(windows)
    spatial = list(zip(windows, source.shape[-rank:], strict=True))
    if pooling.reads_indices(pool) or not all(
        w.is_same_pool(size, w._replace(padding=0), w.padding) and w.always_meets(size)
        for w, size in spatial
    ):
        return None
    shape = (*source.shape[:-rank], *(size + 2 * w.padding for w, size in spatial))
    padded = source.type._replace(shape=shape).packed(source.type.suggested_order)
    amounts = [w.padding for w in reversed(windows) for _ in range(2)]
    nodes = _pad(pool, padded, amounts, graph)
    if not nodes or padded.suggested_order != source.type.suggested_order:
        return None
    edits: list[Edit] = [Insert(new, pool) for new in nodes]
    edits += set_arguments(
        pool, pooling.geometry_arguments([w._replace(padding=0) for w in windows])
    )
    edits.append(SetArgument(pool, pool.input_name, nodes[-1].output))
    may_calibrate = len(nodes) == 1 and source.dtype.is_float and graph.dialect is not Dialect.EDGE
    return Fix(edits, "a later calibration would see the -inf" if may_calibrate else None)


def _pad(pool: Node, padded: TensorType, amounts: list[int], graph: Analysed) -> list[Node]:
    source, dequantize = pool.input, pool.input.producer
    if dequantize is None or dequantize.op != "dequantize":
        lowest = -math.inf if source.dtype.is_float else source.dtype.low
        return [draft("pad", graph, pool, padded, self=source, pad=amounts, value=lowest)]
    using = quantization.parameters(dequantize)
    if using is None:
        return []
    lowest = (using.quant_min - using.zero_point) * using.scale
    pad = draft("pad", graph, pool, padded, self=source, pad=amounts, value=lowest)
    codes = padded._replace(dtype=using.dtype)
    quantize = draft("quantize", graph, dequantize, codes, input=pad.output, **using._asdict())
    if not (graph.is_intact(dequantize) and graph.survives_requantizing(dequantize, quantize)):
        return []
    return [pad, quantize, replay(dequantize, quantize.output, padded)]
