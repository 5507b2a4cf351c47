"""Turns a cure into a fix, if the forecast expects it to deploy."""

from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.edits import Insert
from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir.inference import CannotBuildError
from edgelint_passes.ir.model import Dialect
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix


def cured(problem: Problem, graph: Context) -> Fix | None:
    node = problem.node
    if graph.program.is_lowered or not node.outputs or graph.aliasing.switches_mode:
        return None
    if not node.operator.is_known:  # its arguments may be any
        return None
    # Few models fail, so a check does not wait for these.
    from edgelint_passes.rewrites.catalogue import cures_for
    from edgelint_passes.rewrites.speller import Speller

    for cure in cures_for(node, problem.failure):
        build = Speller(graph, node)
        try:
            edits = cure(node, build) or []
        except CannotBuildError:
            continue
        ahead = {each.producer for value in build.to_store for each in ancestry(value)}
        added = [each.node for each in edits if type(each) is Insert and each.node not in ahead]
        is_too_high = graph.dialect is Dialect.EDGE and any(
            each.operator.aliases
            or ("decomposes" in each.operator.flags and "portable" not in each.operator.flags)
            for each in added
        )
        if edits and not is_too_high and not any(map(graph.forecast.would_fail, added)):
            edits = build.storing(edits)
            if build.risk:
                return Fix.unsafe(edits, build.risk)
            return Fix.rounding(edits) if build.rounds else Fix.safe(edits)
    return None
