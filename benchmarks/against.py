"""A check beside another commit's, in one run: python benchmarks/against.py CHECKOUT MODEL...

A number in the place of a model stands for a generated graph of that many nodes.
"""

import compileall
import sys
import tempfile
from itertools import product
from pathlib import Path

import synthetic
from processes import Command, side_by_side

_FROM_A_CHECKOUT = """
import os, sys
sys.path[:0] = [os.path.join(sys.argv[1], part) for part in ("linter", "passes")]
del sys.argv[1]
os.environ["EDGELINT_NO_CACHE"] = "1"
from edgelint.cli import main
main()
"""


def compare(checkout: str, model: Path, rounds: int) -> None:
    folders = {"other": Path(checkout), "this": Path(__file__).parent.parent}
    for folder, part in product(folders.values(), ("linter", "passes")):
        compileall.compile_dir(folder / part, quiet=1)  # as installing does
    commands: dict[str, Command] = {
        name: [sys.executable, "-c", _FROM_A_CHECKOUT, folder, "check", "--isolated", model]
        for name, folder in folders.items()
    }
    other, this = side_by_side(commands, rounds).values()
    cells = [f"{run.seconds:.2f} s, {run.megabytes:.0f} MB" for run in (other, this)]
    cells += [f"{after / before:.2f}" for before, after in zip(other, this, strict=True)]
    print(f"| {model.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| Model | The other | This one | Time ratio | Memory ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:]:
            if name.isdigit():
                path = synthetic.write("chain", int(name), Path(scratch, f"chain-{name}.pt2"))
                compare(sys.argv[1], path, 1)
            else:
                compare(sys.argv[1], Path(name), 11)
