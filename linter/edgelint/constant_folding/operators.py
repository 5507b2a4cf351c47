"""ATen operators in numpy, by `Operator.name`.

Sums and functions are computed in float64 and then rounded to the recorded dtype, so that the
result does not depend on one machine's libraries. Only what covered.txt lists is used.
"""

import math
from collections.abc import Callable
from typing import Any

from edgelint.constant_folding.arrays import Array, np
from edgelint.constant_folding.casts import MayDifferFromTorchError, converted, operand, summable
from edgelint.constant_folding.interpolation import resized
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.ir import FLOAT16, FLOAT32, INT64, Node, Op, Value
from edgelint_passes.ir.inference import promoted

Args = dict[str, Any]
Function = Callable[[Node, Args], Any]
_LEAST_NORM = 1e-15


def is_plain(node: Node) -> bool:
    """Whether the numpy version of the node's operator handles these arguments."""
    args = node.args
    if node.op is Op.WHERE:
        return len(args) == 3
    if node.op is Op.POW:
        return node.output.dtype.is_float
    if node.op is Op.INDEX:
        return all(index is None or index.dtype.name.startswith("int") for index in args["indices"])
    if node.op is Op.REPEAT_INTERLEAVE:
        return type(args["repeats"]) is int
    if node.operator.name in ("norm", "linalg_vector_norm"):
        return args.get("p", args.get("ord")) in (2, None)
    if node.operator.name.startswith("upsample"):
        is_scaled = any(args.get(name) for name in ("scale_factors", "scales_h", "scales_w"))
        return node.output.dtype is FLOAT32 and not is_scaled
    return not args.get("rounding_mode") and args.get("mode", "constant") == "constant"


def _first(args: Args) -> Array:
    return next(iter(args.values()))


def _operands(node: Node, args: Args, *names: str) -> list[Array]:
    """The named arguments, by default the first two, in the dtype that torch promotes them to."""
    names = names or tuple(args)[:2]
    given = [node.args[name] for name in names]
    dtype = promoted([arg.type if isinstance(arg, Value) else arg for arg in given])
    dtype = node.output.dtype if node.op is Op.DIV else dtype  # a float, also for integers
    operands = [operand(args[name], dtype) for name in names]
    pairs = zip(operands, names, strict=True)
    numbers = [(x.item(), np.asarray(args[name]).item()) for x, name in pairs if x.size == 1]
    if dtype is FLOAT16 and any(rounded != number for rounded, number in numbers):
        raise MayDifferFromTorchError(
            "some of torch's kernels round a number to float16 first, and some do not"
        )
    return operands


def _power(node: Node, args: Args) -> Array:
    base, exponent = (x.astype("float64") for x in _operands(node, args))
    if not np.isfinite(base).all() or ((base == 0) & np.signbit(base)).any():
        raise MayDifferFromTorchError(
            "torch takes some powers as roots, which differ at -0 and -inf"
        )
    if (np.abs(exponent) >= 2**FLOAT32.precision).any():
        raise MayDifferFromTorchError("its exponent may be rounded from odd to even")
    return np.power(base, exponent)


def _binary(name: str) -> Function:
    return lambda node, args: getattr(np, name)(*_operands(node, args))


def _widened(node: Node, args: Args) -> Array:
    return converted(_first(args), node.output.dtype).astype("float64")


def _unary(name: str) -> Function:
    def function(node: Node, args: Args) -> Array:
        if name == "sign" and np.isnan(_first(args)).any():
            raise MayDifferFromTorchError("the sign of NaN is 0 in torch, and NaN elsewhere")
        x = _widened(node, args) if node.output.dtype.is_float else _first(args)
        return getattr(np, name)(x)

    return function


def _sum(node: Node, args: Args) -> Array:
    x, y = _operands(node, args)[:: -1 if node.op is Op.RSUB else 1]
    if args["alpha"] != 1:
        x, y = summable(x), summable(y) * operand(args["alpha"], node.output.dtype)
    return x + y if node.op is Op.ADD else x - y


