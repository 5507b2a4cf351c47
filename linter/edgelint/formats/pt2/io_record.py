"""edgelint-io.json: the scales and zero points of a boundary that `float-io` made integer."""

import json
from typing import Any

from edgelint.errors import ModelError
from edgelint.formats.pt2.program_reader import parse_json
from edgelint_passes.ir.model import Boundary

NAME = "edgelint-io.json"
VERSION = 1


def updated(existing: bytes | None, boundaries: dict[str, list[Boundary]]) -> bytes:
    record: Any = parse_json(existing, NAME) if existing else {"version": VERSION, "programs": {}}
    try:
        if record["version"] != VERSION:
            raise ModelError(
                f"{NAME} has version {record['version']}; upgrade edgelint to extend it"
            )
        for program, changed in boundaries.items():
            for side, position, name, using in changed:
                sides = record["programs"].setdefault(program, {"inputs": [], "outputs": []})
                entry = {
                    "index": position,
                    "name": name,
                    **using._asdict(),
                    "dtype": using.dtype.name,
                }
                others = [each for each in sides[f"{side}s"] if each["index"] != position]
                sides[f"{side}s"] = sorted([*others, entry], key=lambda each: each["index"])
    except (KeyError, TypeError, AttributeError):
        raise ModelError(f"{NAME} is malformed") from None
    return json.dumps(record, indent=2).encode() + b"\n"
