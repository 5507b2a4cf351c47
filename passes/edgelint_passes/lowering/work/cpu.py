"""The work of the CPU's kernels. Where the optimized library has one, it is taken to be linked."""

import math
from collections.abc import Callable

from edgelint_passes.analysis import weights
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.ir.graph import values_in
from edgelint_passes.lowering.work.units import (
    Chosen,
    Work,
    bytes_of,
    dims_in,
    elements,
    is_broadcast,
    is_transposed,
    kind_of_dtype,
    largest,
    multiply_adds,
    rows,
    shape_of,
    window_of,
)

Count = Callable[[Node, Chosen], Work]
_COUNTS: dict[str, Count] = {}
_MASKING = (Op.WHERE, Op.MASKED_FILL)
_VECTORIZED = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.LE)
_CACHE_LINES = (2**10, 2**13, 2**15)  # of 16 floats each


def work_of(node: Node, at: Chosen) -> Work:
    has_a_tensor = node.inputs and isinstance(node.input, Value | list)
    return (_COUNTS.get(node.operator.name, _elementwise) if has_a_tensor else _elementwise)(
        node, at
    )


def _counts(names: str) -> Callable[[Count], Count]:
    def register(count: Count) -> Count:
        _COUNTS.update(dict.fromkeys(names.split(), count))
        return count

    return register


def _elementwise(node: Node, at: Chosen) -> Work:
    tensors = [value for value in node.inputs if value.is_tensor]
    operands = [x for x in tensors if node.op not in _MASKING or x.dtype.kind != "bool"]
    amounts: dict[str, float] = {"element": largest(node, at)}
    dtype = kind_of_dtype(operands[0] if operands else node.output)
    if len({value.dtype for value in operands if value.shape}) > 1:
        return Work(amounts, "mixed", dtype=dtype)
    if not is_broadcast(tensors, node.output):
        return Work(amounts, "scalar" * ("Scalar" in node.operator.full_name), dtype=dtype)
    amounts["row"] = rows(node.output, at)
    is_fast = node.op in _VECTORIZED and _is_simply_broadcast(tensors, at)
    return Work(amounts, "repeated" if is_fast else "broadcast", dtype=dtype)


def _is_simply_broadcast(tensors: list[Value], at: Chosen) -> bool:
    """Whether one operand is a scalar, a matrix's row, or the other but for one dimension."""
    shapes = (shape_of(value, at) for value in tensors)
    trimmed = (s[next((n for n, size in enumerate(s) if size != 1), len(s)) :] for s in shapes)
    small, *_, large = sorted([*trimmed, *([[]] * (2 - len(tensors)))], key=math.prod)
    if len(small) == len(large):
        return sum(a != b for a, b in zip(small, large, strict=True)) == 1
    return not small or (len(small), len(large)) == (1, 2)


# Copies, by memcpy


def _copied(node: Node, at: Chosen, runs: float) -> Work:
    return Work({"byte": sum(bytes_of(value, at) for value in node.outputs), "run": runs}, dtype="")


def _before(value: Value, dim: object, at: Chosen) -> int:
    return math.prod(shape_of(value, at)[: dims_in(dim, value)[0]])


@_counts("alias detach view squeeze unsqueeze copy copy_ slice_scatter select_scatter")
def _whole_copy(node: Node, at: Chosen) -> Work:
    return Work({"byte": bytes_of(node.output, at)}, dtype="")


@_counts("clone cast")
def _conversion(node: Node, at: Chosen) -> Work:
    source, result = node.input, node.output
    if source.is_channels_last != result.is_channels_last:
        return Work({"element": elements(result, at)}, "layout", dtype="")
    if node.op is Op.CLONE:
        return _whole_copy(node, at)
    dtype = max(kind_of_dtype(source), kind_of_dtype(result), key="half".__eq__)
    amounts = {"element": elements(result, at), "row": rows(result, at)}
    return Work(dict(amounts), "plain" * (node.operator.title == "_to_copy"), dtype=dtype)


@_counts("slice narrow select split split_with_sizes unbind")
def _cut(node: Node, at: Chosen) -> Work:
    dim, step = node.args.get("dim") or 0, node.args.get("step", 1)
    pieces = len(node.outputs)
    if step != 1 and node.output.shape:
        pieces = shape_of(node.output, at)[dims_in(dim, node.output)[0]]
    return _copied(node, at, _before(node.input, dim, at) * pieces)


