"""The one way to lower a model again, for all that a fix in its file cannot mend."""

from collections.abc import Mapping, Sequence

from edgelint.results import Relowering
from edgelint_passes.analysis.guards import guard_nodes
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.editing.edits import Record
from edgelint_passes.editing.fix import Grade
from edgelint_passes.editing.preview import changed_nodes
from edgelint_passes.engine.walk import Located
from edgelint_passes.ir import Node, Program
from edgelint_passes.lowering import cost_model
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match
from edgelint_passes.targets.catalogue import CPU, GENERIC
from edgelint_passes.targets.target import Target


def needs_the_recipe(match: Match) -> bool:
    """Integer I/O has a pass of its own."""
    edits = match.fix.edits if match.fix else ()
    return match.needs_lowering and not any(isinstance(each, Record) for each in edits)


def recipe_for(
    found: Sequence[Located], graphs: Mapping[Program, Context], target: Target
) -> Relowering | None:
    mended = [each.match for each in found if needs_the_recipe(each.match)]
    if not mended:
        return None
    if target is GENERIC:
        lacks_one = any(match.rule == "not-delegated" for match in mended)
        has_one = any(program.delegate_calls for program in graphs)
        target = GENERIC.most_used if lacks_one else GENERIC if has_one else CPU
    unsafe = sorted({m.rule for m in mended if m.fix and m.fix.grade is Grade.UNSAFE})
    gains = [
        _gain([e.match for e in found if e.program in (p, None)], g, target)
        for p, g in graphs.items()
    ]
    return Relowering(_code(target, unsafe), max(filter(None, gains), default=None))


def _code(target: Target, unsafe: list[str]) -> tuple[str, ...]:
    options = f", extend_safe_fixes={unsafe}".replace("'", '"') if unsafe else ""
    arguments = f'"{target.name}", methods=program, rounding_fixes=True{options}'
    imports, partitioners = [], []
    for member in (each for each in target.lowered_by if each.delegate or each is GENERIC):
        module, _, name = (member.partitioner or "").rpartition(".")
        imports += [f"from {module} import {name}"] if name else []
        partitioners.append(f"{name}()" if name else "partitioner")  # the script's own
    return (
        "from edgelint.pytorch import transform_passes",
        *imports,
        "from executorch.exir import to_edge_transform_and_lower",
        f"passes = transform_passes({arguments})",
        "lowered = to_edge_transform_and_lower("
        f"program, transform_passes=passes, partitioner=[{', '.join(partitioners)}])",
    )


def _gain(matches: list[Match], graph: Context, target: Target) -> float | None:
    """Beyond that of the fixes that the file can take."""
    forecast, speeds = graph.forecast, target.speeds
    if not forecast.nanoseconds or speeds is None:
        return None
    in_place, by_lowering = set[Node](), set[Node]()
    for match in (each for each in matches if each.fix or each.needs_lowering):
        nodes = {each for node in match.nodes for each in guard_nodes(node)} or set(match.nodes)
        if match.fix:
            nodes |= set(changed_nodes(match.fix.edits)[1])
        elif not match.nodes:  # the whole program goes to the backend
            nodes = {node for node in graph if node.op in HEAVY}
        (by_lowering if match.needs_lowering else in_place).update(nodes)
    before = forecast.nanoseconds - forecast.time_of(in_place)
    heavy = (node for node in by_lowering if node.op in HEAVY)
    delegated = sum(cost_model.multiply_adds(n) * speeds.of(n.operator.name) for n in heavy)
    after = before - forecast.time_of(by_lowering - in_place) + delegated
    return before / max(after, speeds.call)
