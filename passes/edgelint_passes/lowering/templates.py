"""Decomposes one call into edge operators, once for all the nodes that repeat it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from edgelint_passes.editing.builder import Builder, TooLongError
from edgelint_passes.ir import Node, Value
from edgelint_passes.lowering.edge_node import EdgeNode, edge_nodes_of
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.lowering.to_edge import edge_steps

_MAX_DEPTH = 12


class Slot(int):
    """A place among a template's values: its inputs, and then the results of its steps."""


class Step(NamedTuple):
    like: EdgeNode
    slots: list[tuple[str, int]]  # the arguments that are one value
    lists: list[tuple[str, list[Any]]]  # and those that hold several, each a Slot
    if_not_kept: Node | None  # where the backend decides for each node whether it stays whole


class Template(NamedTuple):
    steps: list[Step]
    results: list[int | Value]  # slots, or constants


def with_values(args: dict[str, Any], replace: Callable[[Value], Any]) -> dict[str, Any]:
    def replaced(argument: Any) -> Any:
        if type(argument) is list:
            return [replace(item) if type(item) is Value else item for item in argument]
        return replace(argument) if type(argument) is Value else argument

    return {name: replaced(argument) for name, argument in args.items()}


def placeholder_like(value: Value) -> Value:
    copy = Value(value.name, value.type, value.requires_grad)
    copy.role, copy.size, copy.state_name = value.role, value.size, value.state_name
    return copy


class Decomposer:
    """Builds the template of a call. `may_keep` tells which operators a backend may keep whole."""

    def __init__(self, may_keep: Callable[[str], bool], runtime: Runtime, is_edge: bool) -> None:
        self._may_keep, self._runtime, self._is_edge = may_keep, runtime, is_edge
        self._final: list[tuple[EdgeNode, bool]] = []
        self._may_unroll = True

    def template_of(self, node: Node, may_be_kept: bool, may_unroll: bool) -> Template:
        inputs: list[Value] = []

        def new_input(value: Value) -> Value:
            inputs.append(placeholder_like(value))
            return inputs[-1]

        outputs = list(map(placeholder_like, node.outputs))
        call = EdgeNode(node.operator, with_values(node.args, new_input), outputs, node)
        self._final, self._may_unroll = [], may_unroll
        try:
            results = self._decompose(call, 0, may_be_kept)
        except TooLongError:
            call.unknown_reason = (
                f"what {node.operator.title} becomes, as it is too long to unroll here"
            )
            self._final, results = [(call, False)], outputs
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            # Arguments that no decomposition here foresees, or that torch itself would refuse.
            call.unknown_reason = f"how {node.operator.title} decomposes with these arguments"
            self._final, results = [(call, False)], outputs
        return self._template(inputs, results)

    def _decompose(self, call: EdgeNode, depth: int, may_be_kept: bool = True) -> list[Value]:
        is_kept = may_be_kept and not self._is_edge and self._may_keep(call.operator.full_name)
        if is_kept or self._is_edge:
            self._final.append((call, is_kept))
            return call.outputs
        if depth > _MAX_DEPTH:
            raise ValueError("it decomposes without end")
        from edgelint_passes.lowering.decompositions.catalogue import decomposition_of

        build, decompose = Builder(call), decomposition_of(call)
        if not self._may_unroll:
            build.max_unrolled = 1
        found = decompose(call, build) if decompose else None
        if found is not None:
            return self._expand(build, found, lambda inner: self._decompose(inner, depth + 1))
        build = Builder(call)
        return self._expand(build, edge_steps(call, build, self._runtime), self._finish)

    def _expand(
        self, build: Builder, made: Value | Iterable[Value], take: Callable[[EdgeNode], list[Value]]
    ) -> list[Value]:
        """Passes each built node through `take`, and returns what `made` has become."""
        same: dict[Value, Value] = {}
        for inner in edge_nodes_of(build.nodes):
            inner.args = with_values(inner.args, lambda value: same.get(value, value))
            same.update(zip(inner.outputs, take(inner), strict=False))
        return [same.get(value, value) for value in ([made] if isinstance(made, Value) else made)]

    def _finish(self, node: EdgeNode) -> list[Value]:
        self._final.append((node, False))
        return node.outputs

    def _template(self, inputs: list[Value], results: list[Value]) -> Template:
        made = (value for node, _ in self._final for value in node.outputs)
        slots = {value: Slot(place) for place, value in enumerate((*inputs, *made))}
        steps = []
        for node, is_kept in self._final:
            args = with_values(node.args, lambda value: slots.get(value, value)).items()
            single = [(name, int(argument)) for name, argument in args if type(argument) is Slot]
            lists = [(n, a) for n, a in args if type(a) is list and Slot in map(type, a)]
            steps.append(Step(_as_lowered(node), single, lists, node if is_kept else None))
        return Template(steps, [slots.get(result, result) for result in results])


def _as_lowered(node: EdgeNode) -> EdgeNode:
    """A copy with contiguous tensors, as edge graphs have no views. layouts.py sets the rest."""

    def packed(value: Value) -> Value:
        if value.is_stored and not value.name:  # a number that became a constant
            return value
        copy = placeholder_like(value)
        copy.type = value.type.packed() if value.is_tensor else value.type
        return copy

    args, outputs = with_values(node.args, packed), list(map(packed, node.outputs))
    like = EdgeNode(node.operator, args, outputs, node.origin)
    like.is_approximate, like.unknown_reason = node.is_approximate, node.unknown_reason
    return like
