from collections.abc import Iterator

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.findings import Finding
from edgelint_passes.graph import Value
from edgelint_passes.rule import Rule
from edgelint_passes.sizes import Atom, Symbolic

_NO_BOUND = 2**62


class UnboundedDynamicDim(Rule):
    """A dynamic size with no upper bound.

    Memory is planned ahead, for the largest tensors. With no bound on an input, ExecuTorch plans
    for the sample, and the runtime rejects anything larger. With none on a size that depends on
    data, lowering fails.

        Dim("batch")  # Dim("batch", max=8)
    """

    name = "unbounded-dynamic-dim"
    advice = 'export with Dim("name", max=...)'

    def check_program(self, graph: Analysed) -> Iterator[Finding]:
        seen: set[Atom] = set()
        for value in graph.graph.inputs:
            for dim in _unbounded(value, seen):
                message = f"dimension {dim} of input {value.name} has no upper bound"
                yield self.finding(None, message, variant="input", topic=f"{value.name} {dim}")
        for node in graph.graph:
            for value in node.outputs:
                for dim in _unbounded(value, seen):
                    message = (
                        f"dimension {dim} of {value.type} depends on data, and has no upper bound"
                    )
                    advice = "bound it with torch._check(size <= ...)"
                    yield self.finding(node, message, variant="data", advice=advice)


def _unbounded(value: Value, seen: set[Atom]) -> Iterator[int]:
    for dim, size in enumerate(value.shape):
        for atom in size.atoms if isinstance(size, Symbolic) else ():
            if atom not in seen and atom.is_declared and atom.bounds[1] >= _NO_BOUND:
                seen.add(atom)
                yield dim
