"""What the CPU's kernels refuse or get wrong. Every target falls back to them."""

from edgelint_passes.ir import FLOAT64, INT64, UINT8, Node, Op, Value, sizes
from edgelint_passes.lowering.conditions import Faults
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome
from edgelint_passes.lowering.releases import Release

FAULTS = fault = Faults()
_MAX_RANK = 16
_ONE_LAYOUT = "export with contiguous samples and weights, or make every operand channels-last"


def _refuses(node: Node, what: str, advice: str) -> Failure:
    reason = f"the kernel of {node.operator.title} {what}"
    return Failure(Outcome.FAILS_TO_RUN, Cause.ARGUMENTS, reason, advice)


@fault()
def too_many_dimensions(node: Node) -> Failure | None:
    rank = len(node.outputs[0].shape) if node.outputs else 0
    reason = f"it has {rank} dimensions, and the runtime takes {_MAX_RANK}"
    failure = Failure(Outcome.FAILS_TO_LOAD, Cause.ARGUMENTS, reason, "merge dimensions")
    return failure if rank > _MAX_RANK else None


@fault("?higher_order.while_loop")
def loop(node: Node) -> Failure:
    advice = "unroll the loop, or run it in the app around a method that makes one step"
    return Failure(Outcome.FAILS_TO_LOWER, Cause.ARGUMENTS, "ExecuTorch has no while_loop", advice)


# Arguments


@fault(Op.PAD, until=Release(1, 6))
def negative_pad(node: Node) -> Failure | None:
    crops = any(type(amount) is int and amount < 0 for amount in node.args["pad"])
    advice = "crop by slicing, and then pad"
    return _refuses(node, "takes no negative amount", advice) if crops else None


@fault(Op.CONVOLUTION, until=Release(1, 6))
def convolution_of_volumes(node: Node) -> Failure | None:
    advice = "write it as a sum of Conv2d, one for each depth of the kernel"
    return _refuses(node, "has no three-dimensional form", advice) if node.input.shape[4:] else None


@fault(Op.CAST)
def cast_without_blocking(node: Node) -> Failure | None:
    is_asked = node.args.get("non_blocking")
    return _refuses(node, "takes no non_blocking", "leave non_blocking out") if is_asked else None


@fault("_fft_r2c")
def whole_spectrum(node: Node) -> Failure | None:
    advice = "use torch.fft.rfft, or onesided=True"
    return None if node.args["onesided"] else _refuses(node, "gives only half a spectrum", advice)


@fault("_fft_r2c", "_fft_c2r")
def transform_of_an_inner_dimension(node: Node) -> Failure | None:
    """torch moves that dimension innermost, and the result's layout is then not the input's."""
    later = node.output.shape[node.args["dim"][-1] + 1 :] if node.args["dim"] else ()
    advice = "transpose that dimension to the end first"
    return _refuses(node, "works along the last dimension", advice) if later else None


@fault("cumsum", "unfold", "sum")
def along_a_scalar(node: Node) -> Failure | None:
    failure = _refuses(node, "takes no tensor of zero dimensions", "call it on x.reshape(1)")
    return None if node.input.shape or node.args.get("dim", 0) in (None, []) else failure


@fault(Op.NARROW)
def narrow_from_the_end(node: Node) -> Failure | None:
    amounts = (node.args["dim"], node.args["start"])
    is_negative = any(type(amount) is int and amount < 0 for amount in amounts)
    return _refuses(node, "counts nothing from the end", "call narrow") if is_negative else None


# Dtypes


@fault(Op.GATHER, Op.SCATTER, "scatter_add")
def narrow_index(node: Node) -> Failure | None:
    failure = _refuses(node, "takes only int64 indices", "pass index.long()")
    return None if node.args["index"].dtype is INT64 else failure


@fault(Op.BATCH_NORM, "native_layer_norm", "native_group_norm")
def norm_of_two_dtypes(node: Node) -> Failure | None:
    names = sorted({value.dtype.name for value in node.inputs if value.is_tensor})
    advice = "give the layer its input's dtype, as with model.half()"
    failure = _refuses(node, f"takes one dtype, and is given {' and '.join(names)}", advice)
    return failure if names[1:] else None


@fault("_log_softmax", until=Release(1, 6))
def log_softmax_in_float64(node: Node) -> Failure | None:
    failure = _refuses(node, "has no float64 in the optimized library", "compute it in float32")
    return failure if node.output.dtype is FLOAT64 else None


@fault(Op.CAST)
def integers_to_complex_numbers(node: Node) -> Failure | None:
    is_mixed = node.output.dtype.is_complex and node.input.dtype.is_discrete
    advice = "cast with .float() first"
    failure = _refuses(node, "has no cast from integers to complex numbers", advice)
    return failure if is_mixed else None


@fault(Op.ADD)
def integers_plus_a_float(node: Node) -> Failure | None:
    is_promoted = type(node.args["other"]) is float and node.input.dtype.is_discrete
    failure = _refuses(node, "adds no float to integers", "cast them with .float() first")
    return failure if is_promoted else None


@fault(Op.UPSAMPLE_BILINEAR2D, "_upsample_bilinear2d_aa")
def resize_of_bytes(node: Node) -> Failure | None:
    failure = _refuses(node, "rounds uint8 otherwise than torch", "resize in float32")
    return failure._replace(outcome=Outcome.WRONG_RESULTS) if node.input.dtype is UINT8 else None


