"""`edgelint --version` against importing click alone: python benchmarks/startup.py"""

import sys

from processes import CACHED, Command, side_by_side

if __name__ == "__main__":
    commands: dict[str, Command] = {
        "floor": [sys.executable, "-c", "import click"],
        "version": [CACHED[0], "--version"],
    }
    floor, version = (run.seconds for run in side_by_side(commands, rounds=41).values())
    print(f"{version:.3f} s against {floor:.3f} s, which is {version / floor:.2f} times")
