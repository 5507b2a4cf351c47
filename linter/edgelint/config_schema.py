"""The keys of a configuration, and what each accepts."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from edgelint_passes import selection
from edgelint_passes.findings import Severity
from edgelint_passes.selection import UnknownNameError

VERSION = 1
Check = Callable[[Any], Any]  # returns the value to use, or raises ValueError

_UNITS = {
    "": 1,
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
}


def _of_type(kind: type, expected: str) -> Check:
    def check(value: Any) -> Any:
        if type(value) is not kind:
            raise ValueError(f"expected {expected}, found {value!r}")
        return value

    return check


_flag, _text, _table = (
    _of_type(bool, "true or false"),
    _of_type(str, "a string"),
    _of_type(dict, "a table"),
)


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in _of_type(list, "a list of strings")(value)]


def _selectors(value: Any) -> list[str]:
    selection.expand(_texts(value))
    return _texts(value)


def _severity(value: Any) -> str:
    labels = [severity.label for severity in Severity]
    if _text(value) not in labels:
        raise UnknownNameError("severity", value, labels)
    return str(value)


def _count(value: Any) -> int:
    if _of_type(int, "a whole number")(value) < 0:
        raise ValueError("expected a number that is not negative")
    return int(value)


def _byte_count(value: Any) -> int:
    if not isinstance(value, str):
        return _count(value)
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d+)?)\s*([a-z]*)\s*", value.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f'expected a size such as "512 KiB" or "20 MB", found {value!r}')
    return int(float(match[1]) * _UNITS[match[2]])


def _budgets(value: Any) -> dict[str, int]:
    sizes = dict.fromkeys(("file-size", "arena-size"), _byte_count)
    checked = check_table(value, sizes | dict.fromkeys(("delegate-calls", "cpu-operators"), _count))
    return {key.replace("-", "_"): limit for key, limit in checked.items()}


def _rules_by_glob(value: Any) -> dict[str, list[str]]:
    if any(isinstance(rules, dict) for rules in _table(value).values()):
        raise ValueError("expected a list of rules for each glob; put a glob with a dot in quotes")
    return {glob: _selectors(rules) for glob, rules in value.items()}


def _version(value: Any) -> int:
    if _count(value) != VERSION:
        raise ValueError(f"this edgelint reads version {VERSION}; upgrade it")
    return VERSION


def _overrides(value: Any) -> list[dict[str, Any]]:
    tables = _of_type(list, "[[overrides]] tables")(value)
    checked = [check_table(table, {"paths": _texts, **_PER_MODEL}) for table in tables]
    if not all(table.get("paths") for table in checked):
        raise ValueError("each one needs `paths`")
    return checked


_PER_MODEL: dict[str, Check] = {
    "target": lambda value: selection.check_target(_text(value)),
    "select": _selectors,
    "extend-select": _selectors,
    "ignore": _selectors,
    "fail-on": _severity,
    "fix": _flag,
    "unsafe-fixes": _flag,
    "extend-safe-fixes": _selectors,
    "verify": _flag,
    "as-edge": _flag,
    "custom-kernels": _texts,
    "budgets": _budgets,
    "per-module-ignores": _rules_by_glob,
}
KEYS: dict[str, Check] = {
    **_PER_MODEL,
    "version": _version,
    "exclude": _texts,
    "baseline": _text,
    "python-models": _texts,
    "per-file-ignores": _rules_by_glob,
    "overrides": _overrides,
}


def check_table(table: Any, keys: Mapping[str, Check]) -> dict[str, Any]:
    checked = {}
    for key, value in _table(table).items():
        if key in KEYS and key not in keys:
            raise ValueError(f"'{key}' belongs at the top of the configuration")
        if key not in keys:
            raise UnknownNameError("key", key, keys)
        try:
            checked[key] = keys[key](value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return checked
