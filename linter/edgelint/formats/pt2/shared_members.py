"""Stores a parameter once that several programs of an archive have. torch writes it for each."""

import json
import re

from edgelint.formats.pt2.archive import Archive
from edgelint.formats.pt2.archive_writer import Content

_TABLE = re.compile(r"[^/]+/data/weights/[^/]+_config\.json")


def without_copies(archive: Archive) -> dict[str, Content | None]:
    """The members to replace or to drop, for `rewrite`."""
    changes: dict[str, Content | None] = {}
    earlier: dict[object, str] = {}  # the members of the programs so far, by their contents
    for table in filter(_TABLE.fullmatch, archive.members):
        folder, document = table.rpartition("/")[0], json.loads(archive.read(table))
        own = {}
        # A buffer may start out like another, and still needs memory of its own.
        for entry in (entry for entry in document["config"].values() if entry["is_param"]):
            member = archive.members[f"{folder}/{entry['path_name']}"]
            # torch reads a member in the dtype of the first entry that names it.
            contents = member.CRC, member.file_size, entry["tensor_meta"]["dtype"]
            if contents in earlier and _are_equal(archive, earlier[contents], member.filename):
                entry["path_name"], changes[member.filename] = (
                    earlier[contents].rpartition("/")[2],
                    None,
                )
                changes[table] = json.dumps(document).encode()
            else:
                own[contents] = member.filename
        earlier = own | earlier
    return changes


def _are_equal(archive: Archive, *members: str) -> bool:
    first, second = (archive.read(member, limit=2**62) for member in members)
    return first == second
