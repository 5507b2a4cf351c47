"""Pairs the models that a change adds with those that it deletes.

Git pairs only files with much the same bytes, and a model that was exported again has others.
"""

import os
import posixpath
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from typing import NamedTuple

from edgelint.disk.scratch import Scratch
from edgelint.errors import EdgelintError
from edgelint.formats.model_file import open_model
from edgelint.project.history import Revision, extract

_ALIKE, _THE_SAME_FILE = 0.55, 2


class _Outline(NamedTuple):
    boundary: tuple[tuple[str, str, int], ...]  # the side, dtype and rank of each
    shapes: tuple[str, ...]
    operators: frozenset[str]


def paired(added: list[str], gone: list[str], revision: Revision) -> dict[str, str]:
    """Maps each added path that looks like a rename to the path that it had in the revision."""
    new_outline = cache(_outline_of)

    @cache
    def old_outline(inside: str) -> _Outline | None:
        with suppress(EdgelintError, OSError), Scratch() as scratch:
            blob = revision.blob(inside)
            return _outline_of(extract(blob, "model", [], scratch / "")) if blob else None
        return None

    def likeness(path: str, inside: str) -> float:
        new, kind = os.path.splitext(os.path.basename(path).lower())
        old, old_kind = os.path.splitext(os.path.basename(inside).lower())
        with suppress(EdgelintError, OSError):
            blob = revision.blob(inside)
            if blob and blob.has_the_bytes_of(path):
                return _THE_SAME_FILE
        if kind != old_kind:
            return 0
        names = SequenceMatcher(None, old, new).ratio()
        contents = _likeness_of(old_outline(inside), new_outline(path))
        is_beside = posixpath.dirname(inside) == posixpath.dirname(revision.inside(path))
        return (old == new) + names / 4 + is_beside / 20 + contents

    renamed: dict[str, str] = {}
    scores = [(likeness(path, inside), path, inside) for path in added for inside in gone]
    for score, path, inside in sorted(scores, reverse=True):
        if score >= _ALIKE and path not in renamed and inside not in renamed.values():
            renamed[path] = inside
    return renamed


def _likeness_of(old: _Outline | None, new: _Outline | None) -> float:
    if not (old and new):
        return 0
    shared = len(old.operators & new.operators) / max(len(old.operators | new.operators), 1)
    return 0.2 * (old.boundary == new.boundary) + 0.3 * (old.shapes == new.shapes) + 0.3 * shared


def _outline_of(file: str) -> _Outline | None:
    with suppress(EdgelintError, OSError), open_model(file, only_to_check=True) as (model, _):
        boundary = (end for program in model.programs for end in program.boundary())
        ends = [(side, value) for side, _, value in boundary]
        return _Outline(
            tuple((side, value.dtype.name, len(value.shape)) for side, value in ends),
            tuple(str(value.type) for _, value in ends),
            frozenset(node.operator.name for program in model.programs for node in program.nodes),
        )
    return None
