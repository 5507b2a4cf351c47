"""Complex numbers as two real tensors, and a short Fourier transform as a product of matrices."""

import math
from collections.abc import Iterator

from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import FLOAT32, RESHAPES, Node, Op, Value, sizes
from edgelint_passes.ir.inference import require
from edgelint_passes.lowering import kernel_faults
from edgelint_passes.lowering.kernels import refused_dtypes
from edgelint_passes.lowering.linking import missing_kernel
from edgelint_passes.rewrites.rewrite import ANY_OPERATOR, Result, rewrite, substitute
from edgelint_passes.targets.coreml import backend as coreml

Pair = tuple[Value, Value | None]  # the real part, and the imaginary one if there is any
_MAX_LENGTH, _MAX_NODES = 1024, 64
_FORWARD = ("fft_fft", "fft_fft2", "fft_fftn", "fft_rfft", "fft_rfft2", "fft_rfftn")
_BACKWARD = ("fft_ifft", "fft_ifft2", "fft_ifftn", "fft_irfft", "fft_irfft2", "fft_irfftn")
_OF_COMPLEX_NUMBERS = ("stft", "conj", "_conj", "conj_physical", "angle", "complex")
_REFUSED = (
    refused_dtypes,
    coreml.transform,
    kernel_faults.whole_spectrum,
    kernel_faults.transform_of_an_inner_dimension,
    kernel_faults.integers_to_complex_numbers,
)


@rewrite(Op.ABS, Grade.ROUNDING, avoids=refused_dtypes)
def magnitude(node: Node, build: Builder) -> Result:
    """`abs` of a complex tensor. The transform keeps its kernel, which is faster than a product."""
    require(node.input.dtype.is_complex)
    z = node.input
    steps = (*(stride * 2 for stride in z.type.strides), 1)
    pairs = node.output.type._replace(shape=(*z.shape, 2), strides=steps, offset=z.type.offset * 2)
    both = build.op("view_as_real", pairs, z)
    real, imaginary = (build.reshape(build.slice(both, -1, n, 1), z.shape) for n in (0, 1))
    return _hypotenuse(real, imaginary, build)


@rewrite((*_FORWARD, *_BACKWARD, *_OF_COMPLEX_NUMBERS), Grade.ROUNDING, avoids=missing_kernel)
@rewrite(ANY_OPERATOR, Grade.ROUNDING, avoids=_REFUSED)
def in_real_numbers(node: Node, build: Builder) -> Result:
    """Rewrites all that lies between real numbers going in and real numbers coming out."""
    parts, edits = dict[Value, Pair](), list[Edit]()
    region = sorted(_complex_region(node), key=lambda member: member.position)
    ends = []
    for member in region:
        pair = _result(member, parts, build)
        if member.output.dtype.is_complex:
            parts[member.output] = pair
        else:
            ends.append((member, pair[0]))
        edits += build.insert(member)
    for member, result in ends:
        edits += substitute(member, [result], build)
    return edits if ends else []


def _complex_region(start: Node) -> set[Node]:
    region = [start]
    require(start.outputs and any(v.dtype.is_complex for v in (*start.inputs, *start.outputs)))
    for node in region:
        require(len(region) < _MAX_NODES and len(node.outputs) == 1 and not node.operator.writes)
        for value in (v for v in (*node.inputs, node.output) if v.dtype.is_complex):
            require(value.producer and not value.must_stay and value.readers == list(value.users))
            region += [n for n in (value.producer, *value.users) if n and n not in region]
    return set(region)


def _result(node: Node, parts: dict[Value, Pair], build: Builder) -> Pair:
    title = node.operator.title
    given = [parts.get(x, (x, None)) for x in node.inputs if x.is_tensor]
    real, imaginary = given[0]
    if title in (*_FORWARD, *_BACKWARD):
        return _transformed(node, given[0], build)
    if title == "stft":
        return _of_frames(node, build)
    if title == "complex":
        return real, given[1][0]
    if title in ("real", "resolve_conj"):
        return real, imaginary
    if node.op is Op.CAST:
        require(node.output.dtype.name == "complex64")
        return build.to(real, FLOAT32), imaginary
    imaginary = imaginary or build.full(real.shape, 0, real.dtype)
    if title == "imag":
        return imaginary, None
    if title in ("conj", "_conj", "conj_physical"):
        return real, build.unary(Op.NEG, imaginary)
    if node.op is Op.ANGLE:
        return build.pointwise("atan2", imaginary, real), None
    if node.op is Op.ABS:
        return _hypotenuse(real, imaginary, build), None
    if title == "view_as_real":
        return build.cat([build.reshape(x, [*x.shape, 1]) for x in (real, imaginary)], -1), None
    if node.op in (Op.MUL, Op.ADD, Op.SUB):
        return _arithmetic(node, (real, imaginary), given[1:], build)
    return _moved(node, real, build), _moved(node, imaginary, build)


def _moved(node: Node, x: Value, build: Builder) -> Value:
    shape, args = node.output.shape, node.args
    if node.op is Op.PERMUTE:
        return build.permute(x, order_of(node))
    if node.op in (Op.SLICE, Op.SELECT):
        dim, size = args["dim"], x.shape[args["dim"]]
        require(isinstance(size, int) and not node.inputs[1:])
        start = slice(args.get("start", args.get("index")), None).indices(sizes.example(size))[0]
        length = shape[dim] if node.op is Op.SLICE else 1
        return build.reshape(build.slice(x, dim, start, length, args.get("step", 1)), shape)
    require(node.op in (*RESHAPES, Op.CLONE, Op.ALIAS))
    return build.reshape(x, shape)


