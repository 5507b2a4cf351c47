"""A generated table in lowering/tables/, sorted by its keys.

A line is a key, a tab and JSON. A fact that changes has one line for each release that changed
it, with that release between two tabs.
"""

import json
import os
from typing import Any

from edgelint_passes.ir.sorted_table import entries_for
from edgelint_passes.lowering.releases import RELEASES, RUNTIMES, Release

FOLDER = os.path.join(os.path.dirname(__file__), "tables")


class ReleaseTable:
    def __init__(self, name: str) -> None:
        self.name, self.path = name, os.path.join(FOLDER, f"{name}.txt")
        self._found: dict[tuple[str, Release], Any] = {}

    def get(self, key: str, release: Release = RELEASES[-1]) -> Any:
        """The entry for `key` in that release, or None."""
        if (key, release) not in self._found:
            self._found[key, release] = self._search(key, release)
        return self._found[key, release]

    def by_release(self, key: str) -> list[tuple[Release, Any]]:
        """The entry for `key` in each release that has one."""
        entries = ((release, self.get(key, release)) for release in RELEASES)
        return [(release, entry) for release, entry in entries if entry is not None]

    def first_release_with(self, key: str) -> Release | None:
        for line in entries_for(key, self.path):
            return Release.parse(line.rpartition(b"\t")[0].decode()) or RUNTIMES[0]
        return None

    def _search(self, key: str, release: Release) -> Any:
        found = b"null"
        for line in entries_for(key, self.path):
            since, _, fact = line.rpartition(b"\t")
            found = fact if (Release.parse(since.decode()) or release) <= release else found
        return json.loads(found)
