"""Time the portable kernels and XNNPACK, for the cost model: python scripts/measure_speeds.py

Writes passes/edgelint_passes/lowering/tables/*-speeds.json. The wheel's runtime has the optimized
kernels, so those are what "portable" measures where they exist.
With operator names as arguments, it measures only those, scaled to the machine that wrote the rest.
"""

import json
import logging
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime

FOLDER = Path(__file__).parent.parent / "passes/edgelint_passes/lowering/tables"
SCORES, ROWS, IMAGE = torch.rand(1, 8, 256, 256), torch.rand(512, 512), torch.rand(1, 32, 48, 48)
KEEP, WEIGHT, KERNEL = SCORES > 0.5, torch.rand(512, 512), torch.rand(32, 32, 3, 3)
IDS, BIAS = torch.randint(0, 512, (512,)), torch.rand(512)
COLUMNS, PIXELS = torch.arange(48) // 2, IMAGE.to(memory_format=torch.channels_last)
TABLE, CACHE = torch.rand(8192, 1024), torch.rand(1, 1024, 8, 64)
# A function, its inputs, and the number of elements or multiply-adds that its time is divided by.
Case = tuple[Callable[..., Any], list[Any], int]


def _on(x: Any, **functions: Callable[..., Any]) -> dict[str, Case]:
    return {name: (function, [x], x.numel()) for name, function in functions.items()}


