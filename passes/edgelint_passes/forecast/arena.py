"""The memory that ExecuTorch plans for a method's tensors."""

from functools import cached_property
from itertools import accumulate

from edgelint_passes.ir import Graph, Value
from edgelint_passes.lowering.runtime import Recipe
from edgelint_passes.lowering.to_executorch import planned_values
from edgelint_passes.memory.lifetimes import spans_in
from edgelint_passes.memory.planner import Memory, as_executorch_plans


class Arena:
    """A method's planned memory, with state, dynamic sizes' upper bounds, alignment and gaps."""

    def __init__(self, memory: Memory, extra_bytes: int = 0) -> None:
        self._memory = memory
        self.nbytes = sum(memory.arenas) + extra_bytes

    @classmethod
    def planned_for(
        cls, graph: Graph, recipe: Recipe, padding: int = 0, is_outermost: bool = True
    ) -> "Arena":
        """Plans a graph's arena. Only one of a `cond`'s branches runs, so they share memory."""
        memory = as_executorch_plans(graph, planned_values(graph, recipe, is_outermost))
        for node in graph if graph.subgraphs else ():
            branches = (cls.planned_for(sub, recipe, is_outermost=False) for sub in node.subgraphs)
            padding += max((branch.nbytes for branch in branches), default=0)
        return cls(memory, padding)

    @cached_property
    def _spans(self) -> list[range]:
        return spans_in(self._memory.accesses)

    @cached_property
    def in_use(self) -> list[int]:
        """The bytes in use at each step."""
        changes = [0] * (len(self._memory.accesses.nodes) + 3)
        for place, span in zip(self._memory.places, self._spans, strict=True):
            changes[span.start] += place.size
            changes[span.stop] -= place.size
        return list(accumulate(changes[:-1]))

    def at_the_peak(self) -> list[tuple[Value, int]]:
        """The tensors that are live at the peak, with their sizes, largest first."""
        accesses, places, _ = self._memory
        peak = self.in_use.index(max(self.in_use))
        alive = (block for block, span in enumerate(self._spans) if peak in span)
        tensors = ((accesses.blocks[block][0], places[block].size) for block in alive)
        return sorted(tensors, key=lambda pair: -pair[1])
