"""Matrix products, and attention."""

import math

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import BOOL, Node, Op, Value, inference, sizes
from edgelint_passes.lowering.decompositions.registry import Decompositions, Results, widened

decomposes = Decompositions()


@decomposes("linear")
def linear(node: Node, build: Builder) -> Results:
    x, weight, bias = node.input, node.args["weight"], node.args["bias"]
    is_flat = len(x.shape) == 2 or (x.type.has_same_strides(x.type.packed()) and len(x.shape) > 2)
    if bias is None or not is_flat or len(weight.shape) != 2:
        turned = build.permute(weight, range(len(weight.shape))[::-1])
        turned.requires_grad = weight.requires_grad
        product = _matmul(x, turned, build)
        return build.add(product, bias) if bias else product
    rows = build.view(x, [sizes.product(x.shape[:-1]), x.shape[-1]]) if x.shape[2:] else x
    result = inference.fresh(x.type, [rows.shape[0], weight.shape[0]])
    product = build.op("addmm", result, bias, rows, build.permute(weight, [1, 0]))
    return build.view(product, node.output.shape) if x.shape[2:] else product


@decomposes("matmul linalg_matmul")
def matmul(node: Node, build: Builder) -> Results:
    return _matmul(node.input, node.args["other"], build)


def _matmul(x: Value, y: Value, build: Builder) -> Value:
    if len(y.shape) == 1 and len(x.shape) <= 2:
        return build.reduced("sum.dim_IntList", build.mul(x, y), [-1], keepdim=False)
    if len(y.shape) == 2 and len(x.shape) == 1:
        return build.squeeze(_mm(build.unsqueeze(x, 0), y, build), 0)
    if len(y.shape) == len(x.shape) == 2:
        return _mm(x, y, build)
    flat = [sizes.product(x.shape[:-1]), x.shape[-1]]
    is_small = len(y.shape) <= 2
    if is_small and (y.requires_grad or y.shape[1:] == () or inference.viewed(x.type, flat)):
        return build.view(_matmul(build.view(x, flat), y, build), [*x.shape[:-1], *y.shape[1:]])
    rows, depth, columns = x.shape[-2:-1], x.shape[-1], y.shape[-1:] if y.shape[1:] else ()
    batch = inference.broadcast([x.shape[:-2], y.shape[:-2]])
    x, y = (
        build.view(build.expand(operand, [*batch, *matrix]), [sizes.product(batch), *matrix])
        for operand, matrix in ((x, (*(rows or [1]), depth)), (y, (depth, *(columns or [1]))))
    )
    return build.view(build.bmm(x, y), [*batch, *rows, *columns])


def _mm(x: Value, y: Value, build: Builder) -> Value:
    return build.op("mm", inference.fresh(x.type, [x.shape[0], y.shape[1]]), x, y)


@decomposes("inner")
def inner(node: Node, build: Builder) -> Results:
    x, y = node.input, node.args["other"]
    if not (x.shape and y.shape):
        return build.mul(x, y)
    rows, columns = (build.view(v, [sizes.product(v.shape[:-1]), v.shape[-1]]) for v in (x, y))
    return build.view(_mm(rows, build.transpose(columns, 0, 1), build), node.output.shape)


@decomposes("baddbmm")
def baddbmm(node: Node, build: Builder) -> Results:
    args = node.args
    start, x, y = (widened(args[name], build) for name in ("self", "batch1", "batch2"))
    product = build.bmm(x, y)
    product = product if args["alpha"] == 1 else build.mul(product, args["alpha"])
    if args["beta"] != 0:
        product = build.add(start if args["beta"] == 1 else build.mul(start, args["beta"]), product)
    return build.to(product, node.output.dtype)


@decomposes("einsum")
def einsum(node: Node, build: Builder) -> Results:
    """Each operand gets every letter as a dimension, and then they are multiplied in pairs."""
    words, wanted = _letters(node.args["equation"], node.inputs)
    letters = list(dict.fromkeys([*wanted, *sorted("".join(words))]))
    operands = []
    for word, x in zip(words, node.inputs, strict=True):
        own = list(word)
        for letter in (char for char in letters if char not in word):
            x, own = build.unsqueeze(x, len(own)), [*own, letter]
        operands.append(build.permute(x, [own.index(char) for char in letters]))
    result, summed = operands[0], range(len(wanted), len(letters))
    for place, other in enumerate(operands[1:], 2):
        later = (operand.shape for operand in operands[place:])
        unread = set(summed).difference(n for shape in later for n in summed if shape[n] != 1)
        dims = [n for n in sorted(unread) if 1 not in (result.shape[n], other.shape[n])]
        result = _summed_product(result, other, dims, build) if dims else build.mul(result, other)
    if any(result.shape[n] != 1 for n in summed):
        return build.reduced("sum.dim_IntList", result, summed, keepdim=False)
    return build.view(result, node.output.shape) if summed else result