# Dynamic sizes


@fault("scalar_pow", "scalar_sym_sqrt")
def size_that_the_runtime_cannot_compute(node: Node) -> Failure:
    reason = f"it computes a dynamic size with {node.operator.title}, which the runtime lacks"
    advice = "multiply the size by itself, or compute with torch.full((), size) as a tensor"
    return Failure(Outcome.FAILS_TO_LOWER, Cause.DYNAMIC_SIZE, reason, advice)


@fault("scalar_mod", "?executorch_prim.mod.Scalar", reads_neighbours=True)
def negative_remainder(node: Node) -> Failure | None:
    """The runtime takes C's remainder, which has the dividend's sign, and Python the divisor's."""
    dividend = next(iter(node.args.values()))
    if type(dividend) is not Value:
        return None
    if dividend.size is None:  # a .pte has no expressions, and shows only a negated size
        maker = dividend.producer
        is_negated = maker and maker.operator.title == "neg"
        is_negative = is_negated and maker and any(x.made_by(Op.SYM_SIZE) for x in maker.inputs)
    else:
        ends = sizes.example(dividend.size), sizes.bounds(dividend.size)[1]
        is_negative = min(ends) < 0 and not sizes.depends_on_data(dividend.size)
    reason = "the remainder of a negative size is negative on the device, and positive in Python"
    advice = "write -n % 8 as (8 - n % 8) % 8"
    return (
        Failure(Outcome.WRONG_RESULTS, Cause.DYNAMIC_SIZE, reason, advice) if is_negative else None
    )


@fault("_upsample_bilinear2d_aa")
def antialiasing_of_a_dynamic_size(node: Node) -> Failure | None:
    failure = _refuses(node, "does not resize its result", "export that size as static")
    return None if node.output.type.is_static else failure._replace(cause=Cause.DYNAMIC_SIZE)


# Layouts


@fault("nonzero", reads_neighbours=True)
def indices_by_column(node: Node) -> Failure | None:
    """torch lays the indices out by column, and the kernel writes them by row."""
    reason = "the kernel of nonzero writes its result in another layout than the file records"
    failure = Failure(Outcome.WRONG_RESULTS, Cause.LAYOUT, reason, "call it on x.flatten()")
    if sizes.largest(node.input.type.numel) <= 1:  # one row lies the same way in both
        return None
    if any(user.op in (Op.SLICE, Op.SELECT) for user in node.output.users):
        advice = failure.advice if node.input.shape[1:] else "index with the mask itself"
        return failure._replace(outcome=Outcome.FAILS_TO_RUN, advice=advice)
    return failure if node.input.shape[1:] and node.output.is_output else None


def _needs_contiguous(node: Node, outcome: Outcome, what: str) -> Failure | None:
    given = next((value for value in node.inputs if value.is_tensor), None)
    if not (given and given.is_channels_last):
        return None
    reason = f"the kernel of {node.operator.title} {what} a channels-last tensor"
    advice = f"call .contiguous() before {node.operator.title.removesuffix('_copy')}"
    return Failure(outcome, Cause.LAYOUT, reason, advice)


@fault(Op.PERMUTE, Op.SLICE, Op.SELECT, Op.SQUEEZE, Op.SPLIT_WITH_SIZES, Op.REPEAT, Op.SOFTMAX)
@fault(Op.INDEX, Op.INDEX_SELECT, Op.MAX, "min", "amax", "amin", "var", "index_put", "_log_softmax")
@fault(Op.BATCH_NORM, Op.VIEW, "native_group_norm", "grid_sampler_2d", "diagonal", "as_strided")
@fault("slice_scatter")
def only_contiguous(node: Node) -> Failure | None:
    return _needs_contiguous(node, Outcome.FAILS_TO_RUN, "refuses")


@fault(Op.CAT, "native_layer_norm", since=Release(1, 6))
def checks_the_layout(node: Node) -> Failure | None:
    return _needs_contiguous(node, Outcome.FAILS_TO_RUN, "refuses")


@fault(Op.UNSQUEEZE, "unfold")
@fault(Op.PAD, Op.CAT, "native_layer_norm", until=Release(1, 6))
def ignores_the_layout(node: Node) -> Failure | None:
    return _needs_contiguous(node, Outcome.WRONG_RESULTS, "misreads")


@fault()
def elements_of_two_layouts(node: Node) -> Failure | None:
    """A number counts too, since lowering makes a contiguous tensor of it."""
    if "pointwise" not in node.operator.flags or node.op is Op.CLONE:
        return None
    tensors = [value for value in (*node.inputs, *node.outputs) if value.is_tensor]
    if not any(tensor.is_channels_last for tensor in tensors):
        return None
    is_mixed = any(not tensor.type.is_channels_last for tensor in tensors)
    reason = f"{node.operator.title} is given a channels-last tensor beside one that is not"
    return Failure(Outcome.FAILS_TO_RUN, Cause.LAYOUT, reason, _ONE_LAYOUT) if is_mixed else None


@fault(Op.CONVOLUTION, until=Release(1, 6))
def convolution_of_two_layouts(node: Node) -> Failure | None:
    is_mixed = node.output.is_channels_last and not node.input.type.is_channels_last
    reason = "its weight is channels-last and its input is not, which the kernel refuses"
    return Failure(Outcome.FAILS_TO_RUN, Cause.LAYOUT, reason, _ONE_LAYOUT) if is_mixed else None