def _clamp(node: Node, args: Args) -> Array:
    x = converted(args["self"], node.output.dtype)
    for name, function in (("min", np.maximum), ("max", np.minimum)):
        x = x if args.get(name) is None else function(x, operand(args[name], node.output.dtype))
    return x


def _filled(number: float | None = None) -> Function:
    def function(node: Node, args: Args) -> Array:
        fill = args.get("fill_value", args.get("s")) if number is None else number
        return np.broadcast_to(operand(fill, node.output.dtype), node.output.shape)

    return function


def _along(x: Array, dim: int, index: Any) -> Array:
    return x[(slice(None),) * range(x.ndim)[dim] + (index,)]


def _split(node: Node, args: Args) -> list[Array]:
    ends = np.cumsum([output.shape[args["dim"]] for output in node.outputs])
    return list(np.split(args["self"], ends[:-1], args["dim"]))


def _pad(node: Node, args: Args) -> Array:
    x, amounts = args["self"], args["pad"]
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2)
    pairs += reversed(list(zip(amounts[::2], amounts[1::2], strict=True)))
    dims = zip(x.shape, pairs, strict=True)
    kept = (slice(max(-before, 0), size + min(after, 0)) for size, (before, after) in dims)
    fill = operand(args["value"] or 0, node.output.dtype)
    return np.pad(x[tuple(kept)], np.maximum(pairs, 0), constant_values=fill)


def _gather(node: Node, args: Args) -> Array:
    x, index = args["self"], args["index"]
    indices = list(np.indices(index.shape, sparse=True))
    indices[args["dim"]] = index
    return x[tuple(indices)]


def _reduction(function: Callable[[Array, Any], Array]) -> Function:
    def reduced(node: Node, args: Args) -> Array:
        dims = args.get("dim")
        axis = (tuple(dims) or None) if isinstance(dims, list) else dims
        x = converted(args["self"], args["dtype"]) if args.get("dtype") else args["self"]
        return np.reshape(function(x, axis if x.ndim else None), node.output.shape)

    return reduced


def _weight_norm(node: Node, args: Args) -> Array:
    v, dim = args["v"], args["dim"]  # -1 stands for the norm of the whole
    others = tuple(axis for axis in range(v.ndim) if dim == -1 or axis != dim % v.ndim)
    return summable(v) * (summable(args["g"]) / _l2_norm(v, others, keepdims=True))


def _l2_norm(x: Array, axis: Any, keepdims: bool = False) -> Array:
    norm = np.sqrt(np.square(summable(x)).sum(axis, keepdims=keepdims))
    if ((norm < _LEAST_NORM) & x.any(axis, keepdims=keepdims)).any():
        raise MayDifferFromTorchError("it squares numbers that are so small that they may vanish")
    return norm


def _joined(function: str) -> Function:
    def joined(node: Node, args: Args) -> Array:
        parts = [converted(x, node.output.dtype) for x in args["tensors"]]
        return getattr(np, function)(parts, args["dim"])

    return joined


def _arange(node: Node, args: Args) -> Array:
    start, step = args.get("start", 0), args.get("step", 1)
    if node.output.dtype.is_integer:
        start, step = (operand(number, INT64) for number in (start, step))
    return start + np.arange(node.output.shape[0]) * step


def _resized(is_cubic: bool) -> Function:
    return lambda n, a: resized(summable(_first(a)), n.output.shape, a["align_corners"], is_cubic)


def _product(node: Node, args: Args) -> Array:
    return np.matmul(*map(summable, args.values()))


def _diff(node: Node, args: Args) -> Array:
    parts = [args[name] for name in ("prepend", "self", "append") if args[name] is not None]
    joined = np.concatenate([converted(x, node.output.dtype) for x in parts], args["dim"])
    return np.diff(joined, args["n"], args["dim"])


_BINARY = {
    "mul": "multiply",
    "div": "true_divide",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "__and__": "bitwise_and",
    "__or__": "bitwise_or",
    **{name: name for name in ("maximum", "minimum", "bitwise_and", "bitwise_or")},
    **{name: name for name in ("logical_and", "logical_or")},
}
_UNARY = {"neg": "negative", "bitwise_not": "invert"}
_UNARY |= {name: name for name in ("abs", "ceil", "cos", "exp", "floor", "log", "logical_not")}
_UNARY |= {name: name for name in ("reciprocal", "sign", "sin", "sqrt", "square", "tanh", "trunc")}

