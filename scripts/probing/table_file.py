"""A table's file as plain data. In the file, an entry's recipes and failures are each said once."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.parent.parent / "passes/edgelint_passes/targets/tables"
UNSURE = -1
Json = dict[str, Any]


def read(target: str) -> Json:
    path = FOLDER / f"{target}.txt"
    pairs = (
        (line.split("\t") for line in path.read_text().splitlines()[1:]) if path.exists() else ()
    )
    lines = {key: json.loads(text) for key, text in pairs}
    return {key: line if key[0] == "@" else _spelled_out(line) for key, line in lines.items()}


def write(target: str, lines: Json) -> None:
    numbered = {key: line if key[0] == "@" else _numbered(line) for key, line in lines.items()}
    body = (f"{key}\t{json.dumps(numbered[key], separators=(',', ':'))}" for key in sorted(lines))
    text = "\n".join(["# Written by scripts/generate_lowering_tables.py", *body, ""])
    (FOLDER / f"{target}.txt").write_text(text, newline="\n")


def _spelled_out(line: Json) -> Json:
    return _mapped(line, line["recipes"].__getitem__, line["failures"].__getitem__)


def _numbered(entry: Json) -> Json:
    recipes: list[Any] = []
    failures: list[Any] = []

    def number(item: Any, among: list[Any]) -> int:
        among += [] if item in among else [item]
        return among.index(item)

    line = _mapped(entry, lambda each: number(each, recipes), lambda each: number(each, failures))
    return line | {"recipes": recipes, "failures": failures}


def _mapped(entry: Json, recipe: Any, failure: Any) -> Json:
    def row(details: Any, steps: Any, verdict: Any) -> list[Any]:
        is_failure = verdict not in (None, UNSURE)
        return [
            details,
            None if steps is None else recipe(steps),
            failure(verdict) if is_failure else verdict,
        ]

    rows = {dtypes: [row(*each) for each in rows] for dtypes, rows in entry["rows"].items()}
    others = {
        "always": None if entry.get("always") is None else failure(entry["always"]),
        "telltales": [[*word, failure(each)] for *word, each in entry.get("telltales", ())],
        "twists": {twist: failure(each) for twist, each in entry.get("twists", {}).items()},
    }
    return {"rows": rows} | {
        key: each for key, each in others.items() if each not in (None, [], {})
    }


def failures_in(entry: Json) -> list[list[Any]]:
    found: list[list[Any]] = []
    _mapped(entry, lambda recipe: recipe, found.append)
    return found
