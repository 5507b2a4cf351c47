"""Latency on XNNPACK with and without the passes: python benchmarks/lowering.py CORPUS [NAME...]

Each model is lowered three ways, and their runs are interleaved so that drift hits all alike.
"""

import argparse
import logging
import random
import statistics
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.utils.configs import get_transform_passes
from executorch.runtime import Runtime

from edgelint.pytorch import transform_passes

TRANSFORMERS = ("minilm", "whisper", "smollm2")
OPT_IN = "ExecuTorch opt-in"
SOFTMAX_GUARD = ["softmax-guard"]


class Lowered(NamedTuple):
    method: Any
    delegate_calls: int
    cpu_operators: int
    arena_bytes: int


def lower(model: Path, passes: list[Any], destination: Path) -> Lowered:
    executable = exir.to_edge_transform_and_lower(
        torch.export.load(model),
        transform_passes=passes,
        partitioner=[XnnpackPartitioner()],
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
    ).to_executorch()
    destination.write_bytes(executable.buffer)
    plan = executable.executorch_program.execution_plan[0]
    calls = [each.instr_args for each in plan.chains[0].instructions]
    counts = (
        sum(hasattr(call, field) for call in calls) for field in ("delegate_index", "op_index")
    )
    method = Runtime.get().load_program(destination).load_method("forward")
    return Lowered(method, next(counts), next(counts), sum(plan.non_const_buffer_sizes))


def latencies(
    ways: dict[str, Lowered], inputs: list[Any], seconds: float
) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {name: [] for name in ways}
    deadline, order = time.perf_counter() + seconds, list(ways)
    shuffle = random.Random(0).shuffle
    while time.perf_counter() < deadline or len(found[order[0]]) < 7:
        shuffle(order)  # a run finds in the caches what the one before it left
        for name in order:
            start = time.perf_counter()
            ways[name].method.execute(inputs)
            found[name].append(time.perf_counter() - start)
    return found


def quartiles(before: list[float], after: list[float]) -> list[float]:
    """Of the speed-up in each turn."""
    return statistics.quantiles((old / new for old, new in zip(before, after, strict=True)), n=4)


def measure(model: Path, seconds: float, without: list[str]) -> dict[str, float]:
    """Prints a row for each way, and returns each one's speed-up."""
    ours = partial(
        transform_passes,
        "xnnpack",
        extend_safe_fixes=SOFTMAX_GUARD,
        methods=torch.export.load(model),
    )
    passes = {
        "default": [],
        OPT_IN: get_transform_passes(),
        "edgelint": ours(),
    }
    for rule in without:
        passes[f"edgelint without {rule}"] = ours(ignore=[rule])
    inputs = list(torch.export.load(model).example_inputs[0])
    with tempfile.TemporaryDirectory() as folder:
        ways = {
            name: lower(model, each, Path(folder, f"{n}.pte"))
            for n, (name, each) in enumerate(passes.items())
        }
        outputs = {name: way.method.execute(inputs)[0].clone() for name, way in ways.items()}
        times = latencies(ways, inputs, seconds)
    speedups = {}
    for name, way in ways.items():
        low, speedups[name], high = quartiles(times["default"], times[name])
        cells = (
            *(model.name.split(".")[0], name, f"{statistics.median(times[name]) * 1000:.1f} ms"),
            f"{speedups[name]:.2f} ({low:.2f} to {high:.2f})",
            f"{quartiles(times[OPT_IN], times[name])[1]:.2f}",
            *(way.delegate_calls, way.cpu_operators, f"{way.arena_bytes / 1e6:.2f} MB"),
            f"{(outputs[name] - outputs['default']).abs().max():.2g}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return speedups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("names", nargs="*", default=[*TRANSFORMERS, "resnet50"])
    parser.add_argument("--seconds", type=float, default=30, help="how long to time each model")
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="RULE",
        help="also lower without this rule",
    )
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    print(
        "| Model | Passes | Latency | Speed-up (quartiles) | Over opt-in | Delegate calls "
        "| CPU operators | Arena | Largest difference |"
    )
    print("|---" * 9 + "|")
    speedups = {
        name: measure(arguments.corpus / f"{name}.aten.pt2", arguments.seconds, arguments.without)
        for name in arguments.names
    }
    for way in (OPT_IN, "edgelint") if set(TRANSFORMERS) <= set(speedups) else ():
        mean = statistics.geometric_mean(speedups[name][way] for name in TRANSFORMERS)
        print(f"\nGeometric mean over the transformers, {way}: {mean:.2f}")


if __name__ == "__main__":
    main()
