"""The graph as a rule sees it: with its analyses, its model, the target and the user's options."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.ir.graph import Graph, Node
from edgelint_passes.ir.model import Dialect, Model, Program
from edgelint_passes.ir.op import Op
from edgelint_passes.rewrite.builder import Builder
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.catalogue import CPU, GENERIC, forecaster_for

if TYPE_CHECKING:
    from edgelint_passes.rules.rule import Rule


class Context(Analysed):
    def __init__(
        self,
        graph: Graph,
        program: Program,
        model: Model,
        options: Options,
        all_rules: Sequence["Rule"],
        parent: "Context | None" = None,
    ) -> None:
        super().__init__(graph, program, parent)
        self.model = model
        self.options = options
        self.target = options.target
        self.all_rules = all_rules  # selected or not
        self.seen: dict[object, Node] = {}  # for a rule that remembers the nodes it has passed

    @cached_property
    def forecast(self) -> Forecast:
        """Of the whole program, as it was when first asked for."""
        if isinstance(self._parent, Context):
            return self._parent.forecast
        is_bare = self.program.is_lowered and self.target is GENERIC
        return Forecast(self, CPU if is_bare else forecaster_for(self.target), self.options.runtime)

    @property
    def is_forecast_sure(self) -> bool:
        """False where the forecast is another target's, for want of one of this target's own."""
        return self.program.is_lowered or self.target.table is not None

    def inner(self, subgraph: Graph) -> "Context":
        return Context(subgraph, self.program, self.model, self.options, self.all_rules, self)

    def builder(self, like: Node) -> Builder:
        return Builder(self.dialect, like)

    def could_join_a_delegate(self, node: Node) -> bool:
        """Whether another spelling of a float node would join the call that makes its input."""
        before = node.input.producer
        if self.dialect is not Dialect.EDGE or before is None or node.output.pinned:
            return False
        is_taken = self.target.takes(before.operator) and before.op not in (Op.DEQUANTIZE, Op.CAST)
        return bool(is_taken) and not self.is_quantized
