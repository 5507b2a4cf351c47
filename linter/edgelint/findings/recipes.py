"""Says how to lower a model again, for the findings that no fix in place covers."""

import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgelint.results import Relowering
from edgelint_passes.analysis.softmax_guards import guard_nodes
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.editing.edits import Record
from edgelint_passes.editing.fix import Grade
from edgelint_passes.editing.preview import changed_nodes
from edgelint_passes.engine.walk import Located
from edgelint_passes.ir import Model, Node, Op, Program
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match
from edgelint_passes.targets.catalogue import CPU, GENERIC
from edgelint_passes.targets.target import Target


class Recipes(NamedTuple):
    """`--relower` makes no unsafe fix, so a finding with one is told of the script alone."""

    usual: Relowering
    with_unsafe_fixes: Relowering

    def of(self, match: Match) -> Relowering | None:
        recipe = self.with_unsafe_fixes if _is_unsafe(match) else self.usual
        return recipe if _needs_lowering(match) else None


def _is_unsafe(match: Match) -> bool:
    return bool(match.fix and match.fix.grade is Grade.UNSAFE)


def _needs_lowering(match: Match) -> bool:
    """Whether only lowering again fixes the match. Integer I/O has a pass of its own."""
    edits = match.fix.edits if match.fix else ()
    return match.needs_lowering and not any(isinstance(edit, Record) for edit in edits)


def recipes_for(
    found: Sequence[Located], graphs: Mapping[Program, Context], target: Target, path: str
) -> Recipes | None:
    matches = [located.match for located in found if _needs_lowering(located.match)]
    if not matches:
        return None
    from edgelint_passes.lowering.recovery import why_not_recoverable

    model: Model = next(iter(graphs.values())).model
    is_recoverable = why_not_recoverable(model) is None
    if target is GENERIC:
        lacks_one = is_recoverable or any(match.rule == "not-delegated" for match in matches)
        has_one = any(program.delegate_calls for program in graphs)
        target = GENERIC.most_used if lacks_one else GENERIC if has_one else CPU
    code = _code(target, sorted({match.rule for match in matches if _is_unsafe(match)}))
    with_unsafe_fixes = Relowering(code, *_gain(found, graphs, target))
    if not is_recoverable:
        return Recipes(with_unsafe_fixes, with_unsafe_fixes)
    words = ["edgelint", "--fix", "--relower"]
    words += [] if target is GENERIC.most_used else ["--target", target.name]
    command = shlex.join([*words, f"./{path}" if path.startswith("-") else path])
    others = [located for located in found if not _is_unsafe(located.match)]
    return Recipes(Relowering(code, *_gain(others, graphs, target), command), with_unsafe_fixes)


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


def _gain(
    found: Sequence[Located], graphs: Mapping[Program, Context], target: Target
) -> tuple[float | None, int | None]:
    """The estimated speedup of calling each method once, and the length that it is for."""
    from edgelint_passes.lowering.recovery import usual_lengths
    from edgelint_passes.rules.lowered.after_lowering import AfterLowering

    before, after, length = 0.0, 0.0, None
    for program, graph in graphs.items():
        lengths = usual_lengths(program) if program.pte else {}
        chosen = {f"<={bound}": usual for bound, usual in lengths.items()} or None
        if target.speeds is None or (time := graph.forecast.nanoseconds_at(chosen)) is None:
            return None, None
        removed = {node for item in found for node in _removed_by(item.match)}
        before += time
        after += AfterLowering(graph, target, chosen).total(removed) if time else 0
        length = length or next(iter(lengths.values()), None)
    return before / after if after else None, length


def _removed_by(match: Match) -> set[Node]:
    if guards := {guard for node in match.nodes for guard in guard_nodes(node)}:
        return guards
    if match.fix:
        return set(changed_nodes(match.fix.edits)[1])
    inside = (node for node in match.nodes if node.delegate_call and match.needs_lowering)
    return {node for node in inside if node.op not in (*HEAVY, Op.MAX_POOL)}
