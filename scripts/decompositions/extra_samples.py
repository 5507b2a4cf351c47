"""Calls that real models make and PyTorch's operator samples do not."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F

aten = torch.ops.aten
_BINARY = ("add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge", "pow", "remainder")
_OTHER_NAMES = (
    *("multiply", "divide", "true_divide", "floor_divide", "subtract", "not_equal"),
    *("greater", "greater_equal", "less", "less_equal"),
)
_OF_A_SPECTRUM = (
    *(torch.abs, torch.angle, torch.real, torch.imag, torch.view_as_real, torch.exp, torch.sum),
    *(lambda z: z * z, lambda z: z * z.real, lambda z: z + z, lambda z: z / 2, lambda z: z**2),
    *(lambda z: z[0], lambda z: z[:1], lambda z: z.mT, lambda z: z[None], lambda z: z.flatten()),
    *(lambda z: z @ z.mT, lambda z: torch.cat([z, z]), lambda z: torch.conj_physical(z)),
)


def extra_samples(dtype: Any) -> Iterator[Callable[[], Any]]:
    torch.manual_seed(0)

    def make(*shape: int) -> Any:
        return (torch.rand(shape) * 3 + 1).to(dtype)

    x, image, keep = make(2, 3, 4), make(1, 4, 8, 8), torch.rand(2, 3, 4) > 0.5
    for name, number in product(_BINARY, (0.25, 3, 2, 2.0)):
        yield partial(getattr(aten, name), x, number)
        if name != "pow":
            yield partial(getattr(aten, name).Scalar, x, number)
    for name, other in product(_BINARY[:4], (keep, keep.long(), keep.float(), keep.half())):
        yield partial(getattr(aten, name), x, other)
        yield partial(getattr(aten, name), other, x)
    for name in ("__and__", "__or__", "__xor__", "__lshift__", "__rshift__", "rsub"):
        yield partial(getattr(aten, name), x, x)
        yield partial(getattr(aten, name), x, 1)
    for other in (torch.float32, torch.float16, torch.int32, torch.int64, torch.bool):
        yield partial(aten.to.dtype, x, other)
        yield partial(aten.to.dtype_layout, x, dtype=other, device="cpu")
        yield partial(aten.to.device, x, "cpu", other)
        yield partial(aten.type_as, x, keep.to(other))
        yield partial(torch.cat, [x, keep.to(other)])
        yield partial(aten.copy, x, keep.to(other))
        yield partial(F.softmax, x, -1, dtype=other)
    for index in (torch.tensor([[1, 0]]), torch.tensor([[1, 0]], dtype=torch.int32)):
        yield partial(F.embedding, index, x[0])
        yield partial(torch.gather, x[0], 1, index)
        yield partial(torch.scatter, x[0], 1, index, x[1])
        yield partial(torch.index_select, x, 1, index[0])
        yield partial(aten.index, x, [index, index])
        yield partial(aten.index_put, x, [None, index[0]], x[:, :2])
        yield partial(torch.index_copy, x, 1, index[0], x[:, :2])
    yield partial(torch.where, keep, x, 0.0)
    yield partial(torch.where, keep, make(), make())
    yield partial(torch.where, keep, 1.0, 0.0)
    yield partial(aten.alias, x)
    yield partial(aten.detach, x)
    yield partial(aten.lift_fresh_copy, x)
    yield partial(aten.dropout, x, 0.1, False)
    for number in (1, 2):
        yield from (
            partial(operator, x, number) for operator in (aten.fill, aten.clamp_max, aten.xlogy)
        )
        yield from (partial(getattr(aten, name).Scalar, x, number) for name in _OTHER_NAMES)
        yield partial(torch.where, keep, number, x)
        yield partial(torch.movedim, x, 0, number)
        yield partial(torch.moveaxis, x, 0, number)
        yield partial(torch.hann_window, 4 * number)
        yield partial(torch.hann_window, 4 * number, False)
        yield partial(F.affine_grid, make(1, 2, 3), (1, 1, 4, 3 * number), False)
    yield partial(aten.fill, x, make())
    yield partial(aten.zero, x)
    yield partial(torch.where, keep)
    yield partial(torch.meshgrid, make(3), make(4))
    yield partial(aten._weight_norm, x, make(2, 1, 1), 0)
    yield partial(aten._weight_norm, x, make(1, 1, 4), 2)
    yield partial(torch.repeat_interleave, image, 2, 1)
    yield partial(torch.mean, x, -1, True)
    yield partial(torch.mean, image, (2, 3), True)
    yield from (partial(x.split, 2, 2), partial(x.split, [1, 3], 2), partial(x.chunk, 2, 2))
    yield partial(aten.split_with_sizes, x, [1, 3], 2)
    for mode, is_smooth in product(("bilinear", "bicubic"), (False, True)):
        yield partial(F.interpolate, image, size=4, mode=mode, antialias=is_smooth)
        yield partial(F.interpolate, image, scale_factor=2, mode=mode, antialias=is_smooth)
    yield partial(F.conv2d, image, make(6, 4, 3, 3), make(6), padding=1)
    yield partial(F.conv1d, image[0], make(6, 8, 3), make(6))
    yield partial(F.conv_transpose2d, image, make(4, 6, 2, 2), make(6), stride=2)
    yield partial(F.max_pool2d, image, 2, 2)
    yield partial(F.prelu, image, make(4))
    yield partial(F.avg_pool2d, image, 2, 2, count_include_pad=False)
    for size in (1, 2, 3):
        yield partial(F.adaptive_avg_pool2d, image, size)
    for shape, bias in product(((3, 4), (2, 3, 4), (1, 2, 3, 4)), (None, make(5))):
        yield partial(F.linear, make(*shape), make(5, 4), bias)
        yield partial(torch.matmul, make(*shape), make(4, 5))
        yield partial(torch.matmul, make(*shape), make(*shape[:-2], 4, 5))
    yield partial(F.layer_norm, x, (4,), make(4), make(4))
    yield partial(F.rms_norm, x, (4,), make(4), 1e-6)
    for statistics in (make(4), torch.ones(4)):
        yield partial(
            aten._native_batch_norm_legit_no_training, image, *[statistics] * 4, 0.1, 1e-5
        )
        yield partial(F.batch_norm, image, *[statistics] * 4)
    yield from _attention(make)
    spectrum = torch.complex(x.float(), x.float())
    for function in _OF_A_SPECTRUM if dtype is torch.float32 else ():
        yield partial(function, spectrum)
    for kind in (torch.nn.LSTM, torch.nn.GRU) if dtype is torch.float32 else ():
        yield partial(kind(4, 4, batch_first=True).requires_grad_(False).eval(), x)


def _attention(make: Callable[..., Any]) -> Iterator[Callable[[], Any]]:
    query, attend = make(1, 4, 5, 8), F.scaled_dot_product_attention
    masks = (None, torch.ones(1, 1, 5, 7, dtype=torch.bool), make(1, 1, 5, 7))
    for heads, mask, scale in product((4, 2), masks, (None, 0.3)):
        key = make(1, heads, 7, 8)
        yield partial(attend, query, key, key, mask, scale=scale, enable_gqa=heads != 4)
        yield partial(attend, query, key, key, is_causal=True, scale=scale, enable_gqa=heads != 4)
