"""The words in which a pattern is written."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from edgelint_passes.ir import Node, Op, Value

_MAX_CHAIN = 16


class Bound(NamedTuple):
    """What a match has found so far."""

    names: dict[str, Any]
    nodes: tuple[Node, ...]  # each before those that it reads


class Expression:
    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        """Each way in which the argument fits."""
        raise NotImplementedError

    def where(self, holds: Callable[[Any], object]) -> "Expression":
        return _Where(self, holds)

    def __or__(self, other: "Expression") -> "Expression":
        return _Either(self, other)

    def __and__(self, other: "Expression") -> "Expression":
        """`name & relu(x)` gives the result of that relu a name."""
        return _Both(self, other)

    def __add__(self, other: Any) -> "Expression":
        return call(Op.ADD)(self, other, alpha=1) | call(Op.ADD)(other, self, alpha=1)

    def __mul__(self, other: Any) -> "Expression":
        return call(Op.MUL)(self, other) | call(Op.MUL)(other, self)

    def __truediv__(self, other: Any) -> "Expression":
        return call(Op.DIV)(self, other)


class Var(Expression):
    """Any argument, and the same one wherever it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        if self._name not in bound.names:
            yield Bound({**bound.names, self._name: argument}, bound.nodes)
        elif bound.names[self._name] == argument:
            yield bound


class _Anything(Expression):
    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        yield bound


ANY = _Anything()


def call(*ops: Op) -> Callable[..., Expression]:
    """`call(Op.PAD)(x, value=0)` is a result of a pad. Arguments that are left out may be any."""
    return lambda *operands, **named: _Call(frozenset(ops), [*enumerate(operands), *named.items()])


def chain(*ops: Op) -> Callable[[Expression], Expression]:
    """Any number of these operators in a row, each on the first argument of the next."""
    return lambda start: _Chain(frozenset(ops), start)


def maybe(*ops: Op) -> Callable[[Expression], Expression]:
    return lambda operand: call(*ops)(operand) | operand


class _Call(Expression):
    def __init__(self, ops: frozenset[Op], operands: list[tuple[int | str, Any]]) -> None:
        self._ops, self._operands = ops, operands

    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        node = argument.producer if type(argument) is Value else None
        if node is not None and node.op in self._ops:
            nodes = bound.nodes if node in bound.nodes else (*bound.nodes, node)
            yield from self._operands_from(0, node, Bound(bound.names, nodes))

    def _operands_from(self, first: int, node: Node, bound: Bound) -> Iterator[Bound]:
        if first == len(self._operands):
            yield bound
            return
        place, wanted = self._operands[first]
        names = [place] if isinstance(place, str) else list(node.args)[place : place + 1]
        given = node.args.get(names[0]) if names else None
        fits = wanted.bind(given, bound) if isinstance(wanted, Expression) else [bound]
        for each in fits if isinstance(wanted, Expression) or given == wanted else ():
            yield from self._operands_from(first + 1, node, each)


class _Chain(Expression):
    def __init__(self, ops: frozenset[Op], start: Expression) -> None:
        self._ops, self._start = ops, start

    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        for _ in range(_MAX_CHAIN + 1):
            yield from self._start.bind(argument, bound)
            node = argument.producer if type(argument) is Value else None
            if node is None or node.op not in self._ops:
                return
            argument, bound = node.input, Bound(bound.names, (*bound.nodes, node))


class _Where(Expression):
    def __init__(self, inner: Expression, holds: Callable[[Any], object]) -> None:
        self._inner, self._holds = inner, holds

    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        return (each for each in self._inner.bind(argument, bound) if self._holds(argument))


class _Either(Expression):
    def __init__(self, *choices: Expression) -> None:
        self._choices = choices

    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        for choice in self._choices:
            yield from choice.bind(argument, bound)


class _Both(Expression):
    def __init__(self, first: Expression, second: Expression) -> None:
        self._first, self._second = first, second

    def bind(self, argument: Any, bound: Bound) -> Iterator[Bound]:
        for each in self._first.bind(argument, bound):
            yield from self._second.bind(argument, each)


cast, permute = call(Op.CAST), call(Op.PERMUTE)
quantize, dequantize = call(Op.QUANTIZE), call(Op.DEQUANTIZE)
