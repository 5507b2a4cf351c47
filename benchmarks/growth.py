"""How the cost grows with nodes and with files: python benchmarks/growth.py"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import synthetic
from processes import EDGELINT, FIX, Command, side_by_side

SMALL, LARGE = 30_000, 300_000


def with_nodes(folder: Path) -> None:
    print(f"| Graph | Command | {SMALL:,} nodes | {LARGE:,} nodes | Time ratio | Memory ratio |")
    print("|---|---|---|---|---|---|")
    for shape in synthetic.SHAPES:
        originals = [
            synthetic.write(shape, count, folder / f"{count}.zip") for count in (SMALL, LARGE)
        ]
        for command, options in (("check", []), ("fix", FIX)):
            commands: dict[str, Command] = {
                original.name: [*EDGELINT, *options, original.with_suffix(".pt2")]
                for original in originals
            }
            small, large = side_by_side(commands, 2, partial(_restore, originals)).values()
            cells = [f"{run.seconds:.2f} s, {run.megabytes:.0f} MB" for run in (small, large)]
            cells += [f"{after / before:.1f}" for before, after in zip(small, large, strict=True)]
            print(f"| {shape} | {command} | {' | '.join(cells)} |", flush=True)


def _restore(originals: list[Path]) -> None:
    for original in originals:
        shutil.copyfile(original, original.with_suffix(".pt2"))


def with_files(folder: Path) -> None:
    print("\n| Files | One | All | Ratio |\n|---|---|---|---|")
    for count, nodes in ((200, 8), (8, SMALL)):
        files = [synthetic.write("chain", nodes, folder / f"{n}.pt2") for n in range(count)]
        one, every = side_by_side(
            {"one": [*EDGELINT, files[0]], "all": [*EDGELINT, *files]}, 3
        ).values()
        print(
            f"| {count} of {nodes:,} nodes | {one.seconds:.2f} s | {every.seconds:.2f} s "
            f"| {every.seconds / one.seconds:.1f} |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        with_nodes(Path(scratch))
        with_files(Path(scratch))
