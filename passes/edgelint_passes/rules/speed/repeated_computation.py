from typing import Any

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import Redirect, Remove
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node, Value
from edgelint_passes.model import Dialect
from edgelint_passes.operators import EVERY_OPERATOR, MOVES
from edgelint_passes.rule import Rule

MAX_BYTES = 2**20


class RepeatedComputation(Rule):
    """The same operator on the same arguments, a second time.

    Each layer of a transformer turns the one attention mask into floats anew. The fix keeps the
    first result, if that is at most 1 MiB, since it then stays in memory until its last use.

    It looks at edge graphs, and leaves alone what backends match patterns on: views, quantize and
    dequantize nodes with their neighbours, and the operators that XNNPACK takes.
    """

    name = "repeated-computation"
    roots = (EVERY_OPERATOR,)
    advice = "compute it once, and pass it to each layer"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        operator = node.operator
        if node.op == "jump":  # in a .pte, what came before may have been another branch
            graph.seen.clear()
        if "xnnpack" in operator.flags or graph.dialect is not Dialect.EDGE or node.op in MOVES:
            return None
        if not operator.is_pure or operator.results != 1 or not operator.is_kernel:
            return None
        result = node.output
        if (
            not result.type.is_static
            or result.type.nbytes > MAX_BYTES
            or _is_near_quantization(node)
        ):
            return None
        key = (operator, *map(_identity, node.args.values()))
        first = graph.seen.get(key)
        if first is None or first.removed:
            graph.seen[key] = node
            return None
        if not all(graph.can_read_later(value, first) for value in node.inputs):
            return None
        if first.output.pinned or not graph.can_stand_in(first.output, result, since=first):
            return None
        fix = Fix.safe([Redirect(result, first.output), Remove(node)])
        return self.finding(node, f"{operator.title} computes the same {result.type} again", fix)


def _identity(argument: Any) -> Any:
    if isinstance(argument, list):
        return tuple(map(_identity, argument))
    return argument if isinstance(argument, Value) else repr(argument)  # 1 is not 1.0, nor 0.0 -0.0


def _is_near_quantization(node: Node) -> bool:
    neighbours = [node, *node.output.users, *filter(None, (each.producer for each in node.inputs))]
    return any(each.op in ("quantize", "dequantize") or "qparams" in each.op for each in neighbours)
