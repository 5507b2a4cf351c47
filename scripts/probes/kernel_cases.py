"""Both sides of each condition on the CPU's kernels, and each decomposition that is a function."""

import torch
import torch.nn.functional as F
from torch import nn

from probes.case import Parts, cases, channels_last, conv, dynamic, image, index, on, rows

aten = torch.ops.aten
INT32, LAST = torch.int32, torch.channels_last

ARGUMENTS = on(
    rows,
    {
        "pad": lambda x: F.pad(x, (1, 1)),
        "negative pad": lambda x: F.pad(x, (-1, 1)),
        "cast": lambda x: x.to(torch.int32),
        "cast without blocking": lambda x: x.to(torch.int32, non_blocking=True),
        "cast to complex": lambda x: torch.view_as_real(x.to(torch.complex64)),
        "cumsum": lambda x: x.cumsum(0),
        "cumsum of a scalar": lambda x: x[0, 0].cumsum(0),
        "sum of a scalar": lambda x: x[0, 0].sum(0),
        "sum of a scalar, along its last dimension": lambda x: x[0, 0].sum(-1),
        "unfold": lambda x: x.unfold(1, 2, 2),
        "unfold of a scalar": lambda x: x[0, 0].unfold(0, 1, 1),
        "rfft": lambda x: torch.view_as_real(torch.fft.rfft(x)),
        "rfft along the first dimension": lambda x: torch.view_as_real(torch.fft.rfft(x, dim=0)),
        "fft of real numbers": lambda x: torch.view_as_real(torch.fft.fft(x)),
        "irfft": lambda x: torch.fft.irfft(torch.fft.rfft(x)),
        "abs of a spectrum": lambda x: torch.fft.rfft(x).abs(),
        "sort": lambda x: x.sort().values,
        "cumprod": lambda x: x.cumprod(1),
        "nonzero": lambda x: (x > 0).nonzero(),
        "only a number is returned": lambda x: x.sum().item(),
        "log_softmax": lambda x: x.log_softmax(1),
        "log_softmax in float64": lambda x: x.double().log_softmax(1),
        "integers plus an integer": lambda x: aten.add.Scalar(x.int(), 2),
        "integers plus a float": lambda x: aten.add.Scalar(x.int(), 0.5),
        "narrow_copy": lambda x: x.narrow_copy(1, 1, 2),
        "narrow_copy from the end": lambda x: x.narrow_copy(-1, -3, 2),
    },
) | {
    "conv2d": lambda: (conv(), image()),
    "conv3d": lambda: (nn.Conv3d(2, 2, 3), torch.randn(1, 2, 4, 4, 4)),
    "gather": lambda: (lambda x, i: x.gather(1, i), rows(), index(4, 2)),
    "gather by int32": lambda: (lambda x, i: x.gather(1, i), rows(), index(4, 2, dtype=INT32)),
    "scatter": lambda: (lambda x, i: x.scatter(1, i, 1.0), rows(), index(4, 1)),
    "scatter by int32": lambda: (
        lambda x, i: x.scatter(1, i, 1.0),
        rows(),
        index(4, 1, dtype=INT32),
    ),
    "batch norm in half": lambda: (nn.BatchNorm2d(4).half(), image().half()),
    "float batch norm of half": lambda: (nn.BatchNorm2d(4), image().half()),
    "layer norm of half": lambda: (nn.LayerNorm(8).half(), rows().half()),
    "float layer norm of half": lambda: (nn.LayerNorm(8), rows().half()),
    "sixteen dimensions": lambda: (torch.sin, torch.randn([1] * 16)),
    "seventeen dimensions": lambda: (torch.sin, torch.randn([1] * 17)),
    "resize of bytes": lambda: (
        lambda x: F.interpolate(x, 5, mode="bilinear"),
        (image().abs() * 50).byte(),
    ),
    "transposed sample": lambda: (torch.sigmoid, rows().t()),
    "layer norm of a transposed sample": lambda: (nn.LayerNorm(4), rows().t()),
    "nonzero of one element": lambda: (torch.nonzero, torch.ones(1, 1)),
    "remainder of a size": lambda: (lambda x: x + x.shape[0] % 3, dynamic(rows(), 0)),
    "remainder of a negated size": lambda: (lambda x: x + -x.shape[0] % 3, dynamic(rows(), 0)),
    "expanded sample": lambda: (torch.sigmoid, rows()[:1].expand(3, 8)),
    "sliced sample": lambda: (torch.sigmoid, rows()[:, ::2]),
    "dynamic slices": lambda: (lambda x: x[:, :4] * x[:, 4:], dynamic(rows(), 0)),
    "dynamic split": lambda: (lambda x: torch.mul(*x.split(4, 1)), dynamic(rows(), 0)),
    "split of a dynamic inner size": lambda: (
        lambda x: torch.mul(*x.split(4, 3)),
        dynamic(image(), 1),
    ),
    "dynamic size times itself": lambda: (
        lambda x: x * (x.shape[0] * x.shape[0]),
        dynamic(rows(), 0),
    ),
    "dynamic size squared": lambda: (lambda x: x * x.shape[0] ** 2, dynamic(rows(), 0)),
    "dynamic antialiased resize": lambda: (
        lambda x: F.interpolate(x, 4, mode="bilinear", antialias=True),
        dynamic(image(batch=2), 0),
    ),
    "channels-last weight": lambda: (conv().to(memory_format=LAST), image()),
    "channels-last beside contiguous": lambda: (torch.add, image(), channels_last()),
    "channels-last convolution": lambda: (conv(), channels_last()),
    "channels-last batch norm": lambda: (nn.BatchNorm2d(4), channels_last()),
    "channels-last layer norm": lambda: (nn.LayerNorm(8), channels_last()),
    "channels-last group norm": lambda: (nn.GroupNorm(2, 4), channels_last()),
}


