"""The questions that a rule may ask of a backend."""

import importlib
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.linears import is_part_of_linear
from edgelint_passes.editing.edits import Edit
from edgelint_passes.ir import Node
from edgelint_passes.lowering.backend import Backend
from edgelint_passes.lowering.cost_model import Speeds, speeds_of
from edgelint_passes.lowering.outcomes import Refusal
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.targets.costs import UNKNOWN, Cost, Pattern


class Evidence(Enum):
    MEASURED = "measured by lowering and running"
    LOWERED = "measured by lowering, and not run"
    PASSES = "measured with its passes and partitioner, and not compiled or run"
    READ = "read from ExecuTorch's source at cff6f4dd or assumed, and not run"
    DERIVED = "derived from the other targets"


class Blocker(NamedTuple):
    """Why a fix would harm a target."""

    reason: str
    is_only_slower: bool = False  # then `generic` still offers the fix, as an unsafe one


class Quantizer(NamedTuple):
    name: str
    mark: str | None = None  # what it leaves in the `custom` metadata of nodes
    per_channel: str = "get_symmetric_quantization_config(is_per_channel=True)"
    precision_advice: Mapping[str, str] = {}  # for more than 8 bits, by operator or ""


ARM_PRECISION_ADVICE = {
    "": "use 16 bits with quantizer.set_global(get_symmetric_a16w8_quantization_config())"
}


class Target:
    """A subclass states what is known of one backend. All that it leaves out is unknown."""

    name: str
    evidence: Evidence
    delegate: str | None = None  # the id of its delegate in a lowered model
    costs: Mapping[Pattern, Cost | None] = {}  # None where the pattern is what the backend wants
    rebuilds_linear: bool | None = None
    backend: str | None = None  # the module and class that lower for it; without one, no forecast
    runs_on_the_host: bool = False  # the ExecuTorch wheel's runtime can run what it lowers
    is_integer_only: bool = False  # it takes only what is quantized
    quantizer: Quantizer | None = None
    kernels: str | None = None  # the namespace of the operators that its passes make
    partitioner: str | None = None  # its class, where that needs no argument
    extra: str | None = None  # of the executorch package, which brings its compiler
    other_delegates: tuple[str, ...] = ()  # ids that its delegate has had

    @property
    def lowered_by(self) -> "Sequence[Target]":
        """The targets whose partitioners run, in order."""
        return (self,)

    @property
    def delegates(self) -> set[str]:
        ids: list[str | None] = []
        for member in self.lowered_by:
            ids += (member.delegate, *member.other_delegates)
        return set(filter(None, ids))

    @property
    def has_a_forecast(self) -> bool:
        return all(member.backend for member in self.lowered_by)

    def backends(self, runtime: Runtime) -> list[Backend]:
        """A backend for each partitioner that runs, in order."""
        if self.backend is None:
            return [Backend(runtime)]
        module, _, name = self.backend.rpartition(".")
        return [getattr(importlib.import_module(module), name)(runtime)]

    @property
    def speeds(self) -> Speeds | None:
        """The measured speeds. Without them, delegated work counts as free next to the CPU's."""
        return speeds_of(self.name) if self.runs_on_the_host else None

    @property
    def takes_rewrites(self) -> bool:
        """Whether new float operators can pay: by being faster, or by leaving the CPU."""
        return self.has_a_forecast and not any(member.is_integer_only for member in self.lowered_by)

    @property
    def keeps_attention(self) -> bool:
        """Whether attention stays one operator, so that no softmax guard is added to it."""
        return self.backends(Runtime())[0].may_keep("aten.scaled_dot_product_attention.default")

    def cost(self, pattern: Pattern) -> Cost | None:
        return self.cost_source(pattern).costs.get(pattern, UNKNOWN)

    def cost_source(self, pattern: Pattern) -> "Target":
        """The target whose cost of the pattern counts here."""
        return self

    def blocker_of(
        self, pattern: Pattern | None, edits: Sequence[Edit], graph: AnalysedGraph
    ) -> Blocker | None:
        """Why the edits would harm this target. `pattern` is what they are meant to remove."""
        return None

    def why_not_quantized(self, node: Node) -> Refusal | None:
        """Why the target's own quantizer left this layer in floats, if that is known."""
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
