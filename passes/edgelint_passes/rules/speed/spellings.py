"""Other ways to write an operator that stays on the CPU. The cost model chooses.

They divide and subtract where one would multiply and add, because XNNPACK's quantizer would
quantize each new `mul` and `add`, and the model would lose accuracy.
"""

import math
from collections.abc import Callable

from edgelint_passes.analysis import weights
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.attention import batched_product, row_softmax
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit
from edgelint_passes.ir import sizes
from edgelint_passes.ir.dtypes import FLOAT32
from edgelint_passes.ir.graph import Node, Role, Value
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.rules.context import Context

Spelling = Callable[[Node, Builder, Context], Value | None]


def respelled(node: Node, graph: Context) -> list[Edit] | None:
    """The edits, if there is a spelling and it pays."""
    full_name = SPELLINGS.get(node.op)
    if full_name is None or not isinstance(node.input, Value) or node.output.dtype is not FLOAT32:
        return None
    result = node.output
    if (
        result.must_stay
        or graph.aliasing[result].marks
        or not result.type.is_dense
        or 0 in result.shape
    ):
        return None
    if any(v.made_by(Op.DEQUANTIZE) or v.dtype.kind == "other" for v in node.inputs):
        return None
    with graph.builder(like=node) as build:
        found = full_name(node, build, graph)
        if found and (found.dtype, found.shape) == (FLOAT32, result.shape):
            edits = build.replace(node, build.laid_out_as(found, result.type))
            return edits if graph.pays(edits) else None
    return None


def number(value: float, build: Builder, graph: Context) -> Value:
    """As a tensor, which all layers share."""
    return graph.shared(("number", value), build, lambda: [build.full([1], value, FLOAT32)])[0]


def _times(x: Value, y: Value, build: Builder, graph: Context) -> Value:
    return build.div(x, build.div(number(1, build, graph), y))


def _power(node: Node, build: Builder, graph: Context) -> Value | None:
    """No roots: XNNPACK's are wrong for the largest numbers, and NaN for infinity and 0 ** -0.5."""
    x, exponent = node.input, node.args["exponent"]
    if x.dtype is not FLOAT32 or isinstance(exponent, Value):
        return None
    spellings: dict[float, Callable[[], Value]] = {
        -1: lambda: build.div(number(1, build, graph), x),
        -2: lambda: build.square(build.div(number(1, build, graph), x)),
        2: lambda: build.square(x),
        3: lambda: _times(x, build.square(x), build, graph),
        4: lambda: build.square(build.square(x)),
    }
    return spellings[exponent]() if exponent in spellings else None


def _reciprocal(node: Node, build: Builder, graph: Context) -> Value | None:
    return build.div(number(1, build, graph), node.input) if node.input.dtype is FLOAT32 else None


def _softplus(node: Node, build: Builder, graph: Context) -> Value | None:
    """max(x, 0) + log1p(exp(-|x|)). Beyond torch's threshold, the last term rounds away."""
    x = node.input
    if node.args.get("beta", 1) != 1 or graph.range_of(node.args.get("threshold", 20)).low < 20:
        return None
    # log1p as a continued fraction, since log(1 + e) loses all of a small e. This is within 1e-7.
    term = rest = build.sub(build.unary(Op.EXP, build.unary(Op.ABS, x)), -0.5)
    for n in (4, 3, 2, 1):
        rest = build.sub(term, build.div(number(n * n / (16 * n * n - 4), build, graph), rest))
    return build.sub(build.unary(Op.RELU, x), build.div(number(-1, build, graph), rest))


def _mish(node: Node, build: Builder, graph: Context) -> Value | None:
    """x * tanh(softplus(x)) is x / (1 + 2 / (e * (e + 2))), for e = exp(x)."""
    power = build.unary(Op.EXP, node.input)
    part = build.div(build.div(number(2, build, graph), power), build.sub(power, -2))
    return build.div(node.input, build.sub(part, -1))


def _softmax(node: Node, build: Builder, graph: Context) -> Value | None:
    order, dim = list(range(len(node.input.shape))), node.args["dim"]
    if node.input.dtype is not FLOAT32 or not order or order[dim] == order[-1]:
        return None
    order[dim], order[-1] = order[-1], order[dim]
    return build.permute(row_softmax(build, build.permute(node.input, order)), order)