def _letters(equation: str, operands: list[Value]) -> tuple[list[str], str]:
    """The subscripts of each operand and of the result, with digits in place of an ellipsis."""
    left, arrow, wanted = equation.replace(" ", "").partition("->")
    words, widest = left.split(","), ""
    for place, (word, x) in enumerate(zip(words, operands, strict=True)):
        digits = "9876543210"[10 - (len(x.shape) - len(word) + 3) :] if "..." in word else ""
        words[place], widest = word.replace("...", digits), max(widest, digits, key=len)
        if len(set(words[place])) != len(x.shape):
            raise ValueError("it takes a diagonal")
    once = sorted(char for char in left if char.isalpha() and left.count(char) == 1)
    return words, wanted.replace("...", widest) if arrow else widest + "".join(once)


def _summed_product(x: Value, y: Value, summed: list[int], build: Builder) -> Value:
    rest = [dim for dim in range(len(x.shape)) if dim not in summed]
    both = [dim for dim in rest if 1 not in (x.shape[dim], y.shape[dim])]
    of_x = [dim for dim in rest if x.shape[dim] != 1 and dim not in both]
    of_y = [dim for dim in rest if x.shape[dim] == 1]

    def matrices(z: Value, *groups: list[int]) -> Value:
        turned = build.permute(z, [dim for group in groups for dim in group])
        return build.view(turned, [sizes.product(z.shape[n] for n in dims) for dims in groups[:3]])

    left, right = matrices(x, both, of_x, summed, of_y), matrices(y, both, summed, of_y, of_x)
    product = build.bmm(left, right)
    order = [*both, *of_x, *summed, *of_y]
    shape = [1 if n in summed else (y if n in of_y else x).shape[n] for n in order]
    return build.permute(build.view(product, shape), [order.index(n) for n in range(len(order))])


@decomposes("scaled_dot_product_attention")
def attention(node: Node, build: Builder) -> Results:
    args, dtype = node.args, node.output.dtype
    query, key, value, mask = (args[name] for name in ("query", "key", "value", "attn_mask"))
    has_a_kernel = _takes_the_fused_kernel(node)
    if mask and mask.dtype is BOOL:
        mask = _additive(mask, query, build)
    query, key, value = (widened(x, build) for x in (query, key, value))
    query = build.pointwise("mul.Scalar", query, 0.5)
    if args["is_causal"]:
        ones = build.full([query.shape[-2], key.shape[-2]], 1, BOOL)
        mask = _additive(build.op("tril", ones.type, ones), query, build)
    if args["enable_gqa"] and key.shape[-3] != query.shape[-3]:
        key, value = (_repeated(operand, query.shape[-3], build) for operand in (key, value))
    scores = _matmul(query, build.pointwise("mul.Scalar", build.transpose(key, -2, -1), 0.5), build)
    scores = build.add(scores, mask) if mask else scores
    weights = build.op("_safe_softmax", scores.type, scores, -1)
    if args["dropout_p"]:
        weights = build.op("dropout", weights.type, weights, args["dropout_p"], True)
    result = build.to(_matmul(weights, value, build), dtype)
    if not has_a_kernel:
        return result
    return build.permute(build.clone(build.permute(result, [2, 0, 1, 3])), [1, 2, 0, 3])


def _takes_the_fused_kernel(node: Node) -> bool:
    """Whether torch would use its fused kernel, and so copies the result into that layout."""
    query, key, value, mask = list(node.args.values())[:4]
    operands = (query, key, value)
    is_unfit = (len(x.shape) != 4 or x.type.strides[-1] != 1 for x in operands)
    if node.args["dropout_p"] or any(is_unfit):
        return False
    is_alike = len({(x.shape[0], x.shape[-1]) for x in operands}) == 1
    has_its_heads = node.args["enable_gqa"] or key.shape[1] == query.shape[1]
    return is_alike and has_its_heads and (mask is None or len(mask.shape) in (2, 4))


def _additive(mask: Value, query: Value, build: Builder) -> Value:
    closed = build.scalar_tensor(-math.inf, query.dtype)
    return build.where(mask, build.scalar_tensor(0.0, query.dtype), closed)


def _repeated(x: Value, heads: sizes.Size, build: Builder) -> Value:
    result = inference.fresh(x.type, inference.with_size(x.shape, -3, heads))
    times = sizes.example(heads) // sizes.example(x.shape[-3])
    return build.op("repeat_interleave.self_int", result, x, times, -3)


@decomposes("_safe_softmax")
def guarded_softmax(node: Node, build: Builder) -> Results:
    x, dim = node.input, node.args["dim"]
    weights = build.op("_softmax", node.output.type, build.to(x, node.output.dtype), dim, False)
    is_open = build.logical_not(build.compare(Op.EQ, x, -math.inf))
    is_closed = build.logical_not(build.any(is_open, dim) if x.shape else is_open)
    return build.where(is_closed, build.op("full_like", weights.type, weights, 0), weights)
