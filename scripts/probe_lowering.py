"""Probe real lowering: python scripts/probe_lowering.py OBSERVATIONS.jsonl [DTYPE...]

Adds one line to the file for each call that it has not tried yet, so it can be stopped and
resumed. scripts/generate_lowering_tables.py makes the targets' tables of those lines.
"""

import gc
import json
import logging
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from edgelint_passes.forecast.signature import Signature
from probing.calls import Call, calls_by_signature
from probing.lowering import probe

# How many signatures of an operator are tried: always, and if their outcomes differ.
EFFORT = {
    "float32": (8, 24),
    "int32": (3, 12),
    "float16": (3, 12),
    **dict.fromkeys(("int64", "bool"), (2, 3)),
    **dict.fromkeys(("bfloat16", "float64", "uint8", "int8"), (1, 1)),
}
_WHATEVER_THE_ARGUMENTS = ("not found", "not in Core ATen", "Missing out variants")


class Observations:
    def __init__(self, path: Path) -> None:
        self._path = path
        lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        self._known = {json.dumps(line["call"]): line["targets"] for line in lines}

    def verdict(self, call: Call) -> tuple[str, ...] | None:
        """The outcome on each target, or "lacking" where an operator is not there at all."""
        described = call.described()
        key = json.dumps(described)
        if key not in self._known:
            self._known[key] = probe(call)
            with self._path.open("a") as file:
                file.write(json.dumps({"call": described, "targets": self._known[key]}) + "\n")
        targets: dict[str, Any] | None = self._known[key]
        return targets and tuple(  # type: ignore[return-value]
            dict.fromkeys(
                "lacking"
                if any(words in each["message"] for words in _WHATEVER_THE_ARGUMENTS)
                else each["outcome"]
                for each in targets.values()
            )
        )


def most_different_first(signatures: list[Signature]) -> Iterator[Signature]:
    """Each one is that with the most words that have not come up yet."""
    seen: set[tuple[int, str]] = set()
    while signatures:
        best = max(signatures, key=lambda each: len(set(enumerate(each.details)) - seen))
        signatures.remove(best)
        seen.update(enumerate(best.details))
        yield best


def probe_operator(
    calls: dict[Signature, list[Call]], effort: tuple[int, int], seen: Observations
) -> None:
    usual, most = effort
    by_dtypes: dict[str, list[Signature]] = {}
    for signature in calls:
        by_dtypes.setdefault(signature.dtypes, []).append(signature)
    for signatures in by_dtypes.values():
        verdicts: set[tuple[str, ...] | None] = set()
        for count, signature in enumerate(most_different_first(signatures)):
            is_lacking = verdicts <= {("lacking",), None}
            if count >= (min(usual, 3) if is_lacking else usual if len(verdicts) == 1 else most):
                break
            for call in calls[signature][: 1 if most == 1 else None]:
                verdicts.add(verdict := seen.verdict(call))
                if verdict in (("runs",), ("lacking",), None) or len(verdicts) == 1:
                    break  # a failure among successes is tried again, as it may depend on the data


def main() -> None:
    warnings.filterwarnings("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    seen = Observations(Path(sys.argv[1]))
    for name in sys.argv[2:] or EFFORT:
        operators = calls_by_signature(getattr(torch, name))
        gc.freeze()
        for spelling, calls in sorted(operators.items()):
            print(name, spelling, len(calls), flush=True)
            probe_operator(calls, EFFORT[name], seen)


if __name__ == "__main__":
    main()