CHANNELS_LAST = on(
    channels_last,
    {
        f"channels-last {name}": function
        for name, function in {
            "sum of two": lambda x: x + x.relu(),
            "plus a number": lambda x: x + 1.5,
            "times a number": lambda x: x * 1.5,
            "where": lambda x: torch.where(x > 0, x, x.neg()),
            "clamp": lambda x: x.clamp(0, 1),
            "max-pool": lambda x: F.max_pool2d(x, 2, 2),
            "average pool": lambda x: F.avg_pool2d(x, 2, 2),
            "mean": lambda x: x.mean((2, 3)),
            "amax": lambda x: x.amax(1),
            "softmax": lambda x: x.softmax(1),
            "permute": lambda x: x.permute(0, 2, 3, 1),
            "slice": lambda x: x[:, :2],
            "select": lambda x: x[:, 0],
            "flatten": lambda x: x.flatten(1),
            "view": lambda x: x.view(1, 4, 64),
            "unsqueeze": lambda x: x.unsqueeze(0),
            "cat": lambda x: torch.cat([x, x.relu()], 1),
            "pad": lambda x: F.pad(x, (1, 1)),
            "reflected pad": lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
            "resize": lambda x: F.interpolate(x, scale_factor=2),
            "made contiguous": lambda x: x.contiguous().permute(0, 2, 3, 1),
        }.items()
    },
)


def recurrent(layer: nn.Module) -> tuple[nn.Module, torch.Tensor]:
    return Parts(lambda m, x: m.rnn(x)[0], rnn=layer), torch.randn(3, 1, 8)


def written_through_views(x: torch.Tensor) -> torch.Tensor:
    y = x.sin()
    y[:, 1] += 1
    y.permute(0, 2, 1, 3)[:, 2:4] = 0
    return y[0] * 2


DECOMPOSED = on(
    image,
    {
        "causal attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        "grouped attention": lambda x: F.scaled_dot_product_attention(
            x, x[:, :2], x[:, :2], x[:, :1] > -9, enable_gqa=True
        ),
        "attention of three dimensions": lambda x: F.scaled_dot_product_attention(*[x[0]] * 3),
        "einsum": lambda x: torch.einsum("bhid,bhjd->bhij", x, x.sin()),
        "einsum with an ellipsis": lambda x: torch.einsum("...d,kd->...k", x, x[0, 0]),
        "matmul of a transposed batch": lambda x: x.transpose(1, 2) @ x[0, 0],
        "roll": lambda x: x.roll((1, 1), (2, 3)),
        "triu": lambda x: x.triu(1),
        "circular pad": lambda x: F.pad(x, (1, 1, 1, 1), "circular"),
        "replicated pad": lambda x: F.pad(x, (1, 1, 1, 1), "replicate"),
        "instance norm": F.instance_norm,
        "rms norm": lambda x: F.rms_norm(x, [8]),
        "normalize": F.normalize,
        "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
        "unbind and stack": lambda x: torch.stack([column.relu() for column in x.unbind(1)], -1),
        "pools of rows": lambda x: F.adaptive_avg_pool1d(F.max_pool1d(x[0], 2, 2), 1),
        "written through views": written_through_views,
    },
) | {
    "lstm": lambda: recurrent(nn.LSTM(8, 8, 2, bidirectional=True)),
    "gru": lambda: recurrent(nn.GRU(8, 8)),
    "rnn": lambda: recurrent(nn.RNN(8, 8, bias=False)),
    "padded the same": lambda: (nn.Conv2d(4, 4, 2, padding="same"), image()),
}

CASES = [
    *cases("portable", ARGUMENTS | CHANNELS_LAST),
    *cases("xnnpack", DECOMPOSED),
]
