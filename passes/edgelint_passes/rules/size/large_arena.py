from collections.abc import Iterator

from edgelint_passes.ir import Program, Value, sizes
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
            node, what = graph.forecast.holder_of(holder)
            message = f"{whole}, of which {what} takes {in_bytes(nbytes)} at the peak"
            advice = _how_to_bound(holder, graph.program)
            yield self.match(node, message, advice=advice)._replace(amount=total)


def _how_to_bound(value: Value, program: Program) -> str | None:
    """Names the inputs whose upper bounds decide its size. No other size is the user's to bound."""
    own = _dynamic_sizes(value)
    inputs = [given for given in program.user_inputs if given and _dynamic_sizes(given)]
    if program.pte:  # which marks whole tensors as dynamic, and does not say how sizes are related
        largest = (list(map(sizes.largest, given.shape)) for given in inputs if own)
        bounds = [f"an input of up to {shape}" for shape in largest]
    else:
        dims = ((given, *pair) for given in inputs for pair in enumerate(given.shape))
        bounds = [
            f"dimension {dim} of {given.name} of up to {sizes.largest(size):,}"
            for given, dim, size in dims
            if isinstance(size, sizes.Symbolic) and own.intersection(size.atoms)
        ]
    if bounds:
        named = " and ".join(list(dict.fromkeys(bounds))[:_MAX_NAMED])
        return f"it is planned for {named}: export with a lower Dim(max=...)"
    return (
        "its size depends on data: bound it with torch._check" if own and not program.pte else None
    )


def _dynamic_sizes(value: Value) -> set[sizes.Atom]:
    dynamic = (size for size in value.shape if isinstance(size, sizes.Symbolic))
    return {atom for size in dynamic for atom in size.atoms if 1 < atom.bounds[1] < 2**62}
