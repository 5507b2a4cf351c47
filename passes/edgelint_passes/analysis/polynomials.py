"""Elementwise arithmetic as a polynomial, so that it does not matter how it was written."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import Node, Op, Value

Polynomial = dict[tuple[int, ...], float]  # by the power of each variable
ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POW, Op.SQUARE)
_MAX_NODES, _MAX_TERMS = 16, 16


class Expansion:
    """Expands values into polynomials. `nodes` collects the nodes that it has expanded."""

    def __init__(self, variables: Sequence[Value], graph: AnalysedGraph) -> None:
        self._variables, self._graph = variables, graph
        self.nodes: list[Node] = []

    def of(self, argument: Any) -> Polynomial | None:
        if any(argument is variable for variable in self._variables):
            return {tuple(int(argument is variable) for variable in self._variables): 1}
        if not isinstance(argument, Value) or not argument.shape:
            bounds = self._graph.range_of(argument)
            is_a_number = bounds.low == bounds.high and not bounds.nan
            return {(0,) * len(self._variables): bounds.low} if is_a_number else None
        node = argument.made_by(*ARITHMETIC)
        if node is None or len(self.nodes) >= _MAX_NODES or node.args.get("rounding_mode"):
            return None
        has_same_type = argument.type[:2] == self._variables[0].type[:2]  # dtype and shape
        if not has_same_type or not self._graph.can_read_later(argument, node):
            return None
        self.nodes.append(node)
        return self._of_node(node)

    def _of_node(self, node: Node) -> Polynomial | None:
        left, exponent = self.of(node.input), node.args.get("exponent", 2)
        if node.op in (Op.POW, Op.SQUARE):
            if not left or exponent not in (2, 3) or not (square := _product(left, left)):
                return None
            return _product(square, left) if exponent == 3 else square
        right = self.of(node.args["other"]) if left else None
        if not left or not right or node.args.get("alpha", 1) != 1:
            return None
        if node.op is Op.MUL:
            return _product(left, right)
        if node.op is Op.DIV:
            (powers, divisor), *others = right.items()
            is_a_number = divisor and not others and not any(powers)
            return {key: factor / divisor for key, factor in left.items()} if is_a_number else None
        sign = 1 if node.op is Op.ADD else -1
        return {key: left.get(key, 0) + sign * right.get(key, 0) for key in left | right}


def _product(left: Polynomial, right: Polynomial) -> Polynomial | None:
    terms: Polynomial = defaultdict(float)
    for first, a in left.items():
        for second, b in right.items():
            terms[tuple(m + n for m, n in zip(first, second, strict=True))] += a * b
    return dict(terms) if len(terms) <= _MAX_TERMS else None
