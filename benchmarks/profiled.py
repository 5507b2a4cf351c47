"""Compares the estimates with the runtime's tracer: python benchmarks/profiled.py MODEL.pte...

The installed ExecuTorch has to have the tracer.
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from processes import EDGELINT


class Accuracy(NamedTuple):
    path: str
    ratio: float  # of the estimate to the measured time, over the median of that for all models
    overlap: float  # of the two sets of shares


def accuracies(
    paths: Sequence[str], environment: Mapping[str, str] | None = None
) -> list[Accuracy]:
    def forecasts(*options: str) -> list[Any]:
        command = [*EDGELINT, *paths, "--isolated", "--output-format", "json", *options]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        return [
            (model["path"], model["forecasts"][0]) for model in json.loads(done.stdout)["models"]
        ]

    found = []
    for (path, estimated), (_, measured) in zip(forecasts(), forecasts("--profile"), strict=True):
        if measured["time_shares_basis"] != "measured":
            raise SystemExit(f"{path} was not traced")
        shares, real = estimated["time_shares"], measured["time_shares"]
        overlap = sum(min(share, shares.get(name, 0)) for name, share in real.items())
        found.append(Accuracy(path, estimated["milliseconds"] / measured["milliseconds"], overlap))
    host = statistics.median(model.ratio for model in found)
    return [model._replace(ratio=model.ratio / host) for model in found]


if __name__ == "__main__":
    models = accuracies(sys.argv[1:])
    for path, ratio, overlap in models:
        print(f"| {path} | {ratio:.2f} | {overlap:.0%} |")
    near = sum(1 / 1.5 <= model.ratio <= 1.5 for model in models)
    alike = sum(model.overlap >= 0.8 for model in models)
    print(f"Of {len(models)}, {near} are within 1.5 times, and {alike} overlap by 80%")
