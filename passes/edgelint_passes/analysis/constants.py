"""Which values are the same on every call."""

from edgelint_passes.analysis.aliasing import NEVER, Aliasing
from edgelint_passes.ir import MOVES, Graph, Node, Op, Value
from edgelint_passes.ir.model import Weights

_FILLS_LIKE = (Op.FULL_LIKE, Op.ZEROS_LIKE, Op.ONES_LIKE, Op.NEW_FULL, Op.NEW_ZEROS, Op.NEW_ONES)
_MAX_STEPS = 256
_ROUNDINGS = ("floor", "ceil", "round", "trunc", "sign")
_STEPS = (*_ROUNDINGS, "floor_divide", "fmod", "frac", "heaviside", "remainder", "sgn")
_EXACTLY_ROUNDED = MOVES.union(
    _FILLS_LIKE,
    (Op.ABS, Op.ADD, Op.CAST, Op.CAT, Op.CLAMP, Op.DIV, Op.FULL, Op.HARDTANH, Op.MASKED_FILL),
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
            is_never_written = self._aliasing[value].last_write == NEVER and not value.is_mutated
            return value.is_stored and is_never_written and not value.is_shared
        if value.producer.is_new and value not in self._known:
            self._learn(value.producer)
        return self._known.get(value, False)

    def _learn(self, node: Node) -> None:
        is_constant = node.operator.is_pure and all(value in self for value in needed_by(node))
        for value in node.outputs:
            is_static = is_constant and value.is_tensor and value.type.is_static
            self._known[value] = is_static and self._aliasing[value].last_write == NEVER


def needed_by(node: Node) -> list[Value]:
    """The inputs whose elements a node reads. `zeros_like` and the like read only a shape."""
    return node.inputs[1:] if node.op in _FILLS_LIKE else node.inputs


def sources_of(value: Value) -> list[Value]:
    return [value.recipe] if value.recipe else needed_by(value.producer) if value.producer else []


def ancestry(constant: Value) -> list[Value]:
    """All the values that a constant is computed from, in topological order, and then itself."""
    done: dict[Value, None] = {}
    pending = [constant]
    while pending:
        missing = [source for source in sources_of(pending[-1]) if source not in done]
        pending += missing
        if not missing:
            done[pending.pop()] = None
    return list(done)


def bytes_freed_by(stored: Value) -> int:
    """The size of the weights that nothing would need, were this value stored."""
    dead: set[Node] = set()
    unneeded, pending = {stored}, [stored]
    for value in pending:  # a value comes up again for each of its users that goes
        if not value.must_stay and all(user in dead for user in value.users):
            unneeded.add(value)
        node = value.producer
        if node is None or node in dead or len(pending) > _MAX_STEPS:
            continue
        if all(out in unneeded or not (out.users or out.must_stay) for out in node.outputs):
            dead.add(node)
            pending += node.inputs
    return sum(value.type.nbytes for value in unneeded if value.is_tensor and not value.producer)


def is_computable(constant: Value, weights: Weights, known: dict[Value, bool]) -> bool:
    """Whether whoever writes the model can work the constant out. `known` keeps the answers."""
    pending = [constant]
    while pending:
        value = pending[-1]
        sources = sources_of(value)
        if missing := [source for source in sources if source not in known]:
            pending += missing
            continue
        known[pending.pop()] = all(map(known.get, sources)) and _is_available(value, weights)
    return known[constant]


def _is_available(value: Value, weights: Weights) -> bool:
    if node := value.producer:
        # Libraries differ in the last bit of a logarithm, and flooring that can differ by 1.
        return weights.can_compute(node) and (not _is_a_step(node) or _are_exact(needed_by(node)))
    # A folded weight becomes a constant for its other users too, so it leaves the `state_dict`.
    can_leave = not value.is_loadable or (value.type.is_dense and not value.must_stay)
    return bool(value.recipe) or (weights.can_read(value) and can_leave)


def is_exactly_rounded(node: Node) -> bool:
    """Whether every library gives the same bits."""
    if node.output.dtype.is_discrete or node.operator.name in _ROUNDINGS:
        return True
    if node.op is Op.ARANGE:  # torch counts in blocks, each from a rounded start
        numbers = [node.args.get(name, 1) for name in ("start", "end", "step")]
        limit = 2**node.output.dtype.precision
        return all(type(n) in (int, float) and n % 1 == 0 and abs(n) <= limit for n in numbers)
    # With `alpha`, torch multiplies and adds in one step where the CPU can.
    return node.op in _EXACTLY_ROUNDED and node.args.get("alpha", 1) == 1


def could_change_rounding(constant: Value, constants: Constants) -> bool:
    """Whether its last bits could differ once it is stored, and other constants round it."""
    later = [constant] if constant.dtype.is_float else []
    for value in later:
        readers = [node for node in value.readers if node.outputs and node.output in constants]
        if len(later) > _MAX_STEPS or any(map(_is_a_step, readers)):
            return not _are_exact([constant])
        later += [result for reader in readers for result in reader.outputs if result not in later]
    return False


def _is_a_step(node: Node) -> bool:
    """Whether it is a step function, such as `floor` or a comparison."""
    is_named = node.operator.name in _STEPS or bool(node.args.get("rounding_mode"))
    return is_named or any(output.dtype.is_discrete for output in node.outputs)


def _are_exact(values: list[Value]) -> bool:
    pending = [value for value in values if value.dtype.is_float]
    for value in pending:
        node = (value.recipe or value).producer
        if len(pending) > _MAX_STEPS or (node and not is_exactly_rounded(node)):
            return False
        if node:
            pending += [source for source in needed_by(node) if source.dtype.is_float]
    return True
