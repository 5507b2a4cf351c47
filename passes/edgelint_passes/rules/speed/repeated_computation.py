from typing import Any

from edgelint_passes.editing.edits import Redirect, Remove
from edgelint_passes.ir import CONVERSIONS, MOVES, Dialect, Node, Op, Value
from edgelint_passes.rules.rule import EVERY_OPERATOR, Context, Fix, FixKind, Match, Rule, Variant
from edgelint_passes.targets.catalogue import is_matched_in_patterns
from edgelint_passes.targets.costs import Pattern

MAX_BYTES = 2**20


class _FirstCalls(dict[tuple[Any, ...], Node]):
    """The first node seen for each operator and arguments."""


class RepeatedComputation(Rule):
    """The same operator on the same arguments, a second time.

    Each layer of a transformer turns the one attention mask into floats anew. The fix keeps the
    first result, if that is at most 1 MiB, since it then stays in memory until its last use.
    In a .pte it also keeps a larger one that is still in memory when the second is computed.

    It looks at edge graphs, and leaves alone what backends match patterns on: views, quantize and
    dequantize nodes with their neighbours, and the operators that a partitioner is known to take.
    """

    name = "repeated-computation"
    usual = Variant(Pattern.REPEATED_OPERATOR)
    fix_kind = FixKind.MERGE
    roots = EVERY_OPERATOR
    advice = "compute it once, and pass it to each layer"

    def check(self, node: Node, graph: Context) -> Match | None:
        if graph.dialect is not Dialect.EDGE:
            return None
        operator, earlier = node.operator, graph.memory(_FirstCalls)
        if node.op in (Op.JUMP, Op.LABEL):  # what came before may have been another branch
            earlier.clear()
        if node.op in MOVES or is_matched_in_patterns(operator):
            return None
        if not operator.is_pure or operator.results != 1 or not operator.is_kernel:
            return None
        result = node.output
        if not result.type.is_static or _is_near_quantization(node):
            return None
        key = (operator, *map(_identity, node.args.values()))
        first = earlier.get(key)
        if first is None or first.removed:
            earlier[key] = node
            return None
        # Lowering may reorder the nodes. After it, what is alive anyway costs no more memory.
        is_alive = any(user.position > node.position for user in first.output.users)
        if result.type.nbytes > MAX_BYTES and not (graph.program.is_lowered and is_alive):
            return None
        if not all(graph.can_read_later(value, first) for value in node.inputs):
            return None
        if first.output.must_stay or not graph.can_replace(first.output, result, since=first):
            return None
        fix = Fix.safe([Redirect(result, first.output), Remove(node)])
        return self.match(node, f"{operator.title} computes the same {result.type} again", fix)


def _identity(argument: Any) -> Any:
    if isinstance(argument, list):
        return tuple(map(_identity, argument))
    return argument if isinstance(argument, Value) else repr(argument)  # 1 is not 1.0, nor 0.0 -0.0


def _is_near_quantization(node: Node) -> bool:
    neighbours = [node, *node.output.users, *filter(None, (x.producer for x in node.inputs))]
    return any(near.op in CONVERSIONS or "qparams" in near.operator.name for near in neighbours)
