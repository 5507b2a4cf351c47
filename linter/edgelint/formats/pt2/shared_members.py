"""Stores a parameter once that several programs of an archive have. torch writes it for each."""

import json
import re

from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import Content

_TABLE = re.compile(r"[^/]+/data/weights/[^/]+_config\.json")


def without_copies(archive: Archive) -> dict[str, Content | None]:
    """The members to replace or to drop, for `rewrite`."""
    changes: dict[str, Content | None] = {}
    first: dict[tuple[int, int], str] = {}
    for table in filter(_TABLE.fullmatch, archive.members):
        folder, document = table.rpartition("/")[0], json.loads(archive.read(table))
        # A buffer may start out like another, and still needs memory of its own.
        for entry in (entry for entry in document["config"].values() if entry["is_param"]):
            member = archive.members[f"{folder}/{entry['path_name']}"]
            kept = first.setdefault((member.CRC, member.file_size), member.filename)
            if kept != member.filename and _are_equal(archive, kept, member.filename):
                entry["path_name"], changes[member.filename] = kept.rpartition("/")[2], None
                changes[table] = json.dumps(document).encode()
    return changes


def _are_equal(archive: Archive, *members: str) -> bool:
    first, second = (archive.read(member, limit=2**62) for member in members)
    return first == second
