"""The guard that decomposed attention puts around its softmax.

where(~(scores != -inf).any(-1, keepdim=True), zeros, softmax(scores, -1))
"""

import math

from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import Program
from edgelint_passes.ir.op import Op

_FILLS = (Op.FULL, Op.FULL_LIKE, Op.SCALAR_TENSOR, Op.ZEROS_LIKE)


def condition_nodes(where: Node) -> list[Node]:
    """The four nodes of the condition, from the last to the first. Empty if it is no guard."""
    if (
        where.op is not Op.WHERE
        or len(where.args) != 3
        or not isinstance(where.args["other"], Value)
    ):
        return []
    path, value = [], where.input
    for op in (Op.LOGICAL_NOT, Op.ANY, Op.LOGICAL_NOT, Op.EQ):
        step = value.made_by(op)
        if step is None:
            return []
        path.append(step)
        value = step.input
    is_by_row = path[1].args.get("dim") in (-1, len(value.shape) - 1) and path[1].args["keepdim"]
    return path if is_by_row and path[3].args.get("other") == -math.inf else []


def guarded_scores(where: Node) -> Value | None:
    """Also where the softmax is out of sight, inside a delegate."""
    path = condition_nodes(where)
    return path[3].input if path else None


def guard_nodes(where: Node) -> list[Node]:
    path = condition_nodes(where)
    zeros = where.inputs[1].made_by(*_FILLS) if path else None
    return [where, *path, *filter(None, [zeros])] if path else []


def skipped_nodes(program: Program) -> set[Node]:
    """The guards of a .pte that a fix has put behind a jump, and that seldom run."""
    wheres = (node for node in program.graph if node.op is Op.WHERE) if program.shipped else ()
    return {each for node in wheres if node.operator.writes for each in guard_nodes(node)}


def usual_kernels(program: Program) -> list[Node]:
    skipped = skipped_nodes(program)
    return [node for node in program.nodes if node.operator.is_kernel and node not in skipped]
