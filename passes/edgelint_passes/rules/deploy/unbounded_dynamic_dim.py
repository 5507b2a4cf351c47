from collections.abc import Iterator

from edgelint_passes.ir import Value
from edgelint_passes.ir.sizes import Atom, Symbolic
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.rule import Context, Match, Rule, Variant
from edgelint_passes.targets.costs import error

_NO_BOUND = 2**62


class UnboundedDynamicDim(Rule):
    """A dynamic size with no upper bound.

    Memory is planned ahead, for the largest tensors. With no bound on an input, ExecuTorch plans
    for the sample, and the runtime rejects anything larger. With none on a size that depends on
    data, lowering fails.

        Dim("batch")  # Dim("batch", max=8)
    """

    name = "unbounded-dynamic-dim"
    usual = Variant(
        error("the runtime rejects any input larger than the sample"),
        "An input's size",
        outcome=Outcome.FAILS_TO_RUN,
    )
    from_data = Variant(
        error("to_executorch fails to plan its memory"),
        "A size that depends on data",
        outcome=Outcome.FAILS_TO_LOWER,
    )
    advice = 'export with Dim("name", max=...)'

    def check_program(self, graph: Context) -> Iterator[Match]:
        seen: set[Atom] = set()
        for value in graph.inputs:
            for dim in _unbounded(value, seen):
                message = f"dimension {dim} of input {value.name} has no upper bound"
                yield self.match(None, message, topic=f"{value.name} {dim}")
        shapes = {value.type.shape for node in graph for value in node.outputs}
        if not any(type(size) is Symbolic for shape in shapes for size in shape):
            return
        for node in graph:
            for value in node.outputs:
                for dim in _unbounded(value, seen):
                    subject = f"dimension {dim} of {value.type}"
                    message = f"{subject} depends on data, and has no upper bound"
                    advice = "bound it with torch._check(size <= ...)"
                    yield self.match(node, message, variant=self.from_data, advice=advice)


def _unbounded(value: Value, seen: set[Atom]) -> Iterator[int]:
    for dim, size in enumerate(value.shape):
        for atom in size.atoms if isinstance(size, Symbolic) else ():
            if atom not in seen and atom.is_declared and atom.bounds[1] >= _NO_BOUND:
                seen.add(atom)
                yield dim
