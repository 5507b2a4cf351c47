"""What a rule has to say."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from edgelint_passes.edits import Edit
from edgelint_passes.graph import Node


class Severity(IntEnum):
    NOTE = 1
    WARNING = 2
    ERROR = 3

    @property
    def label(self) -> str:
        return self.name.lower()


class Fix(NamedTuple):
    edits: Sequence[Edit]
    risk: str | None = None  # what a caller could notice; None for a safe fix

    @classmethod
    def safe(cls, edits: Sequence[Edit]) -> "Fix":
        return cls(edits)

    @classmethod
    def unsafe(cls, edits: Sequence[Edit], risk: str) -> "Fix":
        return cls(edits, risk)


class Finding(NamedTuple):
    rule: str
    nodes: Sequence[Node]  # the first gives the source line; none for a fact about the file
    message: str
    fix: Fix | None = None
    variant: str = ""  # picks the cost, where a rule has several
    advice: str | None = None  # replaces the rule's usual advice
    topic: str = ""  # findings of one rule and line are grouped unless this differs
