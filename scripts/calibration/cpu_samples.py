"""Calls of every kernel of the portable library, on each path that `work/cpu.py` tells apart."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from calibration import sample
from calibration.sample import (
    BOOL,
    F16,
    F32,
    I64,
    RANKS,
    SHAPES,
    Sample,
    at_all_sizes,
    layers,
    tensor,
    with_another,
)

aten = torch.ops.aten
NUMBERS, SMALL = (F32, F16, I64), SHAPES[:4]
# These cannot be exported on their own, or are the same code under another name.
ALIKE = {"detach": "alias", "copy_": "copy", "_h2d_copy": "copy", "_d2h_copy": "copy"}
ALIKE |= {"_conj_physical": "neg", "view_as_real": "neg", "empty": "_empty_dim_order"}
ALIKE |= {"index_put_": "index_put"}

_UNARY = """acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor isinf isnan log log10
log1p log2 logit reciprocal round rsqrt sigmoid sin sinh sqrt tan tanh trunc elu gelu leaky_relu"""
_BINARY = "add sub mul div eq ne ge gt le lt maximum minimum"
_RARE_BINARY = "atan2 fmod remainder floor_divide pow"
_OF_BITS = "bitwise_and bitwise_or bitwise_xor"
_REDUCTIONS = "sum mean amax amin max min argmax argmin prod var var_mean"


def samples() -> Iterator[Sample]:
    yield from at_all_sizes(sample.TINY, _tiny_steps, [F32], shapes=[(1, 4)])
    for family in (_elementwise, _copies, _along_dimensions, _images, _products, _quantized):
        yield from family()


def _tiny_steps(x: Any) -> Any:
    for _ in range(20):
        x = torch.cat([x.sigmoid() * x, x.tanh() + x], 1)[:, :4]
    return x


def _two(x: Any) -> list[Any]:
    return [x, x.flip(-1)]


def _elementwise() -> Iterator[Sample]:
    for name in _UNARY.split():
        yield from at_all_sizes(name, getattr(aten, name), inputs=lambda x: [x * 2 - 0.5])
    for name in ("abs", "neg", "sign", "relu", "hardtanh", "tril"):
        yield from at_all_sizes(name, getattr(aten, name), NUMBERS, lambda x: [x * 2 - 1])
    for name in (*_BINARY.split(), *_RARE_BINARY.split(), *_OF_BITS.split()):
        function, is_rare = getattr(aten, name), name in _RARE_BINARY.split()
        dtypes = (BOOL,) if name in _OF_BITS.split() else (F32,) if is_rare else NUMBERS
        others = {
            "": lambda x: x.flip(-1),
            " by a row": lambda x: x[..., :1, :].clone(),
            " by a column": lambda x: x[..., :1].clone(),
            " by channels": lambda x: x[:, :, :1, :1].clone(),
        }
        for how, other in others.items():
            yield from at_all_sizes(name + how, function, dtypes, partial(with_another, other))
        if hasattr(function, "Scalar") and name != "pow":
            yield from at_all_sizes(f"{name} scalar", partial(function.Scalar, other=1), dtypes)
        if name in _BINARY.split():
            yield from at_all_sizes(f"{name} mixed", function, [F32], lambda x: [x, x.long() + 1])
    for name in ("logical_and", "logical_or", "logical_xor"):
        yield from at_all_sizes(name, getattr(aten, name), [BOOL], _two)
        yield from at_all_sizes(
            f"{name} row", getattr(aten, name), [BOOL], lambda x: [x, x[0, 0, 0]]
        )
    for name in ("bitwise_left_shift", "bitwise_right_shift"):
        yield from at_all_sizes(name, getattr(aten, name), [I64], _two)
    for name in ("logical_not", "bitwise_not"):
        yield from at_all_sizes(name, getattr(aten, name), [BOOL])
    for how, cut in {"": slice(None), " broadcast": slice(1)}.items():

        def masked(x: Any, cut: slice = cut) -> list[Any]:
            return [~tensor(x.shape, BOOL)[..., cut], *_two(x)]

        yield from at_all_sizes(f"where{how}", torch.where, NUMBERS, masked)
        yield from at_all_sizes(
            f"masked_fill{how}", lambda m, x, _: x.masked_fill(m, 0), inputs=masked
        )
    functions = {
        "gelu tanh": partial(F.gelu, approximate="tanh"),
        "square": lambda x: x**2,
        "cube": lambda x: (x - 0.5) ** 3,
        "clamp": lambda x: x.clamp(0.2, 0.8),
        "rsub": lambda x: aten.rsub.Scalar(x, 1),
        "glu": F.glu,
        "fill": lambda x: aten.fill.Scalar(x, 1),
        "full_like": lambda x: torch.full_like(x, 2),
        "full": lambda x: torch.full(x.shape, 2.0),
        "zeros": lambda x: torch.zeros(x.shape),
        "ones": lambda x: torch.ones(x.shape),
        "empty": lambda x: torch.empty(x.shape),
        "rand": lambda x: torch.rand(x.shape),
        "randn": lambda x: torch.randn(x.shape),
        "arange": lambda x: torch.arange(x.numel()),
        "scalar_tensor": lambda x: torch.scalar_tensor(1),
        "dropout": lambda x: aten.native_dropout(x, 0.5, True),
        "bucketize": lambda x: torch.bucketize(x, torch.linspace(0, 1, 32)),
        "nonzero": torch.nonzero,
        "masked_select": lambda x: x.masked_select(x > 0),
        "masked_scatter": lambda x: x.masked_scatter(x > 0, x),
        "repeat_interleave": lambda x: aten.repeat_interleave.Tensor(
            torch.ones_like(x).long().flatten(), output_size=x.numel()
        ),
    }
    for name, function in functions.items():
        yield from at_all_sizes(name, function, [F32])
    yield from at_all_sizes("cast", lambda x: x.float(), (F16, I64, BOOL))
    yield from at_all_sizes("cast to half", lambda x: x.half(), [F32])
    yield from at_all_sizes("cast from double", lambda x: x.float(), [torch.float64])


def _every(x: Any, dim: int) -> Any:
    return torch.arange(x.shape[dim]) // 2


def _copies() -> Iterator[Sample]:
    functions = {
        "clone": torch.clone,
        "channels_last": lambda x: x.clone(memory_format=torch.channels_last),
        "to channels_last": lambda x: x.to(memory_format=torch.channels_last),
        "alias": aten.alias_copy,
        "view": lambda x: aten.view_copy(x, [-1]),
        "squeeze": lambda x: x.squeeze(0),
        "unsqueeze": lambda x: x[None],
        "copy": lambda x: aten.copy(x, x.neg()),
        "pad": lambda x: F.pad(x, (1, 1, 1, 1)),
        "pad rows": lambda x: F.pad(x, (0, 0, 0, 1)),
        "expand": lambda x: x.expand(2, -1, -1, -1),
        "expand a column": lambda x: x[..., :1].expand(x.shape),
        "repeat": lambda x: x.repeat(1, 2, 1, 1),
        "repeat a column": lambda x: x[..., :1].repeat(1, 1, 1, 8),
        "step": lambda x: x[..., ::2],
        "embedding": lambda x: F.embedding(_every(x.flatten(0, 2), 0), x.flatten(0, 2)),
        "index of two": lambda x: x[..., _every(x, 2)[:, None], _every(x, 3)],
        "index by a matrix": lambda x: x.flatten(0, 2)[_every(x, 2).view(2, -1)],
        "index of four": lambda x: x[
            _every(x, 0).view(-1, 1, 1, 1),
            _every(x, 1).view(-1, 1, 1),
            _every(x, 2)[:, None],
            _every(x, 3),
        ],
        "index_put": lambda x: x.index_copy(2, _every(x, 0), x[:, :, :1]),
        "index_put all": lambda x: x.index_copy(2, _every(x, 2), x),
        "slice_scatter": lambda x: x.slice_scatter(x[:, :1], 1, 0, 1),
        "select_scatter": lambda x: x.select_scatter(x[:, 0], 1, 0),
        "scatter": lambda x: x.scatter(3, x.long(), x),
        "scatter_add": lambda x: x.scatter_add(3, x.long(), x),
        "diagonal": lambda x: aten.diagonal_copy(x, 0, 2, 3),
        "as_strided": lambda x: aten.as_strided_copy(x, [x.numel() // 4, 2], [2, 1]),
        "unfold": lambda x: aten.unfold_copy(x, 3, 4, 2),
    }
    for name, function in functions.items():
        yield from at_all_sizes(name, function, [F32])
    along = {
        "slice": lambda x, dim: x.narrow(dim, 1, x.shape[dim] // 2),
        "narrow": lambda x, dim: aten.narrow_copy(x, dim, 1, x.shape[dim] // 2),
        "select": lambda x, dim: x.select(dim, 1),
        "split": lambda x, dim: aten.split_copy(x, x.shape[dim] // 2, dim),
        "split_with_sizes": lambda x, dim: x.split([1, x.shape[dim] - 1], dim),
        "unbind": lambda x, dim: aten.unbind_copy(x.narrow(dim, 0, 2), dim),
        "cat": lambda x, dim: torch.cat([x, x], dim),
        "stack": lambda x, dim: torch.stack([x, x], dim),
        "index_select": lambda x, dim: x.index_select(dim, _every(x, dim)),
        "index": lambda x, dim: aten.index(x, [*[None] * dim, _every(x, dim)]),
    }
    for name, function in along.items():
        for dim in (1, 3):
            yield from at_all_sizes(f"{name} along {dim}", partial(function, dim=dim), [F32])
    by_coordinates = {
        "transpose": lambda x: x.transpose(-1, -2),
        "permute": lambda x: x.movedim(0, -2),
        "gather": lambda x: x.gather(-1, x.long()),
        "flip": lambda x: x.flip(-1),
        "roll": lambda x: x.roll(3, -1),
    }
    for name, function in by_coordinates.items():
        yield from at_all_sizes(f"{name} of any rank", function, [F32], shapes=RANKS)


def _along_dimensions() -> Iterator[Sample]:
    for name in (*_REDUCTIONS.split(), "any"):
        function, dtypes = getattr(torch, name), [BOOL] if name == "any" else [F32, F16]
        several = None if name in ("max", "min", "argmax", "argmin", "prod") else [2, 3]
        for dim in (3, 1, several, *([[1, 2], [0, 1]] if several else [])):
            call = partial(function, dim=dim) if dim else function
            yield from at_all_sizes(f"{name} along {dim}", call, dtypes)
    for dim in (3, 1):
        for name in ("softmax", "log_softmax", "cumsum", "cummin"):
            yield from at_all_sizes(f"{name} along {dim}", partial(getattr(torch, name), dim=dim))
        for k in (1, 2, 8):
            yield from at_all_sizes(
                f"top {k} along {dim}", partial(torch.topk, k=k, dim=dim), [F32], shapes=SHAPES[1:3]
            )
    functions = {
        "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:], x[0, 0, 0], x[0, 0, 1]),
        "group_norm": lambda x: F.group_norm(x, 2, x[0, :, 0, 0], x[0, :, 0, 1]),
        "instance_norm": F.instance_norm,
        "batch_norm": lambda x: F.batch_norm(x, *x[0, :, 0, :4].unbind(1)),
    }
    for name, function in functions.items():
        yield from at_all_sizes(name, function)
    yield from at_all_sizes("fft", lambda x: torch.fft.irfft(torch.fft.rfft(x)), [F32])


def _pool_backward(x: Any) -> Any:
    pooled, indices = F.max_pool2d(x, 2, return_indices=True)
    return aten.max_pool2d_with_indices_backward(
        pooled, x, *([n, n] for n in (2, 2, 0, 1)), False, indices
    )


def _images() -> Iterator[Sample]:
    functions = {"pixel_shuffle": lambda x: F.pixel_shuffle(F.pixel_unshuffle(x, 2), 2)}
    for taps, stride in ((2, 2), (3, 2), (3, 1), (5, 2)):
        for pool in (F.max_pool2d, F.avg_pool2d):
            functions[f"{pool.__name__} {taps} {stride}"] = partial(
                pool, kernel_size=taps, stride=stride
            )
    for mode in ("nearest", "bilinear"):
        functions[mode] = partial(F.interpolate, scale_factor=2, mode=mode)
    for mode in ("bilinear", "bicubic"):
        functions[f"{mode} antialiased"] = partial(
            F.interpolate, scale_factor=0.5, mode=mode, antialias=True
        )
    for mode in ("reflect", "replicate"):
        functions[f"{mode} 1"] = partial(lambda x, mode: F.pad(x[0], [1] * 2, mode), mode=mode)
        functions[f"{mode} 2"] = partial(F.pad, pad=[1] * 4, mode=mode)
        functions[f"{mode} 3"] = partial(F.pad, pad=[1] * 6, mode=mode)
    functions["adaptive"] = lambda x: aten._adaptive_avg_pool2d(x, [3, 5])
    functions["grid"] = lambda x: F.grid_sample(x, x[:, :2].movedim(1, -1), align_corners=False)
    functions["max_pool backward"] = _pool_backward
    for name, function in functions.items():
        yield from at_all_sizes(name, function, [F32], shapes=SMALL)


def _convolution_backward(x: Any) -> Any:
    weight, geometry = torch.ones(4, x.shape[1], 3, 3), ([1, 1], [1, 1], [1, 1], False, [0, 0], 1)
    return aten.convolution_backward(
        x[:, :1].repeat(1, 4, 1, 1), x, weight, [4], *geometry, [True] * 3
    )


def _attention(tokens: int, context: int, heads: int) -> sample.Call:
    def attend(query: Any, key: Any) -> Any:
        return torch.ops.llama.custom_sdpa(query, key, key, context - tokens, None, 0.0, True)

    return attend, [tensor((1, tokens, heads, 64)), tensor((1, context, heads, 64))]


def _padded_convolution_1d(channels: int, length: int, taps: int) -> sample.Call:
    layer = torch.nn.Conv1d(channels, channels, taps, padding=taps // 2)
    return layer, [tensor((1, channels, length))]


def _products() -> Iterator[Sample]:
    images = [(3, 8, 8, 3), (3, 16, 64, 3, 2), (16, 24, 32, 3), (48, 48, 14, 3), (1, 16, 28, 5)]
    images += [(3, 16, 64, 7, 2), (3, 48, 64, 4, 4), (3, 64, 96, 16, 16), (16, 48, 40, 1)]
    images += [(128, 64, 14, 1), (32, 32, 56, 3, 1, 32), (48, 48, 28, 7, 1, 48), (32, 32, 4, 9)]
    yield from layers("convolution", images, sample.convolution, (F32, F16))
    sounds = [(1, 32, 4000, 10, 5), (32, 32, 800, 3, 2), (8, 32, 200, 5, 1), (64, 64, 200, 2, 2)]
    yield from layers("padded 1d", [(32, 60, 64), (16, 200, 31)], _padded_convolution_1d, [F32])
    yield from layers("convolution 1d", sounds, sample.convolution_1d, [F32])
    larger = [
        (4, 4, 8, 2, 2),
        (32, 16, 24, 2, 2),
        (16, 16, 24, 4, 2),
        (16, 8, 32, 3, 1),
        (64, 3, 20, 5, 2),
    ]
    yield from layers("transposed", larger, sample.transposed_convolution, [F32])
    matrices = [
        (1, 16, 8),
        (1, 64, 256),
        (1, 4000, 120),
        (1, 512, 1000),
        (100, 10, 64),
        (16, 32, 256),
    ]
    matrices += [(100, 64, 192), (100, 64, 256), (100, 256, 64), (50, 384, 384), (32, 384, 1536)]
    matrices += [(32, 1536, 384), (64, 96, 96), (32, 768, 768)]
    large = [(128, 600, 1500), (1, 2048, 4096), (32, 512, 512), (32, 128, 2048), (16, 2048, 512)]
    large += [(32, 300, 1024), (32, 1000, 256), (64, 200, 256), (64, 128, 512)]
    large += [(64, 256, 512), (64, 256, 256), (32, 512, 256), (32, 384, 768)]
    products = {"mm": torch.mm, "linear": lambda x, w: F.linear(x, w.t())}
    for name, function in (products | {"addmm": lambda x, w: torch.addmm(w[0], x, w)}).items():

        def product(rows: int, inner: int, columns: int, function: Any = function) -> sample.Call:
            return function, [tensor((rows, inner)), tensor((inner, columns))]

        yield from layers(name, matrices, product, (F32, F16))
        yield from layers(f"large {name}", large, product, [F32])
    yield from layers("bmm", sample.BATCHES, sample.bmm, (F32, F16))
    steps = [(1, 16, 2), (1, 256, 8), (1, 1024, 16), (32, 256, 8), (128, 512, 8), (256, 256, 12)]
    yield from layers("attention", steps, _attention, [F32])
    yield from at_all_sizes(
        "cdist", lambda x: aten._cdist_forward(x[0], x[0], 2.0, None), [F32], shapes=SMALL
    )
    yield from at_all_sizes("pdist", lambda x: aten._pdist_forward(x[0, 0], 2.0), [F32])
    yield from at_all_sizes("convolution backward", _convolution_backward, [F32], shapes=SMALL[:3])


def _quantized() -> Iterator[Sample]:
    ops, limits = torch.ops.quantized_decomposed, (-128, 127, torch.int8)

    def per_tensor(x: Any) -> Any:
        scale, zero = ops.choose_qparams.tensor(x, -128, 127, 1e-5, torch.int8)
        return (
            scale,
            zero,
            ops.dequantize_per_tensor(ops.quantize_per_tensor(x, 0.1, 0, *limits), 0.1, 0, *limits),
        )

    def per_channel(x: Any) -> Any:
        scales = torch.ones(x.shape[1]).double(), torch.zeros(x.shape[1]).long(), 1
        return ops.dequantize_per_channel(
            ops.quantize_per_channel(x, *scales, *limits), *scales, *limits
        )

    def per_token(x: Any) -> Any:
        scales = ops.choose_qparams_per_token_asymmetric(x, torch.int8)
        integers = ops.quantize_per_token(x, *scales, *limits)
        return ops.dequantize_per_token(integers, *scales, *limits, F32)

    def embedding(x: Any, name: str, low: int) -> Any:
        table = x.flatten(0, 2).to(torch.int8 if low == -128 else torch.uint8)
        return getattr(ops, name)(
            table, torch.ones(len(table)), None, low, -low - 1, _every(table, 0)
        )

    for function in (per_tensor, per_channel, per_token):
        yield from at_all_sizes(function.__name__, function, [F32], shapes=SMALL)
    for name, low in (("embedding_byte", -128), ("embedding_4bit", -8), ("embedding_2bit", -2)):
        yield from at_all_sizes(name, partial(embedding, name=name, low=low), [F32], shapes=SMALL)
