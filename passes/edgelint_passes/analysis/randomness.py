"""Which outputs depend on random numbers, so that two runs cannot be compared on them."""

from collections.abc import Hashable, Sequence

from edgelint_passes.analysis.aliasing import Aliasing, written_by
from edgelint_passes.ir import Node, Op, Program, Role, Value


def random_outputs(methods: Sequence[Program]) -> dict[str, set[int]]:
    """The positions of random outputs, by method. State carries randomness between methods."""
    if not any(wants_page(node) for method in methods for node in method.nodes):
        return {method.name: set() for method in methods}
    random_state: set[Hashable] = set()
    while True:
        known = len(random_state)
        positions = {method.name: _random_outputs_of(method, random_state) for method in methods}
        if len(random_state) == known:
            return positions


def wants_page(node: Node) -> bool:
    """Whether it draws random numbers in this call, as dropout does only in training."""
    if "random" not in node.operator.flags:
        return False
    if node.op is Op.SCALED_DOT_PRODUCT_ATTENTION:
        return bool(node.args["dropout_p"])
    return node.args.get("train", node.args.get("training")) is not False


def _random_outputs_of(method: Program, random_state: set[Hashable]) -> set[int]:
    """The positions of a method's random outputs. Adds its random state to `random_state`."""
    graph, places = method.graph, method.pte.places if method.pte else {}
    state = {value: places.get(value, value) for value in graph.inputs if value.is_stored}
    memory = Aliasing(graph, state)
    random = {memory[value] for value, key in state.items() if key in random_state}
    is_on_a_random_path = False
    for node in graph:
        inner = (n for branch in node.subgraphs for sub in branch.with_subgraphs() for n in sub)
        reads_random = any(memory[value] in random for value in node.inputs)
        if is_on_a_random_path or reads_random or wants_page(node) or any(map(wants_page, inner)):
            random.update(memory[value] for value in (*node.outputs, *_may_write(node)))
            is_on_a_random_path |= node.op is Op.JUMP
    returned = [type(value) is Value and memory[value] in random for value in graph.outputs]
    # A functional graph returns the new contents of its buffers beside the caller's outputs.
    writes_random_back = any(r for n, r in enumerate(returned) if n not in method.user_outputs)
    for value, key in state.items():
        if memory[value] in random or (writes_random_back and value.is_mutated):
            random_state.add(key)
    return {position for position, place in enumerate(method.user_outputs) if returned[place]}


def _may_write(node: Node) -> list[Value]:
    is_opaque = not node.operator.is_known or "effect" in node.operator.flags
    buffers = [value for value in node.inputs if value.role is Role.BUFFER]
    return buffers if is_opaque else written_by(node)
