"""Update the targets' tables: python scripts/generate_lowering_tables.py OBSERVATIONS.jsonl...

Each file is from scripts/probe_lowering.py. One from the oldest supported release of ExecuTorch
replaces what the tables say of each operator and dtypes that it covers. One from a newer release
only tells which failures have been mended, and which kernels have come.
"""

import json
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from edgelint_passes.forecast import timing
from edgelint_passes.forecast.signature import Signature, signature_of, spell_dtypes
from edgelint_passes.ir import dtypes, operators
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.targets.catalogue import BACKENDS
from edgelint_passes.targets.outcomes import RELEASES, Cause, Failure, Outcome
from edgelint_passes.targets.table import Table
from edgelint_passes.targets.target import Evidence
from probing import table_file
from probing.calls import node_of
from probing.failures import NO_BUILDER, failure_of, gist, listed_failure
from probing.table_file import UNSURE, Json


class Seen(NamedTuple):
    node: Node
    signature: Signature
    twist: str
    recipe: Any
    failure: Failure | None


class Probed:
    def __init__(self, path: str) -> None:
        lines = [json.loads(line) for line in Path(path).read_text().splitlines()]
        self.lists = next(line for line in lines if "release" in line)
        self.calls = {json.dumps(line["call"]): line for line in lines if line.get("targets")}


def on_target(line: Json, target: str) -> Json:
    """A partitioner that knows none of a call's operators was not tried."""
    seen: Json = line["targets"].get(target) or line["targets"]["portable"]
    return seen


def observations(target: str, oldest: Probed) -> Iterator[Seen]:
    lacks_a_compiler = BACKENDS[target].evidence is Evidence.PASSES
    for line in oldest.calls.values():
        node, seen, twist = (
            node_of(line["call"]),
            on_target(line, target),
            line["call"].get("twist", ""),
        )
        if not node.operator.is_known:
            continue
        works_on_the_cpu = line["targets"].get("portable", {"outcome": "runs"})["outcome"] == "runs"
        failure = failure_of(seen, node, works_on_the_cpu)
        if failure and lacks_a_compiler and NO_BUILDER not in failure.reason:
            failure = Failure(Outcome.UNKNOWN, failure.cause, "")  # it may be due to the stand-in
        if twist:
            plain = oldest.calls.get(
                json.dumps({k: v for k, v in line["call"].items() if k != "twist"})
            )
            if not (failure and plain and on_target(plain, target)["outcome"] == "runs"):
                continue
            failure = _of_a_twist(failure, twist, node, seen["message"])
        yield Seen(node, signature_of(node), twist, recipe_of(seen, node), failure)


def _of_a_twist(failure: Failure, twist: str, node: Node, message: str) -> Failure:
    title = node.operator.title
    if twist == "channels_last":
        how = "gives wrong results for" if failure.outcome is Outcome.WRONG_RESULTS else "refuses"
        return Failure(failure.outcome, Cause.LAYOUT, f"{title} {how} a channels-last tensor")
    if "Attempted to resize" in message:
        reason = f"lowering fixes the dynamic size of {title} at the sample's"
    else:
        reason = f"{title} takes no dynamic size: {gist(message)}"
    return Failure(failure.outcome, Cause.DYNAMIC_SIZE, reason)


def recipe_of(seen: Json, node: Node) -> Any:
    if "steps" not in seen:
        return None
    steps = []
    for step in seen["steps"]:
        sides = [[dtypes.named(name) for name, _ in step[side]] for side in ("inputs", "results")]
        size = _size_name(step["results"][0][1], node) if step["results"] else "1"
        largest: list[int] = max(
            (shape for _, shape in step["inputs"] + step["results"]), key=math.prod, default=[]
        )
        reads_all = operators.lookup(step["operator"]).op not in {
            *MOVES,
            Op.EMBEDDING,
            Op.INDEX,
            Op.INDEX_SELECT,
            Op.GATHER,
        }
        work = _size_name(largest, node) if reads_all else size
        steps.append(
            [
                step["operator"],
                spell_dtypes(*sides),
                int(step["delegated"]),
                step["reads"],
                size,
                work,
            ]
        )
    return [steps, seen["returns"]]


def _size_name(shape: list[int], node: Node) -> str:
    """The size that a tensor inside a decomposition has in common with the call."""
    if not shape and any(value.shape for value in node.outputs):
        return "1"
    count, inputs = math.prod(shape), [value for value in node.inputs if value.is_tensor]
    names = [f"o{n}" for n in range(len(node.outputs[:3]))] + [
        f"i{n}" for n in range(len(inputs[:6]))
    ]
    if node.op is Op.SCALED_DOT_PRODUCT_ATTENTION:
        is_square = tuple(shape[-2:]) == (node.input.shape[-2], node.args["key"].shape[-2])
        names = ["scores", "mask", *names] if is_square else [*names, "rows"]
    exact = next((name for name in names if timing.named_size(name, node) == count), None)
    is_large = count * 2 > timing.named_size("most", node)
    return exact or ("most" if is_large else "1")


def as_listed(failure: Failure) -> list[Any]:
    return [failure.outcome.value, failure.cause.name, failure.reason, None, failure.operator]


