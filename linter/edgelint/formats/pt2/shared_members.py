"""Stores a tensor once that several programs of an archive have. torch writes it for each."""

import json
import re

from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import Content

_TABLE = re.compile(r"[^/]+/data/(weights|constants)/[^/]+_config\.json")


def without_copies(archive: Archive) -> dict[str, Content | None]:
    """The members to replace or to drop, for `rewrite`."""
    changes: dict[str, Content | None] = {}
    first: dict[tuple[str, int, int], str] = {}
    for table in filter(_TABLE.fullmatch, archive.members):
        folder, document = table.rpartition("/")[0], json.loads(archive.read(table))
        for entry in document["config"].values():
            member = archive.members[f"{folder}/{entry['path_name']}"]
            kept = first.setdefault((folder, member.CRC, member.file_size), member.filename)
            # A buffer starts out like another, and still needs memory of its own.
            may_share = entry["is_param"] and kept != member.filename
            if may_share and _are_equal(archive, kept, member.filename):
                entry["path_name"], changes[member.filename] = kept.rpartition("/")[2], None
                changes[table] = b""
            elif not entry["is_param"] and kept == member.filename:
                del first[folder, member.CRC, member.file_size]
        if table in changes:
            changes[table] = json.dumps(document).encode()
    return changes


def _are_equal(archive: Archive, *members: str) -> bool:
    first, second = (archive.read(member, limit=2**62) for member in members)
    return first == second