@_counts("cat stack")
def _join(node: Node, at: Chosen) -> Work:
    return _copied(node, at, _before(node.output, node.args.get("dim") or 0, at) * len(node.inputs))


@_counts("pad")
def _pad(node: Node, at: Chosen) -> Work:
    return _copied(node, at, rows(node.output, at))


@_counts("expand repeat")
def _repeat(node: Node, at: Chosen) -> Work:
    """The input's rows are copied one by one, and new leading dimensions at once."""
    source = shape_of(node.input, at) or [1]
    return _copied(
        node, at, math.prod(shape_of(node.output, at)[-len(source) :]) / max(source[-1], 1)
    )


@_counts("embedding")
def _embedding(node: Node, at: Chosen) -> Work:
    return _copied(node, at, rows(node.output, at))


@_counts("index_select index")
def _lookup(node: Node, at: Chosen) -> Work:
    indices = node.args.get("indices") or [node.args.get("index")]
    given = values_in(indices)
    if len(given) != 1 or len(given[0].shape) > 1 or given[0].dtype.kind == "bool":
        count = elements(node.output, at)
        amounts = {"coordinate": count * len(node.input.shape), "index": count * len(given)}
        return Work({"element": count, **amounts}, "by element", dtype="")
    dim = node.args.get("dim", indices.index(given[0]))
    return _copied(node, at, _before(node.input, dim, at) * elements(given[0], at))


@_counts("index_put index_put_ scatter scatter_add")
def _scatter(node: Node, at: Chosen) -> Work:
    written = node.args.get("values") or node.args.get("index") or node.output
    count = elements(written, at) if isinstance(written, Value) else 0
    copied = 0 if node.operator.writes else bytes_of(node.output, at)
    return Work({"byte": copied, "coordinate": count * len(node.output.shape)}, dtype="")


@_counts("permute gather flip roll diagonal as_strided unfold")
def _by_coordinates(node: Node, at: Chosen) -> Work:
    count = elements(node.output, at)
    return Work({"element": count, "coordinate": count * len(node.output.shape)}, dtype="")


# Along dimensions


@_counts("sum mean amax amin max min argmax argmin any prod var var_mean")
def _reduction(node: Node, at: Chosen) -> Work:
    dims, last = dims_in(node.args.get("dim"), node.input), max(len(node.input.shape) - 1, 0)
    path = " ".join(["several"] * bool(dims[1:]) + ["strided"] * (last not in dims))
    results = {} if dims[1:] else {"result": elements(node.output, at)}
    return Work({"element": elements(node.input, at), **results}, path)


@_counts("softmax _log_softmax cumsum cummin topk")
def _along_a_dimension(node: Node, at: Chosen) -> Work:
    dim, shape = dims_in(node.args.get("dim"), node.input)[-1], shape_of(node.input, at) or [1]
    count = math.prod(shape)
    amounts = {"element": count, "row": count / max(shape[dim], 1)}
    amounts |= {"result": elements(node.output, at)} if node.operator.name == "topk" else {}
    return Work(amounts, "" if dim == len(shape) - 1 else "strided")


@_counts("batch_norm native_layer_norm native_group_norm")
def _norm(node: Node, at: Chosen) -> Work:
    path = "training" if node.args.get("training") else ""
    return Work({"element": elements(node.input, at), "row": rows(node.input, at)}, path)


@_counts("max_pool avg_pool2d")
def _pool(node: Node, at: Chosen) -> Work:
    count = elements(node.output, at)
    return Work({"result": count, "tap": count * window_of(node)})


@_counts("_fft_r2c _fft_c2r ?aten._fft_r2c.out ?aten._fft_c2r.out")
def _fourier(node: Node, at: Chosen) -> Work:
    count, length = largest(node, at), max([2, *shape_of(node.input, at)[-1:]])
    return Work({"element": count, "butterfly": count * math.log2(length)}, dtype="")


@_counts("pow")
def _power(node: Node, at: Chosen) -> Work:
    work = _elementwise(node, at)
    return work._replace(path="square") if node.args.get("exponent") == 2 else work


