"""Holds the cost model against measured time: python benchmarks/estimates.py MODEL.pt2...

Each of a model's two costliest fixable rules is fixed alone, and then all are. Each file is lowered
to XNNPACK the stock way. With --against, a .pte for the same inputs is timed in the same turns.
"""

import argparse
import json
import logging
import shutil
import statistics
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (a fixed decoder calls them)
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime

from edgelint.worker.protocol import installed_release
from fixed_pt2 import Lowered, latencies, lower, quartiles
from processes import EDGELINT

_NOTABLE_SHARE, _ALL = 0.03, "all"


def report(model: Path, *options: str) -> Any:
    target = [
        "--target",
        "xnnpack",
        "--executorch",
        str(installed_release()),
        "--output-format",
        "json",
    ]
    return json.loads(
        subprocess.run([*EDGELINT, model, *target, *options], capture_output=True).stdout
    )


def costliest(model: Path) -> list[str]:
    shares = Counter[str]()
    for finding in (finding for finding in report(model)["findings"] if finding["fix"]):
        shares[finding["rule"]] += finding["time_share"] or 0
    return [rule for rule, share in shares.most_common(2) if share >= _NOTABLE_SHARE]


def measure(model: Path, folder: Path, seconds: float, against: Path | None) -> None:
    ways, estimates = {"": lower(model, [], folder / "stock.pte")}, {}
    for rule in (*costliest(model), _ALL):
        copy, only = (
            shutil.copyfile(model, folder / "copy.pt2"),
            [] if rule == _ALL else ["--select", rule],
        )
        (facts,) = report(copy, "--fix", "--unsafe-fixes", "--no-verify", *only)["models"]
        if facts["fixed"]:
            before, after = (facts[f"forecasts_{when}_fix"][0] for when in ("before", "after"))
            estimates[rule] = before["milliseconds"] / after["milliseconds"]
            ways[rule] = lower(copy, [], folder / f"{rule}.pte")
    if against:
        ways[against.name] = Lowered(
            Runtime.get().load_program(against).load_method("forward"), 0, 0, 0, 0
        )
    times = latencies(ways, list(torch.export.load(model).example_inputs[0]), seconds)
    gains = {name: quartiles(times[""], seconds)[1] for name, seconds in times.items() if name}
    cells = (
        f"{name} {gain:.2f}" + (f" ({estimates[name]:.2f})" if name in estimates else "")
        for name, gain in gains.items()
    )
    print(
        f"| {model.stem} | {statistics.median(times['']) * 1000:.1f} ms | {', '.join(cells)} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=3, help="how long to time each model")
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    _unsafe_reset_threadpool(1)
    print("| Model | As exported | Speed-ups by rank, measured (and estimated) |\n|---|---|---|")
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            measure(model, Path(folder), options.seconds, options.against)


if __name__ == "__main__":
    main()
