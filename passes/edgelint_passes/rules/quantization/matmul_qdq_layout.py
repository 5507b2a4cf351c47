from edgelint_passes.analysis import quantization
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import RESHAPES, Op
from edgelint_passes.rewrite.builder import Builder
from edgelint_passes.rewrite.edits import SetArgument
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import Pattern

_BETWEEN = (*RESHAPES, Op.ELIDED_VIEW, Op.PERMUTE, Op.EXPAND, Op.REPEAT, Op.CLONE)
_NO_COPY = (Op.ELIDED_VIEW, Op.QUANTIZE, Op.DEQUANTIZE)
_MAX_STEPS = 16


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
    stays_a_warning = helps_once_lowered = True
    advice = "reshape the operands to three dimensions and call torch.bmm before you quantize"

    def check(self, node: Node, graph: Context) -> Match | None:
        before = {name: _path_from_dequantize(node.args[name], graph) for name in ("self", "mat2")}
        if not all(before.values()):
            return None
        before = {name: path for name, path in before.items() if len(path) > 1}
        after = _paths_to_quantize(node.output)
        paths = [*before.values(), *after]
        if all(step.op in _NO_COPY for path in paths for step in path):
            return None
        message = f"{node.operator.title} is kept apart from its quantize and dequantize nodes"
        if not all(graph.is_intact(*path) and _can_swap(path) for path in paths):
            return self.match(node, message)
        fix, edits = None, []
        with graph.builder(like=node) as build:
            for name, (dequantize, *views) in before.items():
                operand = _in_turn([*views, dequantize], dequantize.input, build)
                edits += [*build.insert(before=node), SetArgument(node, name, operand)]
            for *views, quantize in after:
                edits += build.replace(quantize, _in_turn([quantize, *views], node.output, build))
            fix = Fix.safe(edits)
        return self.match(node, message, fix)


def _path_from_dequantize(operand: Value, graph: Context) -> list[Node]:
    path: list[Node] = []
    while (step := operand.made_by(*_BETWEEN)) and len(path) < _MAX_STEPS:
        path.insert(0, step)
        operand = step.input
    start = quantization.dequantized_by(operand) if path else operand.made_by(Op.DEQUANTIZE)
    # Backends recognize a decomposed Linear by the permute of its weight.
    is_linear = any(step.op is Op.PERMUTE for step in path) and operand in graph.constants
    return [start, *path] if start and not is_linear else []


def _paths_to_quantize(product: Value) -> list[list[Node]]:
    found, paths = [], [[step] for step in product.users if step.op in _BETWEEN]
    for path in paths:
        reached = path[-1].output
        for user in [] if reached.pinned or len(path) > _MAX_STEPS else reached.users:
            if user.op in _BETWEEN and user.input is reached:
                paths.append([*path, user])
            elif user.op is Op.QUANTIZE and quantization.parameters(user) and user.output.users:
                found.append([*path, user])
    return [path for path in found if path[0].input is product]


def _can_swap(path: list[Node]) -> bool:
    """The views get the strides that they had only if the conversion keeps strides."""
    convert = path[0] if path[0].op is Op.DEQUANTIZE else path[-1]
    return convert.input.type.same_layout(convert.output.type) and not path[-1].output.pinned


def _in_turn(steps: list[Node], value: Value, build: Builder) -> Value:
    for step in steps:
        value = build.again(step, value)
    return value
