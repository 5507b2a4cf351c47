"""The questions that a rule may ask of a backend."""

import json
import os
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.operators import Operator
from edgelint_passes.rewrite.edits import Edit
from edgelint_passes.targets.costs import UNKNOWN, Cost, Pattern
from edgelint_passes.targets.outcomes import Failure, Release
from edgelint_passes.targets.table import Step, Table


class Evidence(Enum):
    MEASURED = "measured on ExecuTorch 1.4.1"
    LOWERED = "measured by lowering with ExecuTorch 1.4.1, and not run"
    PASSES = "measured with the passes and partitioner of ExecuTorch 1.4.1, and not compiled or run"
    READ = "read from ExecuTorch's source at cff6f4dd or assumed, and not run"
    DERIVED = "derived from the other targets"


class Veto(NamedTuple):
    """Why a fix would harm a target."""

    reason: str
    is_only_slower: bool = False  # then `generic` still offers the fix, as an unsafe one


class Refusal(NamedTuple):
    """Why a partitioner leaves a node on the CPU."""

    reason: str
    advice: str | None = None


class Quantizer(NamedTuple):
    name: str
    mark: str | None = None  # what it leaves in the `custom` metadata of nodes


class Speeds(NamedTuple):
    """Nanoseconds on one core. scripts/measure_speeds.py writes them."""

    call: float
    by_operator: dict[str, float]  # for each element, or each multiply-add of a product
    otherwise: float

    @classmethod
    def measured(cls, target: str) -> "Speeds":
        path = os.path.join(os.path.dirname(__file__), "tables", f"{target}-speeds.json")
        with open(path, encoding="utf-8") as file:
            return cls(**json.load(file))


class Target:
    """A subclass states what is known of one backend. All that it leaves out is unknown."""

    name: str
    evidence: Evidence
    delegate: str | None = None  # the id of its delegate in a lowered model
    costs: Mapping[Pattern, Cost | None] = {}  # None where the pattern is what the backend wants
    rebuilds_linear: bool | None = None
    has_attention: bool | None = None  # an operator of its own, which a rewrite would lose
    computes_sizes: bool = False  # arithmetic on dynamic sizes goes into its delegate
    table: Table | None = None  # without one, there is no forecast
    states_every_condition: bool = False  # in `refusal`; otherwise the nearest probed call decides
    runs_on_the_host: bool = False  # the ExecuTorch wheel's runtime can run what it lowers
    checks_the_dialect: bool = True  # its usual lowering refuses what is not core ATen
    is_integer_only: bool = False  # it takes only what is quantized
    quantizer: Quantizer | None = None
    kernels: str | None = None  # the namespace of the operators that its passes make
    partitioner: str | None = None  # its class, where that needs no argument
    other_delegates: tuple[str, ...] = ()  # ids that its delegate has had

    @property
    def lowered_by(self) -> "Sequence[Target]":
        """The targets whose partitioners run, in order."""
        return (self,)

    @property
    def delegates(self) -> set[str]:
        ids = (
            each
            for member in self.lowered_by
            for each in (member.delegate, *member.other_delegates)
        )
        return set(filter(None, ids))

    @cached_property
    def speeds(self) -> Speeds | None:
        return Speeds.measured(self.name) if self.runs_on_the_host else None

    def cost(self, pattern: Pattern) -> Cost | None:
        return self.cost_source(pattern).costs.get(pattern, UNKNOWN)

    def cost_source(self, pattern: Pattern) -> "Target":
        """The target whose cost of the pattern counts here."""
        return self

    def veto(self, pattern: Pattern | None, edits: Sequence[Edit], graph: Analysed) -> Veto | None:
        """`pattern` is what the edits are meant to remove."""
        return None

    def takes(self, operator: Operator) -> bool | None:
        """Whether its partitioner takes the operator, given the right arguments."""
        return None

    def takes_step(self, step: Step, node: Node, release: Release) -> bool:
        """Whether it takes one of the operators that `node` decomposes into."""
        return step.is_delegated

    def refusal(self, node: Node, graph: Analysed, release: Release) -> Refusal | None:
        """The conditions on arguments, for an operator that its partitioner knows."""
        return None

    def failure(self, node: Node, graph: Analysed) -> Failure | None:
        """What goes wrong, beyond its table, if this target is the one to compute the node."""
        return None

    def failure_in_company(self, node: Node, calls: Mapping[Node, int]) -> Failure | None:
        """What goes wrong for what else is in its delegate call, which `calls` numbers."""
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