_PRODUCT = 512**3
SHARED: dict[str, Case] = {
    **_on(
        SCORES,
        permute=lambda x: x.transpose(1, 3),
        softmax=lambda x: x.softmax(-1),
        slice=lambda x: x[..., 1:],
    ),
    **_on(
        ROWS,
        sigmoid=torch.sigmoid,
        tanh=torch.tanh,
        gelu=F.gelu,
        exp=torch.exp,
        sin=torch.sin,
        cos=torch.cos,
        rsqrt=torch.rsqrt,
        relu=torch.relu,
        pad=lambda x: F.pad(x, (1, 1)),
    ),
    **{
        name: (getattr(torch, name), [ROWS, ROWS + 1], ROWS.numel())
        for name in ("add", "mul", "sub", "div")
    },
    "cat": (lambda x, y: torch.cat([x, y], 1), [ROWS, ROWS + 1], 2 * ROWS.numel()),
    "bmm": (torch.bmm, [ROWS[None], WEIGHT[None]], _PRODUCT),
    "mm": (lambda x: x @ WEIGHT, [ROWS], _PRODUCT),
    "addmm": (lambda x: torch.addmm(BIAS, x, WEIGHT), [ROWS], _PRODUCT),
    "convolution": (lambda x: F.conv2d(x, KERNEL, padding=1), [IMAGE], IMAGE.numel() * 32 * 9),
    "weight_byte": (lambda x: F.linear(x, TABLE), [TABLE[:1].clone()], TABLE.nbytes),
    "max_pool": (lambda x: F.max_pool2d(x, 2, 2), [SCORES], SCORES.numel()),
}
CASES: dict[str, dict[str, Case]] = {
    "portable": {
        **SHARED,
        **_on(
            SCORES,
            eq=lambda x: x == 0,
            clone=torch.clone,
            cast=torch.Tensor.half,
            full_like=torch.zeros_like,
            alias=torch.ops.aten.alias,
            unsqueeze=lambda x: x[None],
        ),
        **_on(KEEP, logical_not=torch.logical_not, any=lambda x: x.any(-1, True)),
        **_on(
            ROWS,
            mean=lambda x: x.mean(-1, True),
            sum=lambda x: x.sum(-1, True),
            pow=lambda x: x**3,
            erf=torch.erf,
            native_layer_norm=lambda x: F.layer_norm(x, [512]),
            split_with_sizes=lambda x: x.split(256, 1),
            squeeze=torch.squeeze,
            embedding=lambda x: F.embedding(IDS, x),
        ),
        **_on(
            IMAGE,
            native_group_norm=lambda x: F.group_norm(x, 4),
            avg_pool2d=lambda x: F.avg_pool2d(x, 2),
            instance_norm=F.instance_norm,
            index_of_an_inner_dim=lambda x: x[..., COLUMNS],
        ),
        "index_of_several_dims": (
            lambda x: x[..., COLUMNS[:, None], COLUMNS],
            [IMAGE],
            IMAGE.numel(),
        ),
        "upsample_nearest2d": (
            lambda x: F.interpolate(x, scale_factor=2),
            [IMAGE],
            4 * IMAGE.numel(),
        ),
        "weight_byte": (torch.mm, [TABLE[:1].repeat(1, 8), TABLE], TABLE.nbytes),
        "strided_mean": (lambda x: x.mean((2, 3)), [IMAGE], IMAGE.numel()),
        "index_put": (
            lambda x: x.index_copy(2, IDS[:1] % 256, x[:, :, :1]),
            [SCORES],
            SCORES.numel(),
        ),
        "copy_": (lambda x, y: x.copy_(y), [SCORES.clone(), SCORES], SCORES.numel()),
        "fused_attention": (
            lambda x: torch.ops.llama.custom_sdpa(x, CACHE, CACHE, 1023, None, 0.0, True),
            [CACHE[:, :1].clone()],
            2 * CACHE.numel(),
        ),
        "select": (lambda x: x[0], [SCORES], SCORES.numel()),
        "index": (lambda x: x[IDS], [ROWS], ROWS.numel()),
        "expand": (lambda x: x.expand(2, -1, -1, -1), [SCORES], 2 * SCORES.numel()),
        "where": (torch.where, [KEEP[..., :1].clone(), SCORES, SCORES + 1], SCORES.numel()),
        "slow_product": (torch.mm, [ROWS[:64].bfloat16(), WEIGHT.bfloat16()], _PRODUCT // 8),
    },
    "xnnpack": {
        **SHARED,
        **_on(ROWS, pow=lambda x: x**2),
        "linear": (lambda x: F.linear(x, WEIGHT), [ROWS], _PRODUCT),
        "mean": (lambda x: x.mean((2, 3), True), [PIXELS], PIXELS.numel()),
    },
}


class _Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def nanoseconds(function: Callable[..., Any], inputs: list[Any], target: str) -> float:
    program = torch.export.export(_Function(function), tuple(inputs))
    partitioners = [XnnpackPartitioner()] if target == "xnnpack" else []
    lowered = exir.to_edge_transform_and_lower(program, partitioner=partitioners).to_executorch()
    loaded = Runtime.get().load_program(lowered.buffer)
    call, times = loaded.load_method("forward")._method, []
    call.set_inputs(inputs)
    for _ in range(9):
        start = time.process_time_ns()
        call.execute()
        times.append(time.process_time_ns() - start)
    return min(times)


def rate_of(name: str, target: str) -> float:
    function, inputs, count = CASES[target][name]
    return nanoseconds(function, inputs, target) / count


def speeds(target: str) -> dict[str, Any]:
    found = {name: rate_of(name, target) for name in CASES[target]}
    if target == "portable":
        found["linear"] = found["mm"]
    else:  # the delegate does these in place
        found |= {"view": 0, "clone": 0, "unsqueeze": 0}
    elementwise = [found[name] for name in ("add", "relu", "sigmoid", "tanh", "rsqrt")]
    return {
        "call": round(nanoseconds(torch.sigmoid, [torch.ones(1)], target), -2),
        "by_operator": {name: float(f"{rate:.2g}") for name, rate in sorted(found.items())},
        "otherwise": float(f"{statistics.median(elementwise):.2g}"),
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    _unsafe_reset_threadpool(1)
    for target, cases in CASES.items():
        path = FOLDER / f"{target}-speeds.json"
        found = json.loads(path.read_text()) if sys.argv[1:] else speeds(target)
        for name in cases.keys() & sys.argv[1:]:
            rates, known = found["by_operator"], "mm" if target == "xnnpack" else "sigmoid"
            rates[name] = float(
                f"{rate_of(name, target) * rates[known] / rate_of(known, target):.2g}"
            )
        path.write_text(json.dumps(found, indent=1, sort_keys=True) + "\n")