def entry(seen: list[Seen]) -> Json:
    plain = [each for each in seen if not each.twist]
    groups: dict[str, dict[tuple[str, ...], list[Seen]]] = {}
    for each in plain:
        groups.setdefault(each.signature.dtypes, {}).setdefault(each.signature.details, []).append(
            each
        )
    rows = {}
    for key, by_details in groups.items():
        found = []
        for details, alike in by_details.items():
            failure = _agreed(alike)
            verdict = (
                as_listed(failure) if failure else UNSURE if any(e.failure for e in alike) else None
            )
            found.append([" ".join(details), alike[0].recipe, verdict])
        is_uniform = all(row[1:] == found[0][1:] for row in found)
        speaks_for_all = found[0][2] is None or _is_general(
            [e for each in by_details.values() for e in each]
        )
        rows[key] = [[None, *found[0][1:]]] if is_uniform and speaks_for_all else found
    line: Json = {"rows": rows}
    always = _agreed(plain)
    if always and always.cause is Cause.KERNEL and "decomposes" not in plain[0].node.operator.flags:
        line["always"] = as_listed(always)
    if telltales := [[*word, as_listed(failure)] for word, failure in _telltales(plain)]:
        line["telltales"] = telltales
    twisted = (each for each in seen if each.twist and each.failure)
    if twists := {
        e.twist: as_listed(e.failure)
        for e in twisted
        if e.failure and e.failure.outcome is not Outcome.UNKNOWN
    }:
        line["twists"] = twists
    return line


def merged(old: Json, new: Json) -> Json:
    kept = {dtypes: rows for dtypes, rows in old["rows"].items() if dtypes not in new["rows"]}
    if not kept:
        return new
    working = [row[0] or "" for rows in new["rows"].values() for row in rows if row[2] is None]
    words = {word for details in working for word in enumerate(details.split())}
    return {
        "rows": old["rows"] | new["rows"],
        "always": None if working else old.get("always"),
        "telltales": [each for each in old.get("telltales", ()) if tuple(each[:2]) not in words],
        "twists": old.get("twists", {}) | new.get("twists", {}),
    }


def _agreed(seen: list[Seen]) -> Failure | None:
    """Their failure, if all of them fail for certain."""
    failures = [each.failure for each in seen]
    return failures[0] if all(f and f.outcome is not Outcome.UNKNOWN for f in failures) else None


def _is_general(seen: list[Seen]) -> bool:
    """Whether calls with other arguments than these would fail too."""
    failure = _agreed(seen)
    if failure is None:
        return False
    is_about_dtypes = "dtype" in failure.reason and "index" not in failure.reason
    is_lacking = re.search(
        rf"No available version|input\(s\), expected|complex|{NO_BUILDER}", failure.reason
    )
    return (
        failure.cause is Cause.KERNEL
        or is_about_dtypes
        or bool(is_lacking)
        or len({e.signature for e in seen}) > 2
    )


def _telltales(seen: list[Seen]) -> Iterator[tuple[tuple[int, str], Failure]]:
    """An option that several calls had, all of which failed alike, and no call that worked."""
    by_word: dict[tuple[int, str], list[Seen]] = {}
    for each in seen:
        for word in enumerate(each.signature.details):
            by_word.setdefault(word, []).append(each)
    for word, alike in by_word.items():
        failure, is_option = (
            _agreed(alike),
            word[1].isalpha() and word[1] not in ("first", "mid", "last"),
        )
        is_common = len({each.signature.details for each in alike}) > 1 and len(alike) < len(seen)
        if failure and is_option and is_common and len({e.failure for e in alike}) == 1:
            yield word, failure


def taken(target: str, oldest: Probed, already: dict[str, list[str]]) -> dict[str, list[str]]:
    knows = oldest.lists["knows"] if target == oldest.lists["target"] else ()
    spellings = (
        f"{space}.{name}"
        for name in knows
        for space in ("aten", "dim_order_ops", "quantized_decomposed", "torchao")
    )
    found: dict[str, set[str]] = {
        each: set() for each in spellings if operators.lookup(each).is_known
    }
    found |= {spelling: set(each) for spelling, each in already.items()}
    for line in oldest.calls.values():
        for step in on_target(line, target).get("steps", ()):
            if step["delegated"]:
                sides = (
                    [dtypes.named(name) for name, _ in step[side]] for side in ("inputs", "results")
                )
                found.setdefault(step["operator"], set()).add(spell_dtypes(*sides))
    return {spelling: sorted(each) for spelling, each in sorted(found.items())}


def add_observations(lines: Json, target: str, probed: Probed) -> None:
    by_operator: dict[str, list[Seen]] = {}
    for each in observations(target, probed):
        by_operator.setdefault(each.node.operator.spelling, []).append(each)
    for spelling, seen in by_operator.items():
        lines[spelling] = merged(lines[spelling], entry(seen)) if spelling in lines else entry(seen)
    lines["@takes"] = taken(target, probed, lines.get("@takes", {}))


def mark_what_is_mended(lines: Json, target: str, probed: Probed) -> None:
    """One call is tried again for each operator and failure, and speaks for its kind."""
    table, release = Table(target), probed.lists["release"]
    for line in probed.calls.values():
        failure = listed_failure(line["call"], table)
        if failure and on_target(line, target)["outcome"] == "runs":
            for listed in table_file.failures_in(lines.get(line["call"]["operator"], {"rows": {}})):
                if listed[:3] == as_listed(failure)[:3]:
                    listed[3] = min(listed[3] or release, release)


def add_kernels(kernels: Json, probed: Probed) -> None:
    release = probed.lists["release"]
    for library, names in probed.lists["kernels"].items():
        since = kernels.setdefault(library, {})
        since |= {name: min(since.get(name, release), release) for name in names}


def update(probed: Probed) -> None:
    is_oldest = tuple(probed.lists["release"]) == RELEASES[0]
    named = probed.lists["target"]
    for target in ("portable", named) if named == "xnnpack" else (named,):
        lines = table_file.read(target)
        (add_observations if is_oldest else mark_what_is_mended)(lines, target, probed)
        if target == "portable":
            add_kernels(lines.setdefault("@kernels", {}), probed)
        table_file.write(target, lines)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        update(Probed(path))
