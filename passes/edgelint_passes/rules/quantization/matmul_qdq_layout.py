from edgelint_passes.analysis import quantization
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import SetArgument
from edgelint_passes.ir import RESHAPES, Node, Op, Value
from edgelint_passes.patterns.expressions import (
    ANY,
    Expression,
    Var,
    call,
    chain,
    dequantize,
    quantize,
)
from edgelint_passes.patterns.matcher import lookthrough
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import Pattern

_BETWEEN = (*RESHAPES, Op.ELIDED_VIEW, Op.PERMUTE, Op.EXPAND, Op.REPEAT, Op.CLONE)
_NO_COPY = (Op.ELIDED_VIEW, Op.QUANTIZE, Op.DEQUANTIZE)
_MAX_REACHED = 256


@lookthrough
def moved_input() -> Expression:
    return chain(*_BETWEEN)(dequantize(ANY))


@lookthrough
def moved_product(product: Var) -> Expression:
    return quantize(call(*_BETWEEN)(chain(*_BETWEEN)(product & call(Op.MM, Op.BMM)())))


class MatmulQdqLayout(Rule):
    """Views or copies between a matrix product and its dequantize or quantize nodes.

    Decomposing a quantized `matmul` gives `dq, expand, view, bmm, view, q`. Ethos-U and QNN take
    the product as an integer one only if dq and q touch it, so the fix reshapes the integers:
    `expand, view, dq, bmm, q, view`. Other readers keep what they had.

    The same move splits XNNPACK's delegates, so without a `--target` the fix is unsafe.
    """

    name = "matmul-qdq-layout"
    usual = Variant(Pattern.VIEWS_AROUND_MATMUL, only_where_stated=True)
    roots = (Op.MM, Op.BMM)
    impact = Impact.DELEGATION
    fix_kind = FixKind.IN_PLACE
    advice = "reshape the operands to three dimensions and call torch.bmm before you quantize"

    def check(self, node: Node, graph: Context) -> Match | None:
        before = {name: _path_from_dequantize(node.args[name], graph) for name in ("self", "mat2")}
        if not all(before.values()):
            return None
        before = {name: path for name, path in before.items() if len(path) > 1}
        after = _paths_to_quantize(node)
        paths = [*before.values(), *after]
        if all(step.op in _NO_COPY for path in paths for step in path):
            return None
        message = f"{node.operator.title} is kept apart from its quantize and dequantize nodes"
        if not all(graph.has_no_later_write(*path) and _can_swap(path) for path in paths):
            return self.match(node, message)
        fix, edits = None, []
        with graph.builder(like=node) as build:
            for name, (first, *views) in before.items():
                operand = _in_turn([*views, first], first.input, build)
                edits += [*build.insert(before=node), SetArgument(node, name, operand)]
            for *views, last in after:
                edits += build.replace(last, _in_turn([last, *views], node.output, build))
            fix = Fix.safe(edits)
        return self.match(node, message, fix)


def _path_from_dequantize(operand: Value, graph: Context) -> list[Node]:
    found = moved_input.at(operand.producer) if operand.producer and not operand.must_stay else None
    if not found:
        return []
    start, *views = reversed(found.nodes)
    if views and not quantization.parameters(start):
        return []
    # Backends recognize a decomposed Linear by the permute of its weight.
    is_linear = any(step.op is Op.PERMUTE for step in views) and start.output in graph.constants
    return [] if is_linear else [start, *views]


def _paths_to_quantize(product: Node) -> list[list[Node]]:
    reached = list(product.output.users)
    for step in reached:
        reached += step.output.users if step.op in _BETWEEN and len(reached) < _MAX_REACHED else ()
    ends = (n for n in dict.fromkeys(reached) if quantization.parameters(n) and n.output.users)
    paths = filter(None, map(moved_product.at, ends))
    return [list(reversed(path.nodes[:-1])) for path in paths if path["product"] is product.output]


def _can_swap(path: list[Node]) -> bool:
    """Whether the views keep their strides when they swap places with the conversion."""
    convert = path[0] if path[0].op is Op.DEQUANTIZE else path[-1]
    return convert.input.type.same_layout(convert.output.type) and not path[-1].output.must_stay


def _in_turn(steps: list[Node], value: Value, build: Builder) -> Value:
    for step in steps:
        value = build.again(step, value)
    return value