def _masked_table(node: Node, build: Builder, graph: Context) -> Value | None:
    """Between two limits of the mask's size, as for T5's position bias.

    That is right only for finite numbers, so it is only for what is looked up in a parameter.
    """
    mask, x, fill = node.args["condition"], node.args.get("self"), node.args.get("other")
    if not (isinstance(x, Value) and type(fill) is float) or math.isnan(fill):
        return None
    source = x
    while (move := source.made_by(*MOVES)) and graph.has_no_later_write(move):
        source = move.input
    lookup = source.made_by(Op.EMBEDDING)
    if not (lookup and lookup.input.role is Role.PARAMETER and graph.has_no_later_write(lookup)):
        return None
    if any(each.dtype.is_float for each in ancestry(mask)):
        return None  # the layer that makes the mask could change its call, and XNNPACK its layout
    highest, lowest, filled = (number(n, build, graph) for n in (FLOAT32.high, FLOAT32.low, fill))
    upper = build.where(mask, highest, filled)
    lower = lowest if fill == FLOAT32.low else build.where(mask, lowest, filled)
    return build.extreme(Op.MAXIMUM, build.extreme(Op.MINIMUM, x, upper), lower)


def _average_pool(node: Node, build: Builder, graph: Context) -> Value | None:
    x, args = node.input, node.args
    if len(x.shape) != 4 or not all(isinstance(size, int) for size in x.shape[1:]):
        return None
    if node.op is Op.ADAPTIVE_AVG_POOL2D:
        old, new = ([sizes.example(size) for size in each.shape[2:]] for each in (x, node.output))
        if any(a % b for a, b in zip(old, new, strict=True)):
            return None
        window = stride = [a // b for a, b in zip(old, new, strict=True)]
    else:
        if (
            args["ceil_mode"]
            or args["divisor_override"] is not None
            or not args["count_include_pad"]
        ):
            return None
        given = (args["kernel_size"], args["stride"] or args["kernel_size"], args["padding"])
        window, stride, (rows, columns) = ([each[0], each[-1]] for each in given)
        if rows or columns:
            x = build.pad(_kept_float(x, build, graph), [columns, columns, rows, rows], 0)
    return build.average_pool(x, window, stride) if window != [1, 1] else None


def _kept_float(x: Value, build: Builder, graph: Context) -> Value:
    """The model may yet be quantized. XNNPACK would then pad integers, and fail to load."""
    return x if graph.dialect is Dialect.EDGE else build.extreme(Op.MAXIMUM, x, x)


def _product(node: Node, build: Builder, graph: Context) -> Value | None:
    """`bmm` takes operands that are computed, and needs no `expand` before it."""
    x, y, bias = weights.operands_of(node)
    is_transposed = node.op is Op.LINEAR
    if y not in node.inputs or len(x.shape) < 2 or len(y.shape) < 2 or 0 in x.shape:
        return None
    if (
        node.args.get("alpha", 1) != 1
        or node.args.get("beta", 1) != 1
        or graph.target.may_rebuild(node)
    ):
        return None
    if len(y.shape) > 2 and x.shape[:-2] != y.shape[:-2]:
        return None
    if len(y.shape) == 2 and (y in graph.constants or not x.type.is_static):
        return None  # a delegate packs a weight, which is faster still
    found = build.reshape(batched_product(build, x, y, is_transposed), node.output.shape)
    return build.sub(found, build.unary(Op.NEG, bias)) if bias else found


SPELLINGS: dict[Op, Spelling] = {
    Op.POW: _power,
    Op.RECIPROCAL: _reciprocal,
    Op.SOFTPLUS: _softplus,
    Op.MISH: _mish,
    Op.SOFTMAX: _softmax,
    Op.WHERE: _masked_table,
    **dict.fromkeys((Op.AVG_POOL2D, Op.ADAPTIVE_AVG_POOL2D), _average_pool),
    **dict.fromkeys((Op.MATMUL, Op.MM, Op.ADDMM, Op.LINEAR), _product),
}
