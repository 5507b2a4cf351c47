"""The guard that decomposed attention puts around its softmax.

where(~(scores != -inf).any(-1, keepdim=True), zeros, softmax(scores, -1))
"""

import math

from edgelint_passes.ir import Node, Op, Program, Value
from edgelint_passes.patterns.expressions import ANY, Expression, Var, call
from edgelint_passes.patterns.matcher import lookthrough

_FILLS = (Op.FULL, Op.FULL_LIKE, Op.SCALAR_TENSOR, Op.ZEROS_LIKE)


@lookthrough
def guard(scores: Var, is_open: Var) -> Expression:
    negated = call(Op.LOGICAL_NOT)
    is_finite = negated(call(Op.EQ)(scores, -math.inf))
    by_row = is_open & call(Op.ANY)(is_finite, keepdim=True)
    return call(Op.WHERE)(negated(by_row), other=ANY.where(lambda other: type(other) is Value))


def condition_nodes(where: Node) -> list[Node]:
    """The four nodes of the condition, from the last to the first. Empty if it is no guard."""
    found = guard.at(where) if where.op is Op.WHERE else None
    if found is None:
        return []
    is_by_row = found.node("is_open").args.get("dim") in (-1, len(found["scores"].shape) - 1)
    return list(found.nodes[1:]) if is_by_row else []


def guarded_scores(where: Node) -> Value | None:
    """The scores that a guard tests, even if their softmax is inside a delegate."""
    path = condition_nodes(where)
    return path[3].input if path else None


def guard_nodes(where: Node) -> list[Node]:
    path = condition_nodes(where)
    zeros = where.inputs[1].made_by(*_FILLS) if path else None
    return [where, *path, *filter(None, [zeros])] if path else []


def skipped_nodes(program: Program) -> set[Node]:
    """The guards of a .pte that a fix has put behind a jump, and that seldom run."""
    wheres = (node for node in program.graph if node.op is Op.WHERE) if program.pte else ()
    return {node for where in wheres if where.operator.writes for node in guard_nodes(where)}


def usual_nodes(program: Program) -> list[Node]:
    skipped = skipped_nodes(program)
    return [node for node in program.nodes if node not in skipped]
