"""edgelint-io.json: the scales and zero points of inputs and outputs that `float-io` quantized."""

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
        if (version := record["version"]) != VERSION:
            raise ModelError(f"{NAME} has version {version}; upgrade edgelint to extend it")
        for program, changed in boundaries.items():
            for side, position, name, quantization in changed:
                sides = record["programs"].setdefault(program, {"inputs": [], "outputs": []})
                parameters = {**quantization._asdict(), "dtype": quantization.dtype.name}
                entry = {"index": position, "name": name, **parameters}
                others = [other for other in sides[f"{side}s"] if other["index"] != position]
                sides[f"{side}s"] = sorted([*others, entry], key=lambda item: item["index"])
    except (KeyError, TypeError, AttributeError):
        raise ModelError(f"{NAME} is malformed") from None
    return json.dumps(record, indent=2).encode() + b"\n"
