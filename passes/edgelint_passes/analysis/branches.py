"""Finds the branches of `torch.cond` again among the jumps of a .pte.

jump to `otherwise` unless the condition holds
the first branch, which moves its results into place
jump to `end`
otherwise: the second branch, which moves its results to the same places
end:
"""

from typing import NamedTuple

from edgelint_passes.ir import Graph, Node, Op, Value

_MAX_DEPTH = 16


class Branches(NamedTuple):
    condition: Value | bool
    if_true: "Steps"
    if_false: "Steps"


Steps = list[Node | Branches]


class LoopError(ValueError):
    """The jumps form a loop, or nothing that `torch.cond` lowers to."""


def steps_of(graph: Graph) -> Steps:
    """A method's nodes, with `Branches` in the place of its jumps and labels."""
    nodes = list(graph)
    labels = {node.args["name"]: at for at, node in enumerate(nodes) if node.op is Op.LABEL}

    def between(at: int, end: int, depth: int) -> Steps:
        steps: Steps = []
        while at < end:
            node, at = nodes[at], at + 1
            if node.op is not Op.JUMP:
                steps += [] if node.op is Op.LABEL else [node]
                continue
            otherwise = labels[node.args["to"]]
            skip = nodes[otherwise - 1]
            is_a_skip = skip.op is Op.JUMP and skip.args["condition"] is False
            after = labels[skip.args["to"]] if is_a_skip else -1
            if not at < otherwise <= after <= end or depth > _MAX_DEPTH:
                raise LoopError
            first, second = (
                between(*s, depth + 1) for s in ((at, otherwise - 1), (otherwise, after))
            )
            # The fix of softmax-guard jumps over a guard where that would change nothing.
            steps += [Branches(node.args["condition"], first, second)] if first else second
            at = after
        return steps

    return between(0, len(nodes), 0)


def nodes_in(steps: Steps) -> list[Node]:
    nodes: list[Node] = []
    for step in steps:
        nodes += [step] if isinstance(step, Node) else nodes_in(step.if_true + step.if_false)
    return nodes
