"""The releases of ExecuTorch that edgelint knows. docs/adding-a-release.md says how to add one."""

import re
from typing import NamedTuple


class Release(NamedTuple):
    """Releases compare as numbers, so 1.10 comes after 1.4."""

    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @classmethod
    def parse(cls, version: str) -> "Release | None":
        """Reads `1.4`, `v1.4.1` or `1.6.0a0+cpu`."""
        found = re.match(r"v?(\d{1,9})\.(\d{1,9})(\.|$)", version.strip().lower())
        return cls(int(found[1]), int(found[2])) if found else None


# The torch that each release is built for. Its package metadata does not pin one.
TORCH_FOR = {Release(1, 4): "2.13", Release(1, 5): "2.14", Release(1, 6): "2.15"}
PYTHON_FOR = {Release(1, 4): ">=3.10,<3.15", Release(1, 6): ">=3.11,<3.16"}  # from that release on
RELEASES = tuple(sorted(TORCH_FOR))
FIRST_WITH_A_TRACER = Release(1, 5)  # in its wheel
# Of these, only what the runtime loads is known, and not how they lower.
OLDER_RUNTIMES = (*(Release(0, n) for n in range(4, 8)), *(Release(1, n) for n in range(4)))
RUNTIMES = (*OLDER_RUNTIMES, *RELEASES)
