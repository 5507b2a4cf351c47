"""What a .pte that is lowered again has to keep."""

from collections import Counter
from itertools import zip_longest

from edgelint_passes.analysis.signatures import Port, signature_of
from edgelint_passes.ir import Model, Program, Role


def work_of(model: Model) -> Counter[object]:
    """Each operator that runs, in a delegate or not. Files that have the same are equally fast."""
    graphs = (
        g for method in model.programs for g in (method.graph, *method.graph.delegated_graphs)
    )
    return Counter(
        (node.operator.full_name, *(value.type for value in node.outputs))
        for graph in graphs
        for node in graph
    )


def broken_promise(old: Model, new: Model) -> str | None:
    """How an app could tell the new file from the old one, without looking at a result."""
    methods = {method.name: method for method in new.programs}
    if methods.keys() != {method.name for method in old.programs}:
        return "the new file would have other methods"
    for before in old.programs:
        after = methods[before.name]
        sides = zip(("input", "output"), signature_of(before), signature_of(after), strict=True)
        for side, *ports in sides:
            for place, (was, now) in enumerate(zip_longest(*ports, fillvalue="absent")):
                if isinstance(was, Port) and isinstance(now, Port) and side == "output":
                    # Which of its sizes vary, the runs compare.
                    now = now._replace(shape=was.shape) if now.bounds == was.bounds else now
                if was != now:
                    return f"{side} {place} of {before.name} would go from {was} to {now}"
        if lost := sorted(_named_state(before) - _named_state(after)):
            return f"{before.name} would lose its buffer {lost[0][0][:80]}, or how it is shared"
    return None


def _named_state(method: Program) -> set[tuple[str, bool]]:
    buffers = (value for value in method.state if value.role is Role.BUFFER and value.users)
    return {(value.state_name, value.is_shared) for value in buffers if value.state_name}