def _arithmetic(node: Node, first: tuple[Value, Value], rest: list[Pair], build: Builder) -> Pair:
    (a, b), (c, d) = first, rest[0] if rest else (node.args["other"], None)
    require(node.args.get("alpha", 1) == 1 and isinstance(c, Value | int | float))
    if node.op is Op.MUL:
        if d is None:
            return build.mul(a, c), build.mul(b, c)
        real = build.sub(build.mul(a, c), build.mul(b, d))
        return real, build.add(build.mul(a, d), build.mul(b, c))
    combine = build.add if node.op is Op.ADD else build.sub
    return combine(a, c), combine(b, d) if d else build.expand(b, node.output.shape)


def _hypotenuse(x: Value, y: Value, build: Builder) -> Value:
    """sqrt(x * x + y * y), scaled by the larger side so that no square overflows or vanishes."""
    larger = build.maximum(build.unary(Op.ABS, x), build.unary(Op.ABS, y))
    scale = build.pointwise("clamp", larger, 1e-37 if x.dtype is FLOAT32 else 1e-300)
    squares = [build.square(build.div(side, scale)) for side in (x, y)]
    return build.mul(build.unary(Op.SQRT, build.add(*squares)), scale)


def _transformed(node: Node, given: Pair, build: Builder) -> Pair:
    title, rank, dims = node.operator.title, len(node.input.shape), node.args["dim"]
    if dims is None:
        dims = range(-len(node.args["s"] or node.input.shape), 0)
    dims = [dims % rank] if isinstance(dims, int) else [dim % rank for dim in dims]
    asked = node.args["s"] if "s" in node.args else node.args["n"] and [node.args["n"]]
    is_backward, is_real_at_the_end = title in _BACKWARD, "irfft" in title
    real, imaginary = given
    real = real if real.dtype.is_float else build.cast(real, FLOAT32)
    for place, dim in list(enumerate(dims))[:: 1 if is_real_at_the_end else -1]:
        old, new = real.shape[dim], node.output.shape[dim]
        is_half = "rfft" in title and dim == dims[-1]
        length = new
        if is_half and not is_backward:  # then the result has only half of the frequencies
            length = old if not asked or asked[place] < 0 else asked[place]
        require(all(type(size) is int for size in (old, new, length)))
        count, is_restored = sizes.example(length), is_half and is_backward
        kept = min(sizes.example(old), count // 2 + 1 if is_restored else count)
        power = {"ortho": 0.5, "forward": not is_backward}.get(node.args["norm"], is_backward)
        pair = (x and build.slice(x, dim, 0, kept) for x in (real, imaginary))
        rows, scale = sizes.example(new), count**-power
        waves = _waves(count, rows, kept, scale, is_backward, is_restored, build)
        real, imaginary = _times(list(pair), waves, dim, build)
    return real, imaginary


def _waves(
    length: int,
    rows: int,
    columns: int,
    scale: float,
    is_backward: bool,
    is_half: bool,
    build: Builder,
) -> Iterator[Value]:
    """Yields the transform's matrix of cosines, and then its matrix of sines."""
    require(length <= _MAX_LENGTH)
    row, column = build.grid(rows, columns)
    angle = build.mul(build.mul(row, column), (2 if is_backward else -2) * math.pi / length)
    for name in ("cos", "sin"):
        wave = build.mul(build.pointwise(name, angle), scale)
        if is_half:
            # Every frequency but the first and the middle one also stands for its mirror image.
            to_the_ends = build.mul(column, build.sub(build.mul(column, -2), -length))
            wave = build.mul(wave, build.add(build.pointwise("clamp", to_the_ends, 0, 1), 1))
        yield wave


def _times(
    pair: list[Value | None], waves: Iterator[Value], dim: int, build: Builder
) -> tuple[Value, Value]:
    real, imaginary = pair
    assert real
    cosines, sines = (build.stored(build.to(wave, real.dtype)) for wave in list(waves))
    real_cos, real_sin = build.along(real, dim, cosines), build.along(real, dim, sines)
    if imaginary is None:
        return real_cos, real_sin
    imag_sin, imag_cos = build.along(imaginary, dim, sines), build.along(imaginary, dim, cosines)
    return build.sub(real_cos, imag_sin), build.add(real_sin, imag_cos)


def _of_frames(node: Node, build: Builder) -> Pair:
    x, args = node.input, node.args
    length, window = args["n_fft"], args["window"]
    require(node.output.dtype.is_complex and x.dtype.is_float and "center" not in args)
    require(args["win_length"] in (None, length) and (not window or window.dtype.is_float))
    *batch, bins, count = node.output.shape
    hop = args["hop_length"] or length // 4
    steps = (*x.type.strides[:-1], x.type.strides[-1] * hop, x.type.strides[-1])
    unfolded = x.type._replace(shape=(*batch, count, length), strides=steps)
    frames = build.op("unfold", unfolded, x, -1, length, hop)
    frames = build.mul(frames, window) if window else frames
    scale = length**-0.5 if args["normalized"] else 1
    waves = _waves(length, sizes.example(bins), length, scale, False, False, build)
    real, imaginary = _times([frames, None], waves, -1, build)
    return build.transpose(real), build.transpose(imaginary)
