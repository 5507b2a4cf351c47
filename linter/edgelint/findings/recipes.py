"""Builds one script that lowers a model again, for the findings that no in-place fix covers."""

from collections.abc import Mapping, Sequence

from edgelint.results import Relowering
from edgelint_passes.analysis.softmax_guards import guard_nodes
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
    """Whether only lowering again fixes the match. Integer I/O has a pass of its own."""
    edits = match.fix.edits if match.fix else ()
    return match.needs_lowering and not any(isinstance(edit, Record) for edit in edits)


def recipe_for(
    found: Sequence[Located], graphs: Mapping[Program, Context], target: Target
) -> Relowering | None:
    matches = [located.match for located in found if needs_the_recipe(located.match)]
    if not matches:
        return None
    if target is GENERIC:
        lacks_one = any(match.rule == "not-delegated" for match in matches)
        has_one = any(program.delegate_calls for program in graphs)
        target = GENERIC.most_used if lacks_one else GENERIC if has_one else CPU
    unsafe = sorted({m.rule for m in matches if m.fix and m.fix.grade is Grade.UNSAFE})
    gains = []
    for program, graph in graphs.items():
        own = [located.match for located in found if located.program in (program, None)]
        gains.append(_gain(own, graph, target))
    return Relowering(_code(target, unsafe), max(filter(None, gains), default=None))


def _code(target: Target, unsafe: list[str]) -> tuple[str, ...]:
    options = f", extend_safe_fixes={unsafe}".replace("'", '"') if unsafe else ""
    arguments = f'"{target.name}", methods=program, rounding_fixes=True{options}'
    imports, partitioners = [], []
    for member in target.lowered_by:
        if not member.delegate and member is not GENERIC:
            continue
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
    """The estimated speedup from lowering again, beyond that of the in-place fixes."""
    forecast, speeds = graph.forecast, target.speeds
    if not forecast.nanoseconds or speeds is None:
        return None
    in_place, by_lowering = set[Node](), set[Node]()
    for match in (match for match in matches if match.fix or match.needs_lowering):
        nodes = {guard for node in match.nodes for guard in guard_nodes(node)} or set(match.nodes)
        if match.fix:
            nodes |= set(changed_nodes(match.fix.edits)[1])
        elif not match.nodes:  # the whole program goes to the backend
            nodes = {node for node in graph if node.op in HEAVY}
        (by_lowering if match.needs_lowering else in_place).update(nodes)
    before = forecast.nanoseconds - forecast.time_of(in_place)
    heavy = [(node, node.operator.name) for node in by_lowering if node.op in HEAVY]
    delegated = sum(cost_model.multiply_adds(node) * speeds.of(name) for node, name in heavy)
    after = before - forecast.time_of(by_lowering - in_place) + delegated
    return before / max(after, speeds.call)
