"""Probe real lowering: python scripts/probe_lowering.py OBSERVATIONS.jsonl [DTYPE...]

Tries the operators and dtypes that the tables lack, and adds a line to the file for each call, so
it can be stopped and resumed. With `--failures` it tries what the tables list as failing, to see
what the installed release has mended. scripts/generate_lowering_tables.py reads the lines.
"""

import argparse
import gc
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from edgelint_passes.forecast.signature import Signature
from edgelint_passes.ir import operators
from edgelint_passes.ir.op import Op
from edgelint_passes.targets.catalogue import BACKENDS, CPU
from edgelint_passes.targets.outcomes import Cause
from probing.calls import Call, calls_by_signature
from probing.failures import listed_failure
from probing.lowering import QUANTIZED, probe
from probing.release import installed

# How many signatures of an operator are tried: always, and if their outcomes differ.
EFFORT = {
    "float32": (8, 24),
    "int32": (2, 8),
    "float16": (2, 8),
    **dict.fromkeys(("int64", "bool", "bfloat16", "float64", "uint8", "int8"), (1, 1)),
}
_WHATEVER_THE_ARGUMENTS = ("not found", "not in Core ATen", "Missing out variants")
_COMMON = ("layer_norm", "group_norm", "silu", "hardswish", "leaky_relu", "sum", "amax", "topk")
Verdict = tuple[str, ...]  # the outcomes on the targets; none if torch cannot export the call
RUNS, LACKING = ("runs",), ("some operator is not there at all",)


class Observations:
    def __init__(self, name: str, target: str) -> None:
        self._target = target
        self._path = path = Path(name)
        lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        self._known: dict[str, dict[str, Any] | None] = {}
        self.by_operator: dict[str, set[Verdict]] = {}
        for line in lines:
            if "call" in line:
                self._note(line["call"], line["targets"])

    def write(self, line: dict[str, Any]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def verdict(self, call: Call) -> Verdict:
        described = call.described()
        if json.dumps(described) not in self._known:
            # A compiler may take this process down. The next run then goes on past the call.
            self.write({"call": described, "targets": None})
            targets = probe(call, self._target)
            self._note(described, targets)
            self.write({"call": described, "targets": targets})
        return _verdict(self._known[json.dumps(described)])

    def _note(self, described: dict[str, Any], targets: dict[str, Any] | None) -> None:
        self._known[json.dumps(described)] = targets
        self.by_operator.setdefault(described["operator"], set()).add(_verdict(targets))


def _verdict(targets: dict[str, Any] | None) -> Verdict:
    outcomes = (
        LACKING[0]
        if any(words in each["message"] for words in _WHATEVER_THE_ARGUMENTS)
        else each["outcome"].replace("lowers", "runs")
        for each in (targets or {}).values()
    )
    return tuple(dict.fromkeys(outcomes))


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
        verdicts: set[Verdict] = set()
        for count, signature in enumerate(most_different_first(signatures)):
            is_lacking = verdicts <= {LACKING, ()}
            if count >= (min(usual, 3) if is_lacking else usual if len(verdicts) == 1 else most):
                break
            for call in calls[signature][: 1 if most == 1 else None]:
                verdicts.add(verdict := seen.verdict(call))
                if verdict in (RUNS, LACKING, ()) or len(verdicts) == 1:
                    break  # a failure among successes is tried again, as it may depend on the data


def twisted(calls: dict[Signature, list[Call]]) -> Iterator[Call]:
    """Calls to try with a dynamic first size, and with channels-last inputs."""
    shapes: dict[str, Callable[[Any], bool]] = {
        "dynamic": lambda s: len(s) > 1 and s[0] > 1,
        "channels_last": lambda s: len(s) == 4 and min(s[1:]) > 1,
    }
    for twist, suits in shapes.items():
        firsts = (
            (call, pytree.tree_leaves(call.args)[:1]) for each in calls.values() for call in each
        )
        suitable = [
            call
            for call, first in firsts
            if first and torch.is_tensor(first[0]) and suits(first[0].shape)
        ]
        if suitable:
            yield max(suitable, key=lambda call: bool(call.stored))._replace(twist=twist)


def is_worth_probing(spelling: str, dtype: str) -> bool:
    """Rare dtypes are tried only on what has a kernel of its own, or is a view."""
    operator, entry = operators.lookup(spelling), CPU.table.entry(spelling)
    if dtype == "float32" or (not entry and dtype != "float64"):
        return True
    rows = [row for each in entry.rows.values() for row in each] if entry else []
    is_lacking = all(row.failure and row.failure.cause is Cause.KERNEL for row in rows)
    is_basic = "portable" in operator.flags or operator.op in (Op.LINEAR, Op.MATMUL)
    return not is_lacking and (EFFORT[dtype][0] > 1 or is_basic)


def effort_without_a_runtime(spelling: str, dtype: str, target: str) -> tuple[int, int]:
    """These compilers are slow, so most of the effort goes to what models are made of."""
    operator = operators.lookup(spelling)
    is_common = operator.op is not Op.OTHER or operator.name in _COMMON
    if dtype != "float32":
        return (1, 1) if is_common else (0, 0)
    if is_common:
        return (1, 2) if target in ("vgf", "qnn") else (2, 4) if target in QUANTIZED else (3, 8)
    # Core ML keeps most operators whole. The others take them apart, as the CPU's table has it.
    return (1, 1) if target == "coreml" or "portable" in operator.flags else (0, 0)


def one_for_each_failure(calls: Iterable[Call]) -> Iterable[Call]:
    by_failure = {}
    for call in calls:
        for table in (each.table for each in BACKENDS.values() if each.runs_on_the_host):
            assert table
            by_failure[listed_failure(call.described(), table)] = call
    return [call for failure, call in by_failure.items() if failure]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("observations")
    parser.add_argument("--target", default="xnnpack", help="the default also probes portable")
    parser.add_argument("dtypes", nargs="*", default=list(EFFORT))
    parser.add_argument("--again", metavar="PATTERN", help="only these operators, known or not")
    parser.add_argument("--failures", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    seen = Observations(options.observations, options.target)
    seen.write(installed(options.target))
    for dtype in options.dtypes:
        by_operator = calls_by_signature(getattr(torch, dtype))
        gc.freeze()
        gc.set_threshold(100_000)  # lowering makes many objects, and looking for cycles is slow
        for spelling, calls in sorted(by_operator.items()):
            if not re.search(options.again or "", spelling):
                continue
            print(dtype, spelling, flush=True)
            twists = list(twisted(calls)) if dtype == "float32" else []
            if options.target != "xnnpack":
                stored = {key: each for key, each in calls.items() if each[0].stored}
                effort = effort_without_a_runtime(spelling, dtype, options.target)
                probe_operator(stored or calls, effort, seen)
                computed = {
                    key: each for key, each in calls.items() if stored and key not in stored
                }
                probe_operator(computed, (min(effort[0], 1),) * 2, seen)
            elif options.failures:
                for call in one_for_each_failure([*(each[0] for each in calls.values()), *twists]):
                    seen.verdict(call)
            elif is_worth_probing(spelling, dtype):
                known = () if options.again else getattr(CPU.table.entry(spelling), "rows", ())
                new = {key: each for key, each in calls.items() if key.dtypes not in known}
                probe_operator(new, EFFORT[dtype], seen)
                for call in twists if not known and RUNS in seen.by_operator[spelling] else ():
                    if seen.verdict(call) not in (RUNS, ()):
                        seen.verdict(call._replace(twist=""))  # is it the twist that fails?


if __name__ == "__main__":
    main()
