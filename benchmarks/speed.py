"""Time and memory against a floor and a baseline: python benchmarks/speed.py MODEL..."""

import shutil
import sys
import tempfile
from pathlib import Path

from processes import EDGELINT, FIX, Command, measure, side_by_side

FLOOR = """
import json, sys, zipfile, click
archive = zipfile.ZipFile(sys.argv[1])
(name,) = [each for each in archive.namelist() if each.endswith(("program.json", "/model.json"))]
json.loads(archive.read(name))
"""
COPY = """
import os, sys, zlib
with open(sys.argv[1], "rb") as source, open(sys.argv[2], "wb") as copy:
    checksum = 0
    while chunk := source.read(2**20):
        checksum = zlib.crc32(chunk, checksum)
        copy.write(chunk)
    copy.flush()
    os.fsync(copy.fileno())
"""
# The passes are loaded by path, because importing Qualcomm's package downloads an SDK.
BASELINE = """
import runpy, sys, executorch
from executorch import exir
module = exir.load(sys.argv[1]).graph_module
folder = next(iter(executorch.__path__)) + "/backends/qualcomm/_passes"
for file, name in (
    ("remove_redundancy", "RemoveRedundancy"),
    ("fuse_consecutive_cast", "FuseConsecutiveCast"),
    ("recompose_pad_maxpool2d", "RecomposePadMaxPool2d"),
):
    module = runpy.run_path(f"{folder}/{file}.py")[name]()(module).graph_module
"""


def report(model: Path, scratch: Path) -> None:
    python, victim, copy = (
        [sys.executable, "-c"],
        scratch / f"fixed{model.suffix}",
        scratch / "copy",
    )
    floor: dict[str, Command] = {} if model.suffix == ".pte" else {"floor": [*python, FLOOR, model]}
    checks = side_by_side(floor | {"check": [*EDGELINT, model]}, rounds=21)

    def prepare() -> None:
        shutil.copyfile(model, victim)
        # Either process then writes into memory that was just freed, which can be much faster.
        shutil.copyfile(model, copy).unlink()

    writes = side_by_side(
        {"copy": [*python, COPY, model, copy], "fix": [*EDGELINT, *FIX, victim]}, 7, prepare
    )
    found = checks | writes
    check, allowance = (
        found["check"].seconds,
        2 * found["check"].seconds + 1.3 * found["copy"].seconds,
    )
    ratios = {
        "check": f"{check / found['floor'].seconds:.2f} times the floor" if floor else "",
        "fix": f"{found['fix'].seconds / allowance:.2f} of two checks and 1.3 copies",
    }
    if model.name.endswith(".edge.pt2"):
        found["baseline"] = measure([*python, BASELINE, model])
        ratios["baseline"] = f"{found['baseline'].seconds / check:.0f} times the check"
    for name, (seconds, megabytes) in found.items():
        print(
            f"| {model.name} | {name} | {seconds:.3f} s | {megabytes:.0f} MB "
            f"| {ratios.get(name, '')} |",
            flush=True,
        )


if __name__ == "__main__":
    print("| File | Process | Time | Peak memory | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:]:
            report(Path(name), Path(folder))
