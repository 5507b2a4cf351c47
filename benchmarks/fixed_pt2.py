"""Latency on XNNPACK before and after fixing: python benchmarks/fixed_pt2.py MODEL.pt2...

Each model is lowered four ways, and their runs on one thread are interleaved, so that drift hits
all alike.
"""

import argparse
import logging
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.utils.configs import get_transform_passes
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime

from edgelint.pytorch import transform_passes
from edgelint.worker.protocol import installed_release

STOCK, FIXED, PASSES = "as exported", "--fix --rounding-fixes", "the passes"
RECIPE = "the backend recipe"


class Lowered(NamedTuple):
    method: Any
    delegate_calls: int
    cpu_operators: int
    arena_bytes: int
    file_bytes: int


def lower(model: Path, passes: list[Any], destination: Path) -> Lowered:
    executable = exir.to_edge_transform_and_lower(
        torch.export.load(model),
        transform_passes=passes,
        partitioner=[XnnpackPartitioner()],
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    ).to_executorch()
    destination.write_bytes(executable.buffer)
    plan = executable.executorch_program.execution_plan[0]
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    counts = (
        sum(hasattr(call, field) for call in calls) for field in ("delegate_index", "op_index")
    )
    method = Runtime.get().load_program(destination).load_method("forward")
    return Lowered(
        method,
        next(counts),
        next(counts),
        sum(plan.non_const_buffer_sizes),
        destination.stat().st_size,
    )


def latencies(
    ways: dict[str, Lowered], inputs: list[Any], seconds: float
) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {name: [] for name in ways}
    deadline, order = time.perf_counter() + seconds, list(ways)
    shuffle = random.Random(0).shuffle
    while time.perf_counter() < deadline or len(found[order[0]]) < 7:
        shuffle(order)  # a run finds in the caches what the one before it left
        for name in order:
            start = time.thread_time()
            ways[name].method.execute(inputs)
            found[name].append(time.thread_time() - start)
    return found


def quartiles(before: list[float], after: list[float]) -> list[float]:
    """Of the speed-up in each turn."""
    return statistics.quantiles((old / new for old, new in zip(before, after, strict=True)), n=4)


def fixed_copy(model: Path, folder: str) -> Path:
    copy = shutil.copyfile(model, Path(folder, model.name))
    options = ["--fix", "--rounding-fixes", "--no-verify", "--target", "xnnpack", "--exit-zero"]
    command = [sys.executable, "-m", "edgelint", "check", str(copy), "--isolated", *options]
    subprocess.run(
        [*command, "--executorch", str(installed_release())], check=True, capture_output=True
    )
    return copy


def measure(model: Path, seconds: float) -> float:
    """Prints a row for each way, and returns the fixed file's speed-up."""
    program = torch.export.load(model)
    passes = transform_passes("xnnpack", rounding_fixes=True, methods=program)
    inputs = list(program.example_inputs[0])
    with tempfile.TemporaryDirectory() as folder:
        sources = {
            STOCK: (model, []),
            RECIPE: (model, get_transform_passes()),
            FIXED: (fixed_copy(model, folder), []),
            PASSES: (model, passes),
        }
        ways = {
            name: lower(*source, Path(folder, f"{n}.pte"))
            for n, (name, source) in enumerate(sources.items())
        }
        outputs = {name: way.method.execute(inputs)[0].clone() for name, way in ways.items()}
        times = latencies(ways, inputs, seconds)
    for name, way in ways.items():
        low, median, high = quartiles(times[STOCK], times[name])
        cells = (
            *(model.name.split(".")[0], name, f"{statistics.median(times[name]) * 1000:.1f} ms"),
            f"{median:.2f} ({low:.2f} to {high:.2f})",
            f"{quartiles(times[RECIPE], times[name])[1]:.2f}",
            *(way.delegate_calls, way.cpu_operators, f"{way.arena_bytes / 1e6:.1f} MB"),
            f"{way.file_bytes / ways[STOCK].file_bytes:.3f}",
            f"{(outputs[name] - outputs[STOCK]).abs().max():.1g}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return quartiles(times[STOCK], times[FIXED])[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=15, help="how long to time each model")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    _unsafe_reset_threadpool(1)
    print(
        "| Model | Lowered | Latency | Speed-up (quartiles) | Against the recipe | Delegate calls "
        "| CPU operators | Arena | Size | Largest difference |"
    )
    print("|---" * 10 + "|")
    gains = [measure(model, arguments.seconds) for model in arguments.models]
    mean, median = statistics.geometric_mean(gains), statistics.median(gains)
    print(f"\nThe fixed files: a geometric mean of {mean:.2f}, and a median of {median:.2f}")


if __name__ == "__main__":
    main()
