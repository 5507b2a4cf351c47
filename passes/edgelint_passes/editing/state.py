"""Brings a program's state up to date, once fixes have added constants to it."""

from collections.abc import Callable
from itertools import count

from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.analysis.weights import layers_that_cannot_share
from edgelint_passes.ir import Graph, Node, Program, Role, TensorType, Value, inference

PRECOMPUTED = "precomputed"  # how the name of each such constant starts
# Computes and keeps a constant. Returns a name that is made of its contents and the given text.
Store = Callable[[Value, str], str]


def new_constant(graph: Graph, recipe: Value, type: TensorType) -> Value:
    names = (f"{PRECOMPUTED}_{number}" for number in count(1))
    constant = Value(next(name for name in names if name not in graph.names), type)
    constant.role, constant.state_name, constant.recipe = Role.CONSTANT, constant.name, recipe
    graph.names.add(constant.name)
    graph.inputs.append(constant)
    return constant


class StateChange:
    """Tracks how fixes change a program's state. Create it before the first fix."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._was_used = [value for value in program.state if value.users]
        self._named: set[Value] = set()
        self.dropped: list[Value] = []
        self.folded: dict[Value, None] = {}  # the parameters and buffers in the new constants

    @property
    def added(self) -> list[Value]:
        return [value for value in self._program.state if value.recipe]

    def settle(self, store: Store) -> None:
        """Names each new constant, merges those of one name, and drops what nothing reads."""
        graph = self._program.graph
        for value in self._newly_folded():
            self.folded[value] = None
            # Were it left in the state_dict, loading another would change only some of its uses.
            self._give_a_copy(value, list(value.users))
        for value in self.added:
            for layer in layers_that_cannot_share(value)[1:]:
                self._give_a_copy(value, [layer] if layer in value.users else [])
        self._name_and_merge(store)
        # Without a new constant, the state stays whole: a safe fix changes no state_dict.
        unused = {value for value in self.added if not value.users}
        for value in (*self._was_used, *self.folded) if self._named else ():
            if not (value.users or value.is_mutated or value.is_shared or value.must_stay):
                unused.add(value)
        self.dropped += [value for value in graph.inputs if value in unused and not value.recipe]
        graph.inputs = [value for value in graph.inputs if value not in unused]

    def _newly_folded(self) -> list[Value]:
        """The parameters and buffers that new constants are made from, and any tied to them."""
        sources = {source for value in self.added if value.users for source in ancestry(value)}
        weights = self._program.weights
        loadable = [value for value in self._program.state if value.is_loadable] if sources else []
        memory = {weights.storage_of(value) for value in loadable if value in sources}
        tied = (v for v in loadable if weights.storage_of(v) in memory and v.type.is_dense)
        return [v for v in tied if weights.can_read(v) and not (v.must_stay or v.is_mutated)]

    def _give_a_copy(self, value: Value, users: list[Node]) -> None:
        if users:
            copy_type = inference.empty_like(value.type)
            copy = new_constant(self._program.graph, value.recipe or value, copy_type)
            for user in users:
                user.replace_input(value, copy)

    def _name_and_merge(self, store: Store) -> None:
        by_name = {v.state_name: v for v in self._program.state if not v.recipe or v in self._named}
        for value in self.added:
            if value.users and value not in self._named:
                self._named.add(value)
                owners = layers_that_cannot_share(value)  # so equal constants stay apart
                value.state_name = store(value, owners[0].name if owners else "")
                first = by_name.setdefault(value.state_name, value)
                for user in list(value.users) if first is not value else ():
                    user.replace_input(value, first)
