from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import Edit, Insert, SetArgument, replace, replay
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node, Value
from edgelint_passes.operators import RESHAPES
from edgelint_passes.rule import Rule

_BETWEEN = (*RESHAPES, "permute", "expand", "repeat", "clone")
_MAX_STEPS = 16


class MatmulQdqLayout(Rule):
    """Views or copies between a matrix product and its dequantize or quantize nodes.

    Decomposing a quantized `matmul` gives `dq, expand, view, bmm, view, q`. Ethos-U and QNN take
    the product as an integer one only if dq and q touch it, so the fix reshapes the integers:
    `expand, view, dq, bmm, q, view`. Other readers keep what they had.

    The same move splits XNNPACK's delegates, so without a `--target` the fix is unsafe.
    """

    name = "matmul-qdq-layout"
    roots = ("mm", "bmm")
    advice = "reshape the operands to three dimensions and call torch.bmm before you quantize"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        before = {name: _path_from_dequantize(node.args[name], graph) for name in ("self", "mat2")}
        if not all(before.values()):
            return None
        before = {name: path for name, path in before.items() if len(path) > 1}
        after = _paths_to_quantize(node.output)
        paths = [*before.values(), *after]
        if not paths:
            return None
        message = f"{node.operator.title} is kept apart from its quantize and dequantize nodes"
        if not all(graph.is_intact(*path) and _can_swap(path) for path in paths):
            return self.finding(node, message)
        edits = [edit for name, path in before.items() for edit in _sink(path, node, name)]
        edits += [edit for path in after for edit in _hoist(path)]
        risk = "it splits XNNPACK's delegates" if graph.target == "generic" else None
        return self.finding(node, message, Fix(edits, risk))


def _path_from_dequantize(operand: Value, graph: Analysed) -> list[Node]:
    path: list[Node] = []
    while (step := operand.made_by(*_BETWEEN)) and len(path) < _MAX_STEPS:
        path.insert(0, step)
        operand = step.input
    start = quantization.dequantized_by(operand) if path else operand.made_by("dequantize")
    # Backends recognize a decomposed Linear by the permute of its weight.
    is_linear = any(step.op == "permute" for step in path) and operand in graph.constants
    return [start, *path] if start and not is_linear else []


def _paths_to_quantize(product: Value) -> list[list[Node]]:
    found, paths = [], [[step] for step in product.users if step.op in _BETWEEN]
    for path in paths:
        reached = path[-1].output
        for user in [] if reached.pinned or len(path) > _MAX_STEPS else reached.users:
            if user.op in _BETWEEN and user.input is reached:
                paths.append([*path, user])
            elif user.op == "quantize" and quantization.parameters(user) and user.output.users:
                found.append([*path, user])
    return [path for path in found if path[0].input is product]


def _can_swap(path: list[Node]) -> bool:
    """The views get the strides that they had only if the conversion keeps strides."""
    convert = path[0] if path[0].op == "dequantize" else path[-1]
    return convert.input.type.same_layout(convert.output.type) and not path[-1].output.pinned


def _on_codes(steps: list[Node], codes: Value) -> list[Node]:
    nodes: list[Node] = []
    for step in steps:
        source = nodes[-1].output if nodes else codes
        nodes.append(replay(step, source, step.output.type._replace(dtype=codes.dtype)))
    return nodes


def _sink(path: list[Node], product: Node, operand: str) -> list[Edit]:
    dequantize, *steps = path
    moved = _on_codes(steps, dequantize.input)
    moved.append(replay(dequantize, moved[-1].output, steps[-1].output.type.densified()))
    return [
        *(Insert(new, product) for new in moved),
        SetArgument(product, operand, moved[-1].output),
    ]


def _hoist(path: list[Node]) -> list[Edit]:
    *steps, quantize = path
    product = steps[0].input
    moved = replay(quantize, product, product.type._replace(dtype=quantize.output.dtype))
    return replace(quantize, moved, *_on_codes(steps, moved.output))
