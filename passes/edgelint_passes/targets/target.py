"""The questions that a rule may ask of a backend."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.operators import Operator
from edgelint_passes.rewrite.edits import Edit
from edgelint_passes.targets.costs import UNKNOWN, Cost, Pattern


class Evidence(Enum):
    MEASURED = "measured on ExecuTorch 1.4.1"
    READ = "read from ExecuTorch's source at cff6f4dd or assumed, and not run"
    DERIVED = "derived from the other targets"


class Veto(NamedTuple):
    """Why a fix would harm a target."""

    reason: str
    is_only_slower: bool = False  # then `generic` still offers the fix, as an unsafe one


class Refusal(NamedTuple):
    """Why a partitioner leaves a node on the CPU, or crashes on it."""

    reason: str
    crashes: bool = False


class Target:
    """A subclass states what is known of one backend. All that it leaves out is unknown."""

    name: str
    evidence: Evidence
    delegate: str | None = None  # the id of its delegate in a lowered model
    costs: Mapping[Pattern, Cost | None] = {}  # None where the pattern is what the backend wants
    rebuilds_linear: bool | None = None

    def cost(self, pattern: Pattern) -> Cost | None:
        return self.speaker_for(pattern).costs.get(pattern, UNKNOWN)

    def speaker_for(self, pattern: Pattern) -> "Target":
        """The target whose cost of the pattern counts here."""
        return self

    def veto(self, pattern: Pattern | None, edits: Sequence[Edit], graph: Analysed) -> Veto | None:
        """`pattern` is what the edits are meant to remove."""
        return None

    def takes(self, operator: Operator) -> bool | None:
        """Whether its partitioner takes the operator, given the right arguments."""
        return None

    def refusal(self, node: Node, graph: Analysed) -> Refusal | None:
        return None

    def approximates(self, node: Node) -> bool:
        """Whether it is known to compute the node otherwise than torch does."""
        return False

    def may_rebuild(self, node: Node | None) -> bool:
        """Whether the node is a part of a decomposed `Linear` that it may put together again.

        A backend finds those parts by their metadata, and trusts that they still read the layer's
        input and weight.
        """
        return self.rebuilds_linear is not False and is_part_of_linear(node)
