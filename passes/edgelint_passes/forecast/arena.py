"""The memory that ExecuTorch plans for a method's tensors."""

from functools import cached_property
from itertools import accumulate

from edgelint_passes.ir import Graph, Value
from edgelint_passes.lowering.runtime import Recipe
from edgelint_passes.lowering.to_executorch import planned_values
from edgelint_passes.memory.lifetimes import spans_in
from edgelint_passes.memory.planner import Memory, as_executorch_plans


class Arena:
    """It counts state, the upper bounds of dynamic sizes, alignment, and the gaps of the plan."""

    def __init__(self, memory: Memory, beside: int = 0) -> None:
        self._memory = memory
        self.nbytes = sum(memory.arenas) + beside

    @classmethod
    def planned_for(
        cls, graph: Graph, recipe: Recipe, padding: int = 0, is_outermost: bool = True
    ) -> "Arena":
        """Only one of a `cond`'s branches runs, so they share their memory."""
        memory = as_executorch_plans(graph, planned_values(graph, recipe, is_outermost))
        inner = (
            max(cls.planned_for(each, recipe, is_outermost=False).nbytes for each in node.subgraphs)
            for node in (graph if graph.subgraphs else ())
            if node.subgraphs
        )
        return cls(memory, sum(inner) + padding)

    @cached_property
    def _spans(self) -> list[range]:
        return spans_in(self._memory.accesses)

    @cached_property
    def in_use(self) -> list[int]:
        """Step by step."""
        changes = [0] * (len(self._memory.accesses.nodes) + 3)
        for place, span in zip(self._memory.places, self._spans, strict=True):
            changes[span.start] += place.size
            changes[span.stop] -= place.size
        return list(accumulate(changes[:-1]))

    def at_the_peak(self) -> list[tuple[Value, int]]:
        """The largest first."""
        accesses, places, _ = self._memory
        peak = self.in_use.index(max(self.in_use))
        alive = (block for block, span in enumerate(self._spans) if peak in span)
        return sorted(((accesses.blocks[n][0], places[n].size) for n in alive), key=lambda e: -e[1])
