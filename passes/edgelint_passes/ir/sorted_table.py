"""A generated table of which a model needs a few dozen lines, so it is searched and not parsed.

After a first line of comment, each line is a key, a tab and the rest. The keys are sorted.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache


def entries_for(key: str, path: str) -> Iterator[bytes]:
    """Yields the rest of each line that has the key."""
    table, wanted = _contents(path), f"\n{key}\t".encode(errors="replace")

    def start_of_the_line(at: int) -> bytes:
        start = table.rfind(b"\n", 0, at + 1)
        return table[start : start + len(wanted)]

    offsets, first = range(len(table) - 1), table.index(b"\n")
    start = bisect_left(offsets, wanted, first, key=start_of_the_line)
    while key.isprintable() and table.startswith(wanted, start):
        end = table.index(b"\n", start + 1)
        yield table[start + len(wanted) : end]
        start = end


@cache
def _contents(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
