import math

from edgelint_passes.analysis import pools, quantization
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import SetArgument, set_arguments
from edgelint_passes.ir import Dialect, Node, Op, Value
from edgelint_passes.rules.rule import Context, Fix, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern


class PaddedMaxpool(Rule):
    """A padded max-pool on input that may be negative, where the backend pads with zero.

    A zero beats every negative element, so the border of the result is wrong. QNN lowering makes up
    for it from ExecuTorch 1.1 on; with an older one, pad first:

        y = F.max_pool2d(x, 3, 2, 1)  # F.max_pool2d(F.pad(x, (1, 1, 1, 1), value=-inf), 3, 2)

    In a quantized graph the fix pads with the lowest quantized value, between matching quantize
    and dequantize nodes. It is unsafe in a float ATen or core ATen file, where calibration may
    follow and would see the -inf.
    """

    name = "padded-maxpool"
    usual = Variant(
        Pattern.PADDED_MAXPOOL, only_where_stated=True, fix_leaves=Pattern.PAD_BEFORE_MAXPOOL
    )
    roots = (Op.MAX_POOL,)
    impact = Impact.OTHER
    advice = "pad with -inf first, and pool without padding"

    def check(self, node: Node, graph: Context) -> Match | None:
        windows = pools.windows(node)
        if not windows or not any(window.padding for window in windows):
            return None
        if graph.range_of(node.input).low >= 0:
            return None
        message = f"max-pool pads {node.input.type}, which may be negative"
        return self.match(node, message, _split(node, windows, graph))


def _split(pool: Node, windows: list[pools.Window], graph: Context) -> Fix | None:
    source = pool.input
    spatial = list(zip(windows, source.shape[-len(windows) :], strict=True))
    if pools.reads_indices(pool) or not all(
        w.is_same_pool(size, w._replace(padding=0), w.padding) and w.always_meets(size)
        for w, size in spatial
    ):
        return None
    with graph.builder(like=pool) as build:
        amounts = [window.padding for window in reversed(windows) for _ in range(2)]
        padded = _pad(source, amounts, build, graph)
        if not padded or padded.type.suggested_order != source.type.suggested_order:
            return None
        is_float = len(build.nodes) == 1 and source.dtype.is_float
        unpadded = pools.geometry_arguments([window._replace(padding=0) for window in windows])
        edits = [*build.insert(before=pool), *set_arguments(pool, unpadded)]
        edits.append(SetArgument(pool, pool.input_name, padded))
        may_calibrate = is_float and graph.dialect is not Dialect.EDGE
        return Fix(edits, "a later calibration would see the -inf" if may_calibrate else None)
    return None


def _pad(source: Value, amounts: list[int], build: Builder, graph: Context) -> Value | None:
    dequantize = source.producer
    if dequantize is None or dequantize.op is not Op.DEQUANTIZE:
        return build.pad(source, amounts, -math.inf if source.dtype.is_float else source.dtype.low)
    using = quantization.parameters(dequantize)
    if using is None:
        return None
    padded = build.pad(source, amounts, (using.quant_min - using.zero_point) * using.scale)
    build.like = dequantize
    integers = build.quantize(padded, using)
    if not graph.has_no_later_write(dequantize):
        return None
    is_exact = graph.survives_requantizing(dequantize, build.nodes[-1])
    return build.again(dequantize, integers) if is_exact else None
