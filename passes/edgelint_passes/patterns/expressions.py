"""The expressions from which a pattern is built."""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import partial
from typing import Any

from edgelint_passes.ir import Node, Op, Value

Operands = list[tuple[int | str, Any]]  # a position or a name, and an expression or a literal
_MAX_CHAIN = 16


class Bindings:
    """What a match has found: the argument for each name, and the nodes."""

    def __init__(self, names: dict[str, Any], nodes: tuple[Node, ...]) -> None:
        self.names = names
        self.nodes = nodes  # from the last one back: each comes before those that it reads

    def __getitem__(self, name: str) -> Any:
        """What the name matched, or None if it is in a branch that was not taken."""
        return self.names.get(name)

    def node(self, name: str) -> Node:
        """The producer of the value that the name matched."""
        producer: Node = self.names[name].producer
        return producer


class Expression:
    """`bind(argument, bound)` gives `bound`, extended, for each way that the argument matches."""

    def __init__(self, bind: Callable[[Any, Bindings], Iterable[Bindings]]) -> None:
        self.bind = bind

    def where(self, holds: Callable[[Any], object]) -> "Expression":
        return Expression(lambda arg, bound: (way for way in self.bind(arg, bound) if holds(arg)))

    def __or__(self, other: "Expression") -> "Expression":
        def bind(argument: Any, bound: Bindings) -> Iterator[Bindings]:
            yield from self.bind(argument, bound)
            yield from other.bind(argument, bound)

        return Expression(bind)

    def __and__(self, other: "Expression") -> "Expression":
        """`name & relu(x)` gives the result of that relu a name."""

        def bind(argument: Any, bound: Bindings) -> Iterator[Bindings]:
            for extended in self.bind(argument, bound):
                yield from other.bind(argument, extended)

        return Expression(bind)

    def __add__(self, other: Any) -> "Expression":
        return call(Op.ADD)(self, other, alpha=1) | call(Op.ADD)(other, self, alpha=1)

    def __mul__(self, other: Any) -> "Expression":
        return call(Op.MUL)(self, other) | call(Op.MUL)(other, self)

    def __truediv__(self, other: Any) -> "Expression":
        return call(Op.DIV)(self, other)


class Var(Expression):
    """Any argument, and the same one wherever it is used."""

    def __init__(self, name: str) -> None:
        super().__init__(partial(_bind_name, name))


def call(*ops: Op) -> Callable[..., Expression]:
    """`call(Op.PAD)(x, value=0)` matches a pad's result. Omitted arguments match anything."""

    def expression(*positional: Any, **named: Any) -> Expression:
        operands: Operands = [*enumerate(positional), *named.items()]
        return Expression(partial(_bind_call, frozenset(ops), operands))

    return expression


def chain(*ops: Op) -> Callable[[Expression], Expression]:
    """Any number of these operators in a row, each on the first argument of the next."""
    return lambda start: Expression(partial(_bind_chain, frozenset(ops), start))


def maybe(*ops: Op) -> Callable[[Expression], Expression]:
    return lambda operand: call(*ops)(operand) | operand


def _bind_name(name: str, argument: Any, bound: Bindings) -> Iterator[Bindings]:
    if name not in bound.names:
        yield Bindings({**bound.names, name: argument}, bound.nodes)
    elif bound.names[name] == argument:
        yield bound


def _bind_call(ops: Set[Op], operands: Operands, arg: Any, bound: Bindings) -> Iterator[Bindings]:
    node = arg.producer if type(arg) is Value else None
    if node is not None and node.op in ops:
        nodes = bound.nodes if node in bound.nodes else (*bound.nodes, node)
        yield from _bind_operands(operands, node, Bindings(bound.names, nodes))


def _bind_operands(operands: Operands, node: Node, bound: Bindings) -> Iterator[Bindings]:
    if not operands:
        yield bound
        return
    place, wanted = operands[0]
    names = [place] if isinstance(place, str) else list(node.args)[place : place + 1]
    given = node.args.get(names[0]) if names else None
    if isinstance(wanted, Expression):
        for extended in wanted.bind(given, bound):
            yield from _bind_operands(operands[1:], node, extended)
    elif given == wanted:
        yield from _bind_operands(operands[1:], node, bound)


def _bind_chain(ops: Set[Op], start: Expression, arg: Any, bound: Bindings) -> Iterator[Bindings]:
    for _ in range(_MAX_CHAIN + 1):
        yield from start.bind(arg, bound)
        node = arg.producer if type(arg) is Value else None
        if node is None or node.op not in ops:
            return
        arg, bound = node.input, Bindings(bound.names, (*bound.nodes, node))


ANY = Expression(lambda argument, bound: [bound])
cast, permute = call(Op.CAST), call(Op.PERMUTE)
quantize, dequantize = call(Op.QUANTIZE), call(Op.DEQUANTIZE)
