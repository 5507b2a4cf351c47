"""What the user is told of a fix's effect on inputs, outputs, state and the .pte's size."""

import re
from collections.abc import Iterator

from edgelint.results import Outcome
from edgelint.worker.protocol import Step
from edgelint_passes.editing.state import StateChange
from edgelint_passes.phrases import counted, in_bytes

_NOTABLE_GROWTH = 0.02


def notices_on(states: list[StateChange], outcome: Outcome) -> Iterator[str]:
    constants = [value for state in states for value in state.added]
    kept = {value.recipe for value in constants if value.recipe and not value.recipe.producer}
    added = [value.type.nbytes for value in constants if value.recipe not in kept]
    dropped = [v.type.nbytes for state in states for v in state.dropped if v not in kept]
    if added:
        text = f"the fix stores {counted(len(added), 'constant')} ({in_bytes(sum(added))})"
        text += " that would be computed on every call"
        gone = f", and drops {counted(len(dropped), 'tensor')} ({in_bytes(sum(dropped))})"
        yield text + (gone if dropped else "")
    if folded := list(dict.fromkeys(v.state_name for state in states for v in state.folded)):
        count, names = counted(len(folded), "tensor"), _by_layer(folded)
        yield f"the fix folds {count}, which can no longer be trained or loaded: {names}"
    pairs = zip(outcome.before, outcome.after, strict=False)
    for old, new in ((a.file_bytes, b.file_bytes) for a, b in pairs):
        if old and new and new - old > max(old * _NOTABLE_GROWTH, 4096):
            why = "since the delegate keeps its own copy of a weight"
            if added:
                why = "for those constants"
            yield f"the .pte grows by about {in_bytes(new - old)}, {why}"


def boundary_notices(step: Step) -> list[str]:
    return [
        f"{side} {position} ({name}) is now {qparams.dtype}, with scale {qparams.scale!r} "
        f"and zero point {qparams.zero_point}"
        for boundaries in step.edited.values()
        for side, position, name, qparams in boundaries
    ]


def _by_layer(names: list[str]) -> str:
    """Joins names. Four or more that differ only in numbers become `layers.*.weight`."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(re.sub(r"\b\d+\b", "*", name), []).append(name)
    groups = ([f"{key} ({len(group)})"] if group[3:] else group for key, group in alike.items())
    return ", ".join(name for group in groups for name in group)
