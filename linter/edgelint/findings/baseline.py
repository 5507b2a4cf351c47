"""A file of accepted findings, so that only new ones are reported."""

import json
import os
from collections import Counter
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from edgelint.disk import paths
from edgelint.disk.atomic_files import write_text
from edgelint.errors import EdgelintError
from edgelint.results import Report, Silence

VERSION = 3


class Entry(Struct, frozen=True):
    path: str  # of the model, relative to the baseline
    rule: str
    fingerprint: str
    about: str  # for whoever reviews the file
    # Version 1 has neither, and accepts any number of nodes on any target.
    count: int | None = None
    targets: tuple[str, ...] | None = None
    amount: int | None = None  # from version 3, for a finding that is about a figure

    def excess_of(self, count: int, amount: int) -> str | None:
        if self.amount is not None and amount > self.amount:
            return f"the baseline accepts {self.amount:,}"
        is_outgrown = self.count is not None and count > self.count
        return f"the baseline accepts {self.count} of these {count}" if is_outgrown else None

    def covers(self, target: str) -> bool:
        return self.targets is None or target in self.targets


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
        gone = (entries for path, entries in self._by_model.items() if _is_gone(path, self._file))
        return [self.silence(entry) for entries in gone for entry in entries]


def write(file: str, report: Report) -> int:
    """Records the findings, keeps the entries that were not checked, and returns the total."""
    entries: set[Entry] = set()

    def compose() -> str:
        entries.update(_entries_to_write(file, report))
        rows = map(asdict, sorted(entries, key=_sort_key))
        findings = [{key: field for key, field in row.items() if field is not None} for row in rows]
        return json.dumps({"version": VERSION, "findings": findings}, indent=2) + "\n"

    write_text(file, compose)
    return len(entries)


def _sort_key(entry: Entry) -> tuple[object, ...]:
    return entry.path, entry.rule, entry.fingerprint, entry.about, entry.targets or ()


def _entries_to_write(file: str, report: Report) -> set[Entry]:
    """The new entries, and the old ones of other targets and rules: runs may share a baseline."""
    ran = {_key(model.path, file): model.rules for model in report.outcomes if model.was_checked}
    is_new = not os.path.exists(file) or not os.path.getsize(file)
    entries = set()
    for entry in [] if is_new else _read(file):
        rules_by_target = ran.get(entry.path, {})
        checked = {target for target, rules in rules_by_target.items() if entry.rule in rules}
        others = tuple(target for target in entry.targets or () if target not in checked)
        if (others or not checked) and not _is_gone(entry.path, file):
            entries.add(replace(entry, targets=others or None))
    counts, amounts = Counter[tuple[Entry, str]](), Counter[tuple[Entry, str]]()
    # Lines that differ only in a comment have one fingerprint, and so have to share an entry.
    by_fingerprint: dict[tuple[str, str], Entry] = {}
    for finding in (finding for outcome in report.outcomes for finding in outcome.by_target):
        about = finding.recorded.text if finding.recorded else ""
        entry = Entry(_key(finding.path, file), finding.rule, finding.fingerprint, about)
        entry = by_fingerprint.setdefault((entry.path, entry.fingerprint), entry)
        counts[entry, finding.targets[0]] += finding.count
        amounts[entry, finding.targets[0]] += finding.amount * finding.is_a_figure
    alike: dict[Entry, list[str]] = {}
    for (entry, target), count in counts.items():
        counted = replace(entry, count=count, amount=amounts[entry, target] or None)
        alike.setdefault(counted, []).append(target)
    entries.update(replace(entry, targets=tuple(sorted(names))) for entry, names in alike.items())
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
        if document["version"] not in range(1, VERSION + 1):
            raise EdgelintError(
                f"{shown}: baseline version {document['version']!r} is unknown; "
                f"this edgelint reads 1 to {VERSION}"
            )
        if not isinstance(document["findings"], list):
            raise TypeError("`findings` is not a list")
        return [_entry(listed) for listed in document["findings"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise EdgelintError(f"{shown}: not a baseline from --write-baseline ({cause})") from None


def _entry(listed: Any) -> Entry:
    texts = listed["path"], listed["rule"], listed["fingerprint"], listed.get("about") or ""
    count, targets, amount = map(listed.get, ("count", "targets", "amount"))
    are_numbers = isinstance(count, int | None) and isinstance(amount, int | None)
    if not (isinstance(targets, list | None) and are_numbers):
        raise TypeError("`count` and `amount` are numbers, and `targets` a list")
    if not all(isinstance(text, str) for text in (*texts, *(targets or ()))):
        raise TypeError("an entry holds something other than text")
    path = texts[0].replace("\\", "/").removeprefix("./")
    return Entry(path, *texts[1:], count, None if targets is None else tuple(targets), amount)