OPERATORS: dict[str, Function] = {
    # Data movement
    **dict.fromkeys(("alias", "cast", "clone", "detach"), lambda n, a: _first(a)),
    **dict.fromkeys(
        ("view", "squeeze", "unsqueeze"), lambda n, a: _first(a).reshape(n.output.shape)
    ),
    **dict.fromkeys(("split", "split_with_sizes", "chunk"), _split),
    "permute": lambda n, a: a["self"].transpose(order_of(n)),
    "numpy_T": lambda n, a: a["self"].T,
    "mT": lambda n, a: a["self"].swapaxes(-1, -2),
    "expand": lambda n, a: np.broadcast_to(a["self"], n.output.shape),
    "repeat": lambda n, a: np.tile(a["self"], a["repeats"]),
    "repeat_interleave": lambda n, a: np.repeat(a["self"], a["repeats"], a["dim"]),
    "flip": lambda n, a: np.flip(a["self"], a["dims"]),
    "slice": lambda n, a: _along(a["self"], a["dim"], slice(a["start"], a["end"], a["step"])),
    "select": lambda n, a: _along(a["self"], a["dim"], a["index"]),
    "unbind": lambda n, a: list(np.moveaxis(a["self"], a["dim"], 0)),
    "cat": _joined("concatenate"),
    "stack": _joined("stack"),
    "pad": _pad,
    "tril": lambda n, a: np.tril(a["self"], a["diagonal"]),
    "triu": lambda n, a: np.triu(a["self"], a["diagonal"]),
    "embedding": lambda n, a: a["weight"][a["indices"]],
    "index": lambda n, a: a["self"][tuple(slice(None) if i is None else i for i in a["indices"])],
    "index_select": lambda n, a: np.take(a["self"], a["index"].reshape(-1), a["dim"]),
    "gather": _gather,
    # New tensors
    **dict.fromkeys(("full", "full_like", "new_full", "scalar_tensor"), _filled()),
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), _filled(0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), _filled(1)),
    "arange": _arange,
    # Elementwise
    **{name: _binary(function) for name, function in _BINARY.items()},
    **{name: _unary(function) for name, function in _UNARY.items()},
    **dict.fromkeys(("add", "sub", "rsub"), _sum),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), _clamp),
    "pow": _power,
    "hardtanh": lambda n, a: _clamp(n, a | {"min": a["min_val"], "max": a["max_val"]}),
    "relu": lambda n, a: np.maximum(a["self"], 0),
    "rsqrt": lambda n, a: 1 / np.sqrt(_widened(n, a)),
    "sigmoid": lambda n, a: 1 / (1 + np.exp(-_widened(n, a))),
    "erf": lambda n, a: np.vectorize(math.erf)(_widened(n, a)),
    "where": lambda n, a: np.where(a["condition"], *_operands(n, a, *list(a)[1:])),
    "masked_fill": lambda n, a: np.where(a["mask"], operand(a["value"], n.output.dtype), a["self"]),
    # Reductions and products
    "sum": _reduction(lambda x, axis: summable(x).sum(axis)),
    "mean": _reduction(lambda x, axis: summable(x).mean(axis)),
    "amax": _reduction(lambda x, axis: x.max(axis)),
    "any": _reduction(lambda x, axis: x.any(axis)),
    "all": _reduction(lambda x, axis: x.all(axis)),
    **dict.fromkeys(("norm", "linalg_vector_norm"), _reduction(_l2_norm)),
    "_weight_norm": _weight_norm,
    "cumsum": lambda n, a: np.cumsum(summable(converted(a["self"], n.output.dtype)), a["dim"]),
    "diff": _diff,
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot", "vdot"), _product),
    "outer": lambda n, a: np.outer(*_operands(n, a)),
    "upsample_bilinear2d": _resized(is_cubic=False),
    "upsample_bicubic2d": _resized(is_cubic=True),
}
