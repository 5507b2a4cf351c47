"""Fuzz a reader with atheris: python scripts/fuzz.py KIND [-max_total_time=600]

KIND is pt2, etrecord, pte, bpte or ptd. The seeds are the project's own files.
A crashing input is written to the working directory.
"""

import random
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["edgelint", "edgelint_passes"]):
    import edgelint.formats.pte.program  # noqa: F401
    import mutations

ROOT = Path(__file__).parent.parent
SEEDS = {"pt2": "*.pt2", "etrecord": "*.bin", "pte": "*.pte", "bpte": "*.bpte", "ptd": "*.ptd"}


def mutate(data: bytes, limit: int, seed: int) -> bytes:
    """Random bytes seldom get past a zip's checksums, so most changes are made inside it."""
    draw = random.Random(seed)
    if data.startswith(b"PK") and draw.random() < 0.8:
        with suppress(Exception):
            return mutations.damage_structure(data, draw)[:limit]
    return bytes(atheris.Mutate(data, limit))


def main() -> None:
    reader, *options = sys.argv[1:]
    with (
        tempfile.TemporaryDirectory() as corpus,
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryFile() as file,
    ):
        for folder in ("tests/data", "examples"):
            for seed in (ROOT / folder).glob(SEEDS[reader]):
                shutil.copy(seed, corpus)

        def try_one(data: bytes) -> None:
            file.seek(0)
            file.truncate()
            file.write(data)
            file.flush()
            mutations.exercise(file, sum(data[::64]))
            if reader in ("pte", "bpte"):
                mutations.exercise_the_writer(data, Path(scratch, f"fixed.{reader}"))

        limits = ["-max_len=65536", "-timeout=10", "-rss_limit_mb=1024"]
        atheris.Setup([sys.argv[0], corpus, *limits, *options], try_one, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
