"""Replaces writes in place by new values, as torch does before it decomposes.

A write to a view becomes a new value of its base, and each view of that base is then taken anew.
"""

from collections.abc import Callable
from typing import Any

from edgelint_passes.analysis.shapes import order_of
from edgelint_passes.ir import MOVES, Node, Op, Operator, Value, operators
from edgelint_passes.lowering.templates import placeholder_like

_VIEWS = MOVES - {Op.CLONE, Op.FLIP, Op.REPEAT}
_PIECES = (Op.SLICE, Op.NARROW, Op.SPLIT, Op.SPLIT_WITH_SIZES, Op.CHUNK)
# Limits chains of views: each write recomputes the whole chain, and a file may hold any length.
_MAX_DEPTH = 16
Apply = Callable[[Node, list[Value], Node], list[Value]]


class Writes:
    def __init__(self, values: dict[Value, Value], apply: Apply) -> None:
        self._values, self._apply = values, apply
        self._same: dict[Value, Value] = {}  # the tensor that a result is, under another name
        self._bases: dict[Value, Value] = {}  # of each view
        self._depths: dict[Value, int] = {}
        self._counts: dict[Value, int] = {}  # a base's writes, and those that a view has seen

    def current(self, value: Value) -> Value:
        value = self._same.get(value, value)
        stale, view = [], value
        while view in self._bases and view.producer and self._is_stale(view):
            stale.append(view.producer)
            view = self._same.get(view.producer.input, view.producer.input)
        for node in reversed(stale):
            self._compute(node)
        return self._values[value]

    def add(self, node: Node) -> None:
        variant = functional_variant(node.operator)
        if variant is None or type(node.input) is not Value:
            return self._compute(node)
        given = {name: node.args[name] for name in node.args if name in variant.kinds}
        args = variant.defaults | given
        args[next(iter(variant.kinds))] = node.input  # `self` of dropout_ is `input` of dropout
        call = Node(node.name, variant, args, list(map(placeholder_like, node.outputs)), node.meta)
        results = self._apply(call, list(map(self.current, call.inputs)), node)
        target = self._same.get(node.input, node.input)
        if "reshapes" in node.operator.flags or node.op is Op.DETACH:
            return self._values.update(zip(node.outputs, results, strict=False))
        self._same.update(dict.fromkeys(node.outputs[:1], target))
        return self._write(target, results[0], node)

    def _is_stale(self, view: Value) -> bool:
        return self._counts.get(view, 0) != self._counts.get(self._bases[view], 0)

    def _compute(self, node: Node) -> None:
        inputs = list(map(self.current, node.inputs))
        results = self._apply(node, list(inputs), node)
        self._values.update(zip(node.outputs, results, strict=False))
        if not node.operator.aliases or not inputs:
            return
        source = self._same.get(node.inputs[0], node.inputs[0])
        depth = self._depths.get(source, 0) + 1
        if node.op in _VIEWS and depth <= _MAX_DEPTH:
            self._depths.update(dict.fromkeys(node.outputs, depth))
            base = self._bases.get(source, source)
            self._bases.update(dict.fromkeys(node.outputs, base))
            self._counts.update(dict.fromkeys(node.outputs, self._counts.get(base, 0)))
        elif results and results[0] is inputs[0]:
            self._same[node.output] = source

    def _write(self, target: Value, new: Value, origin: Node) -> None:
        while target in self._bases and target.producer:
            whole = self._same.get(target.producer.input, target.producer.input)
            undo = _undoing(target.producer, target, whole)
            inputs = [self.current(whole), new] if undo.inputs[1:] else [new]
            (new,), target = self._apply(undo, inputs, origin), whole
        self._values[target] = new
        self._counts[target] = self._counts.get(target, 0) + 1


def functional_variant(operator: Operator) -> Operator | None:
    """`add` for `add_`."""
    namespace, name, overload = [*operator.full_name.split("."), "", ""][:3]
    if not operator.writes or not name.endswith("_"):
        return None
    name = name.replace("__i", "__") if name.endswith("__") else name.removesuffix("_")
    variants = (operators.lookup(f"{namespace}.{name}.{last}") for last in (overload, "int", "p"))
    return next((variant for variant in variants if variant.is_known), None)


def _undoing(view: Node, piece: Value, whole: Value) -> Node:
    """The inverse of `view`: the call that rebuilds `whole` from the changed `piece`."""
    piece, dim = placeholder_like(piece), view.args.get("dim", 0)
    args: dict[str, Any]
    if view.op in _PIECES:
        full_name = "slice_scatter"
        args = {"self": whole, "src": piece, "dim": dim, "step": view.args.get("step", 1)}
    elif view.op in (Op.SELECT, Op.UNBIND):
        full_name, args = "select_scatter", {"self": whole, "src": piece, "dim": dim, "index": 0}
    elif view.op is Op.PERMUTE:
        order = order_of(view)
        full_name, args = "permute", {"self": piece, "dims": sorted(order, key=order.__getitem__)}
    else:
        size = [dim_size if isinstance(dim_size, int) else -1 for dim_size in whole.shape]
        full_name, args = "view", {"self": piece, "size": size}
    operator = operators.lookup(f"aten.{full_name}.default")
    return Node(view.name, operator, operator.defaults | args, [placeholder_like(whole)], view.meta)