@_counts("gelu")
def _gelu(node: Node, at: Chosen) -> Work:
    return _elementwise(node, at)._replace(path="tanh" * (node.args.get("approximate") == "tanh"))


@_counts("quantize dequantize")
def _quantization(node: Node, at: Chosen) -> Work:
    path = node.operator.title.partition("_per_")[2].removeprefix("tensor")
    return Work({"element": elements(node.output, at)}, path, dtype="")


@_counts("embedding_byte embedding_4bit embedding_2bit full_like")
@_counts("upsample_nearest2d upsample_bilinear2d")
def _by_its_result(node: Node, at: Chosen) -> Work:
    return Work({"element": elements(node.output, at)}, dtype="")


# Products


@_counts("convolution")
def _convolution(node: Node, at: Chosen) -> Work:
    source, weight, _ = weights.operands_of(node)
    count, window = multiply_adds(node, at), shape_of(weight, at)[2:] or [1]
    # Of a filter that is taller than its input, the rows that lie in the padding are skipped.
    height = shape_of(source, at)[2] if window[1:] and not is_transposed(node) else window[0]
    amounts = {
        "multiply_add": count * min(height / max(window[0], 1), 1),
        "filter_row": count / max(window[-1], 1),
        "filter": count / max(math.prod(window), 1),
        "result": elements(node.output, at),
    }
    return Work(amounts, "transposed" * is_transposed(node))


@_counts("mm bmm addmm linear matmul")
def _product(node: Node, at: Chosen) -> Work:
    source, weight, _ = weights.operands_of(node)
    count, results = multiply_adds(node, at), elements(node.output, at)
    amounts = {"multiply_add": count, "result": results, "weight_byte": bytes_of(weight, at)}
    if node.op is Op.ADDMM:  # a plain loop, which waits for each sum and reads down a column
        amounts["long_sum"] = max(count - 64 * results, 0)
        length, columns = (math.prod(shape_of(x, at)[-1:]) for x in (source, node.output))
        # Rows that lie a power of two apart share few of a cache's sets.
        lines = length * (1 if columns % 16 else math.gcd(columns // 16, 1024))
        amounts |= {f"past_{limit}_lines": count * (lines >= limit) for limit in _CACHE_LINES}
    else:
        amounts["input"] = elements(source, at)
    return Work(amounts, dtype=kind_of_dtype(node.output))


@_counts("_cdist_forward _pdist_forward")
def _distances(node: Node, at: Chosen) -> Work:
    length = math.prod(shape_of(node.input, at)[-1:])
    return Work({"multiply_add": elements(node.output, at) * length})


@_counts("?aten.convolution_backward.out")
def _convolution_backward(node: Node, at: Chosen) -> Work:
    window = math.prod(shape_of(node.inputs[:3][-1], at)[1:])
    return Work({"multiply_add": elements(node.inputs[0], at) * window})


@_counts("?aten.linear.out")
def _optimized_linear(node: Node, at: Chosen) -> Work:
    source, weight = (node.inputs * 2)[:2]
    results, length = elements(node.output, at), math.prod(shape_of(source, at)[-1:])
    amounts = {"multiply_add": results * length, "weight_byte": bytes_of(weight, at)}
    return Work(amounts | {"result": results, "input": elements(source, at)}, kernel="linear")


@_counts("custom_sdpa custom_quantized_sdpa sdpa_with_kv_cache")
def _fused_attention(node: Node, at: Chosen) -> Work:
    keys = node.args.get("key_cache", node.args["key"])
    # A causal one stops at its position. One that is not known is a quarter of the context.
    position, queries = node.args.get("start_pos"), shape_of(node.output, at)[1]
    context = max(shape_of(keys, at)[1], 1)
    reached = position + queries if isinstance(position, int) else max(context / 4, queries)
    share = min(reached / context, 1) if node.args["is_causal"] else 1
    count = 2 * elements(node.output, at) * context * share
    amounts = {"multiply_add": count, "key": count / max(queries, 1)}
    return Work(amounts, kernel="custom_sdpa", dtype="")


@_counts("update_cache update_cache_with_indices")
def _cache_update(node: Node, at: Chosen) -> Work:
    return Work({"byte": bytes_of(node.input, at)}, kernel="copy", dtype="")
