"""A budget as people write it: 20, "512 KiB", "+5%", "+1 MB" or "25 dB"."""

import re
from typing import Any

from edgelint_passes.rules.options import Growth

_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9}
_UNITS |= {"kib": 2**10, "mib": 2**20, "gib": 2**30}


def budget_of(key: str, given: float | str | None) -> Any:
    if key in ("sqnr", "agreement") and given is not None:
        if match := re.fullmatch(r"\s*(-?\d{1,3}(\.\d+)?)\s*(db)?\s*", str(given).lower()):
            return float(match[1])
        raise ValueError(f'expected decibels such as 25 or "25 dB", found {given!r}')
    if not isinstance(given, str):
        return given
    match = re.fullmatch(r"\s*(\+?)\s*(\d{1,15}(?:\.\d+)?)\s*([a-z%]*)\s*", given.lower())
    is_a_size = key.endswith("size")
    if match and match[1] and match[3] == "%":
        return Growth(share=float(match[2]) / 100)
    if match and match[3] in (_UNITS if is_a_size else [""]):
        amount = int(float(match[2]) * _UNITS[match[3]])
        return Growth(amount=amount) if match[1] else amount
    example = 'a size such as "512 KiB" or "20 MB"' if is_a_size else "a whole number"
    raise ValueError(f'expected {example}, or a growth such as "+5%", found {given!r}')
