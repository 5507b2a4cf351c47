"""ATen operators in numpy, by `Operator.name`.

Floats are computed in float64 and then rounded to the recorded dtype, so that the result does not
depend on the order in which one machine's libraries add.
"""

import math
from collections.abc import Callable
from typing import Any

from edgelint.compute.arrays import Array, np
from edgelint.compute.resizing import resized
from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.ir.dtypes import FLOAT16, FLOAT32
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.inference import promoted

Args = dict[str, Any]
Function = Callable[[Node, Args], Any]


def is_plain(node: Node) -> bool:
    """Whether its arguments are of the form that the function here knows."""
    args = node.args
    if node.op is Op.WHERE:
        return len(args) == 3
    if node.op is Op.POW:
        return node.output.dtype.is_float
    if node.op is Op.INDEX:
        return all(each is None or each.dtype.name.startswith("int") for each in args["indices"])
    if node.op is Op.REPEAT_INTERLEAVE:
        return type(args["repeats"]) is int
    if node.operator.name in ("norm", "linalg_vector_norm"):
        return args.get("p", args.get("ord")) in (2, None)
    if node.operator.name.startswith("upsample"):
        return not any(args.get(name) for name in ("scale_factors", "scales_h", "scales_w"))
    return not args.get("rounding_mode") and args.get("mode", "constant") == "constant"


def _first(args: Args) -> Array:
    return next(iter(args.values()))


def _wide(x: Array) -> Array:
    return x.astype("float64") if x.dtype.kind == "f" else x


def _operands(node: Node, args: Args, *names: str) -> list[Array]:
    """In the dtype that torch brings them to, and then widened."""
    given = [node.args[name] for name in names or list(args)[:2]]
    dtype = promoted([each.type if isinstance(each, Value) else each for each in given])
    is_scaling = dtype is FLOAT16 and node.op in (Op.MUL, Op.DIV)  # which keeps a number's bits
    dtype = FLOAT32 if is_scaling else dtype
    return [_wide(np.asarray(args[name]).astype(dtype.name)) for name in names or list(args)[:2]]


def _binary(name: str) -> Function:
    return lambda node, args: getattr(np, name)(*_operands(node, args))


def _unary(name: str) -> Function:
    def function(node: Node, args: Args) -> Array:
        is_float = node.output.dtype.is_float
        return getattr(np, name)(_first(args).astype("float64") if is_float else _first(args))

    return function


def _sum(node: Node, args: Args) -> Array:
    x, y = _operands(node, args)[:: -1 if node.op is Op.RSUB else 1]
    y = y if args["alpha"] == 1 else y * args["alpha"]
    return x + y if node.op is Op.ADD else x - y


def _clamp(node: Node, args: Args) -> Array:
    x = args["self"]
    for name, function in (("min", np.maximum), ("max", np.minimum)):
        x = x if args.get(name) is None else function(_wide(x), args[name])
    return x


def _filled(number: float | None = None) -> Function:
    def function(node: Node, args: Args) -> Array:
        fill = args.get("fill_value", args.get("s")) if number is None else number
        return np.broadcast_to(np.asarray(fill).astype(node.output.dtype.name), node.output.shape)

    return function


def _along(x: Array, dim: int, index: Any) -> Array:
    return x[(slice(None),) * range(x.ndim)[dim] + (index,)]


def _split(node: Node, args: Args) -> list[Array]:
    ends = np.cumsum([each.shape[args["dim"]] for each in node.outputs])
    return list(np.split(args["self"], ends[:-1], args["dim"]))


def _pad(node: Node, args: Args) -> Array:
    x, amounts = args["self"], args["pad"]
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2)
    pairs += reversed(list(zip(amounts[::2], amounts[1::2], strict=True)))
    kept = (
        slice(max(-a, 0), size + min(b, 0)) for size, (a, b) in zip(x.shape, pairs, strict=True)
    )
    return np.pad(x[tuple(kept)], np.maximum(pairs, 0), constant_values=args["value"] or 0)


def _gather(node: Node, args: Args) -> Array:
    x, index = args["self"], args["index"]
    places = list(np.indices(index.shape, sparse=True))
    places[args["dim"]] = index
    return x[tuple(places)]


def _reduction(function: Callable[[Array, Any], Array]) -> Function:
    def reduced(node: Node, args: Args) -> Array:
        dims = args.get("dim")
        axis = (tuple(dims) or None) if isinstance(dims, list) else dims
        x = args["self"].astype(args["dtype"].name) if args.get("dtype") else args["self"]
        return np.reshape(function(_wide(x), axis), node.output.shape)

    return reduced


def _weight_norm(node: Node, args: Args) -> Array:
    v, dim = _wide(args["v"]), args["dim"]  # -1 stands for the norm of the whole
    others = tuple(each for each in range(v.ndim) if dim == -1 or each != dim % v.ndim)
    return v * (args["g"] / np.sqrt(np.square(v).sum(others, keepdims=True)))


def _product(node: Node, args: Args) -> Array:
    return np.matmul(*map(_wide, args.values()))


def _diff(node: Node, args: Args) -> Array:
    parts = [args[name] for name in ("prepend", "self", "append") if args[name] is not None]
    return np.diff(_wide(np.concatenate(parts, args["dim"])), args["n"], args["dim"])


_norm = _reduction(lambda x, axis: np.sqrt(np.square(x).sum(axis)))
_BINARY = {
    "pow": "power",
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
    # Moves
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
    "cat": lambda n, a: np.concatenate(a["tensors"], a["dim"]),
    "stack": lambda n, a: np.stack(a["tensors"], a["dim"]),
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
    "arange": lambda n, a: a.get("start", 0) + np.arange(n.output.shape[0]) * a.get("step", 1),
    # Element by element
    **{name: _binary(function) for name, function in _BINARY.items()},
    **{name: _unary(function) for name, function in _UNARY.items()},
    **dict.fromkeys(("add", "sub", "rsub"), _sum),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), _clamp),
    "relu": lambda n, a: np.maximum(a["self"], 0),
    "rsqrt": lambda n, a: 1 / np.sqrt(a["self"].astype("float64")),
    "sigmoid": lambda n, a: 1 / (1 + np.exp(-a["self"].astype("float64"))),
    "erf": lambda n, a: np.vectorize(math.erf)(a["self"].astype("float64")),
    "where": lambda n, a: np.where(a["condition"], *_operands(n, a, *list(a)[1:])),
    "masked_fill": lambda n, a: np.where(
        a["mask"], np.asarray(a["value"]).astype(a["self"].dtype), a["self"]
    ),
    # Reductions and products
    "sum": _reduction(lambda x, axis: x.sum(axis)),
    "mean": _reduction(lambda x, axis: x.mean(axis)),
    "amax": _reduction(lambda x, axis: x.max(axis)),
    "any": _reduction(lambda x, axis: x.any(axis)),
    "all": _reduction(lambda x, axis: x.all(axis)),
    **dict.fromkeys(("norm", "linalg_vector_norm"), _norm),
    "_weight_norm": _weight_norm,
    "cumsum": lambda n, a: np.cumsum(_wide(a["self"].astype(n.output.dtype.name)), a["dim"]),
    "diff": _diff,
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot", "vdot"), _product),
    "outer": lambda n, a: np.outer(*map(_wide, a.values())),
    "upsample_bilinear2d": lambda n, a: resized(
        _wide(_first(a)), n.output.shape, a["align_corners"], False
    ),
    "upsample_bicubic2d": lambda n, a: resized(
        _wide(_first(a)), n.output.shape, a["align_corners"], True
    ),
}
