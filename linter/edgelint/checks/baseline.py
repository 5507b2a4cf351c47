"""A file of accepted findings, so that only new ones are reported."""

import json
import os
from typing import NamedTuple

from edgelint.disk import paths
from edgelint.disk.replacing import write_text
from edgelint.errors import EdgelintError
from edgelint.results import Report, Silence

VERSION = 1


class Entry(NamedTuple):
    path: str  # of the model, relative to the baseline
    rule: str
    fingerprint: str
    about: str  # for whoever reviews the file


class Baseline:
    def __init__(self, file: str) -> None:
        self._file = file
        self._by_model: dict[str, list[Entry]] = {}
        for entry in _read(file):
            self._by_model.setdefault(entry.path, []).append(entry)

    def entries_for(self, model: str) -> list[Entry]:
        return self._by_model.get(_key(model, self._file), [])

    def silence(self, entry: Entry) -> Silence:
        about = f" ({entry.about})" if entry.about else ""
        return Silence(paths.for_display(self._file), f"{entry.rule} in {entry.path}{about}")

    @property
    def orphans(self) -> list[Silence]:
        """Entries for models that are gone."""
        gone = (each for path, each in self._by_model.items() if _is_gone(path, self._file))
        return [self.silence(entry) for entries in gone for entry in entries]


def write(file: str, report: Report) -> int:
    """Record the report's findings, and keep the entries of models that it did not cover."""
    entries: set[Entry] = set()

    def compose() -> str:
        entries.update(_entries_to_write(file, report))
        findings = [entry._asdict() for entry in sorted(entries)]
        return json.dumps({"version": VERSION, "findings": findings}, indent=2) + "\n"

    write_text(file, compose)
    return len(entries)


def _entries_to_write(file: str, report: Report) -> set[Entry]:
    checked = {_key(each.path, file) for each in report.outcomes if each.was_checked}
    is_new = not os.path.exists(file) or not os.path.getsize(file)
    entries = {e for e in ([] if is_new else _read(file)) if e.path not in checked}
    entries = {entry for entry in entries if not _is_gone(entry.path, file)}
    for finding in report.findings:
        about = finding.recorded.text if finding.recorded else ""
        entries.add(Entry(_key(finding.path, file), finding.rule, finding.fingerprint, about))
    return entries


def _key(model: str, file: str) -> str:
    if ":" in model and ".py:" not in model and not os.path.lexists(model):
        return model  # a module's name is the same from anywhere
    return os.path.relpath(model, os.path.dirname(os.path.abspath(file))).replace(os.sep, "/")


def _is_gone(key: str, file: str) -> bool:
    return ":" not in key and not os.path.lexists(os.path.join(os.path.dirname(file), key))


def _read(file: str) -> list[Entry]:
    text, shown = paths.read_text(file), paths.for_display(file)
    try:
        document = json.loads(text)
        if document["version"] != VERSION:
            raise EdgelintError(
                f"{shown}: baseline version {document['version']!r} is unknown; "
                f"this edgelint reads {VERSION}"
            )
        if not isinstance(document["findings"], list):
            raise TypeError("`findings` is not a list")
        entries = [
            Entry(each["path"], each["rule"], each["fingerprint"], each.get("about") or "")
            for each in document["findings"]
        ]
        if not all(isinstance(field, str) for entry in entries for field in entry):
            raise TypeError("an entry holds something other than text")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise EdgelintError(f"{shown}: not a baseline from --write-baseline ({cause})") from None
    return [
        entry._replace(path=entry.path.replace("\\", "/").removeprefix("./")) for entry in entries
    ]
