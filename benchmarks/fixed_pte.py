"""What fixing a .pte buys: python benchmarks/fixed_pte.py MODEL.pte...

Each file is run as it is, after `--fix`, and after `--fix --rounding-fixes`, on one thread and in
shuffled turns. Whole-number inputs are ones, so that a mask hides nothing.
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib

from edgelint.formats.model_file import open_model
from edgelint_passes.ir import Value, sizes
from processes import EDGELINT, FIX

_TURNS = 31
_VERSIONS = {"as lowered": None, "--fix": FIX, "--fix --rounding-fixes": [*FIX, "--rounding-fixes"]}


def _input(value: Value) -> Any:
    shape, dtype = list(map(sizes.largest, value.shape)), getattr(torch, value.dtype.name)
    return (
        torch.randn(shape, dtype=dtype) if value.dtype.is_float else torch.ones(shape, dtype=dtype)
    )


def report(model: Path, scratch: Path) -> None:
    modules, facts = {}, {}
    for number, (name, options) in enumerate(_VERSIONS.items()):
        path = shutil.copyfile(model, scratch / f"{number}.pte")
        if options:
            subprocess.run(
                [*EDGELINT, *options, "--exit-zero", path], check=True, capture_output=True
            )
        with open_model(str(path)) as (read, _):
            program = next(method for method in read.programs if method.name == "forward")
        modules[name] = portable_lib._load_for_executorch(str(path))
        facts[name] = (
            f"{(program.arena_bytes or 0) / 1e6:.1f} MB | {path.stat().st_size / 1e6:.1f} MB"
        )
    inputs = [_input(value) for value in program.user_inputs if value]
    results = {name: module.forward(inputs)[0] for name, module in modules.items()}
    times: dict[str, list[float]] = {name: [] for name in modules}
    for _ in range(_TURNS):
        for name in random.sample(list(modules), len(modules)):
            start = time.thread_time()
            modules[name].forward(inputs)
            times[name].append(time.thread_time() - start)
    for name, seconds in times.items():
        ratios = (old / new for old, new in zip(times["as lowered"], seconds, strict=True))
        low, middle, high = statistics.quantiles(ratios)
        gap = float((results[name] - results["as lowered"]).abs().max())
        print(
            f"| {model.stem} | {name} | {statistics.median(seconds) * 1000:.1f} ms "
            f"| {middle:.2f} ({low:.2f} to {high:.2f}) | {facts[name]} | {gap:.0g} |",
            flush=True,
        )


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    portable_lib._unsafe_reset_threadpool(1)
    print("| Model | File | Latency | Speed-up (quartiles) | Arena | Size | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    for argument in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            report(Path(argument), Path(folder))
