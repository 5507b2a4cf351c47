from collections.abc import Iterator

from edgelint_passes.ir import Value, sizes
from edgelint_passes.phrases import in_bytes
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import warning

LARGE = 2**28
_MAX_NAMED, _LEAST_SHARE = 3, 0.1


class LargeArena(Rule):
    """A method whose tensors need 256 MiB or more at once.

    The runtime allocates the arena when it loads the method, for the upper bound of each dynamic
    size. The findings are on the tensors that make its peak. For another limit, set the budget
    `arena-size`.
    """

    name = "large-arena"
    usual = Variant(warning("a phone may kill the app that allocates it"))
    impact = Impact.OTHER
    advice = "compute it in pieces, or in a narrower dtype"

    def check_program(self, graph: Context) -> Iterator[Match]:
        total = graph.forecast.arena_bytes
        if total < LARGE:
            return
        peak = graph.forecast.arena.at_the_peak()
        about = "" if graph.program.arena_bytes else "about "
        whole = f"the arena of {graph.program.name} is {about}{in_bytes(total)}"
        named = [pair for pair in peak[:_MAX_NAMED] if pair[1] >= total * _LEAST_SHARE] or peak[:1]
        if not named:
            yield self.match(None, whole)._replace(amount=total)
        for holder, nbytes in named:
            (node, what), bounds = graph.forecast.holder_of(holder), _bounds_of(holder)
            message = f"{whole}, of which {what} takes {in_bytes(nbytes)} at the peak"
            advice = bounds and f"it is planned for {bounds}: export with a lower Dim(max=...)"
            yield self.match(node, message, advice=advice or None)._replace(amount=total)


def _bounds_of(value: Value) -> str:
    """The upper bounds that decide its size."""
    dynamic = (n for n in value.shape if isinstance(n, sizes.Symbolic))
    atoms = {atom.name: atom.bounds[1] for size in dynamic for atom in size.atoms}
    bounds = (
        f"{'a dynamic size' if name.startswith('<=') else name} of up to {high:,.0f}"
        for name, high in atoms.items()
        if 1 < high < 2**62
    )
    return " and ".join(bounds)
