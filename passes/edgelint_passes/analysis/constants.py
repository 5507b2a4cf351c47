"""Which values are the same on every call."""

from edgelint_passes.analysis.aliasing import NEVER, Aliasing
from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.ir.model import Weights
from edgelint_passes.ir.op import MOVES, Op

_READS_ONLY_THE_SHAPE = (
    Op.FULL_LIKE,
    Op.ZEROS_LIKE,
    Op.ONES_LIKE,
    Op.NEW_FULL,
    Op.NEW_ZEROS,
    Op.NEW_ONES,
)
_MAX_STEPS = 256
_STEPS = ("floor", "ceil", "round", "trunc", "sign")
_EXACTLY_ROUNDED = MOVES.union(
    _READS_ONLY_THE_SHAPE,
    (Op.ABS, Op.ADD, Op.ARANGE, Op.CAST, Op.CAT, Op.CLAMP, Op.DIV, Op.FULL, Op.MASKED_FILL),
    (Op.MUL, Op.NEG, Op.ONES, Op.SCALAR_TENSOR, Op.SUB, Op.TRIL, Op.TRIU, Op.WHERE, Op.ZEROS),
)


class Constants:
    def __init__(self, graph: Graph, aliasing: Aliasing) -> None:
        self._aliasing = aliasing
        self._known: dict[Value, bool] = {}
        fixed = {value for value in graph.inputs if value in self}
        for node in graph:
            if fixed.issuperset(needed_by(node)):
                self._learn(node)
                fixed.update(filter(self._known.get, node.outputs))

    def __contains__(self, value: Value) -> bool:
        if value.producer is None:
            is_steady = self._aliasing[value].last_write == NEVER and not value.is_mutated
            return value.is_stored and is_steady and not value.is_shared
        if value.producer.is_new and value not in self._known:
            self._learn(value.producer)
        return self._known.get(value, False)

    def _learn(self, node: Node) -> None:
        is_constant = node.operator.is_pure and all(v in self for v in needed_by(node))
        for value in node.outputs:
            self._known[value] = (
                is_constant
                and value.is_tensor
                and value.type.is_static
                and self._aliasing[value].last_write == NEVER
            )


def needed_by(node: Node) -> list[Value]:
    """The inputs whose elements a node reads."""
    return node.inputs[1:] if node.op in _READS_ONLY_THE_SHAPE else node.inputs


def sources_of(value: Value) -> list[Value]:
    return [value.recipe] if value.recipe else needed_by(value.producer) if value.producer else []


def ancestry(constant: Value) -> list[Value]:
    """All that it is computed from, each after its own sources, and last itself."""
    done: dict[Value, None] = {}
    pending = [constant]
    while pending:
        missing = [each for each in sources_of(pending[-1]) if each not in done]
        pending += missing
        if not missing:
            done[pending.pop()] = None
    return list(done)


def bytes_freed_by(stored: Value) -> int:
    """The size of the weights that nothing would need, were this value stored."""
    dead: set[Node] = set()
    unneeded, pending = {stored}, [stored]
    for value in pending:  # a value comes up again for each of its users that goes
        if not value.pinned and all(user in dead for user in value.users):
            unneeded.add(value)
        node = value.producer
        if node is None or node in dead or len(pending) > _MAX_STEPS:
            continue
        if all(each in unneeded or not (each.users or each.pinned) for each in node.outputs):
            dead.add(node)
            pending += node.inputs
    return sum(each.type.nbytes for each in unneeded if each.is_tensor and not each.producer)


def is_computable(constant: Value, weights: Weights, known: dict[Value, bool]) -> bool:
    """Whether whoever writes the model can work the constant out. `known` keeps the answers."""
    pending = [constant]
    while pending:
        value = pending[-1]
        node = value.producer
        sources = sources_of(value)
        if missing := [each for each in sources if each not in known]:
            pending += missing
            continue
        known[pending.pop()] = all(map(known.get, sources)) and (
            weights.can_compute(node) and not _magnifies_rounding(node)
            if node
            else bool(value.recipe) or weights.can_read(value)
        )
    return known[constant]


def _magnifies_rounding(node: Node) -> bool:
    """Libraries differ in the last bit of a logarithm, and rounding that down is a whole step."""
    is_a_step = node.output.dtype.is_discrete or node.operator.name in _STEPS
    pending = [each for each in needed_by(node) if each.dtype.is_float] if is_a_step else []
    for value in pending:
        maker = (value.recipe or value).producer
        is_exact = not maker or maker.op in _EXACTLY_ROUNDED or maker.operator.name in _STEPS
        if len(pending) > _MAX_STEPS or not is_exact:
            return True
        pending += [each for each in needed_by(maker) if each.dtype.is_float] if maker else []
    return False
