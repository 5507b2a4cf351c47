"""A fix: a list of edits, and how safe they are."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from edgelint_passes.editing.edits import Edit


class Grade(IntEnum):
    SAFE = 0
    ROUNDING = 1  # inference computes the same function in exact arithmetic, for finite inputs
    UNSAFE = 2


class Fix(NamedTuple):
    edits: Sequence[Edit]
    risk: str | None = None  # what a caller could notice; None for a safe fix
    only_rounds: bool = False

    @property
    def grade(self) -> Grade:
        return Grade.ROUNDING if self.only_rounds else Grade.UNSAFE if self.risk else Grade.SAFE

    @classmethod
    def safe(cls, edits: Sequence[Edit]) -> "Fix":
        return cls(edits)

    @classmethod
    def rounding(cls, edits: Sequence[Edit]) -> "Fix":
        return cls(edits, "results change by rounding", only_rounds=True)

    @classmethod
    def unsafe(cls, edits: Sequence[Edit], risk: str) -> "Fix":
        return cls(edits, risk)
