"""Brings a program's state up to date, once fixes have added constants to it."""

from collections.abc import Callable

from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.ir.graph import Role, Value
from edgelint_passes.ir.model import Program

PRECOMPUTED = "precomputed"  # how the name of each such constant starts


class StateChange:
    """Made before the first fix."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._was_used = [value for value in program.state if value.users]
        self._named: set[Value] = set()
        self.dropped: list[Value] = []

    @property
    def added(self) -> list[Value]:
        return [value for value in self._program.state if value.recipe]

    @property
    def folded_parameters(self) -> list[str]:
        sources = (source for value in self.added for source in ancestry(value))
        return list(dict.fromkeys(v.state_name for v in sources if v.role is Role.PARAMETER))

    def settle(self, name_of: Callable[[Value], str]) -> None:
        """Names each new constant, merges those of one name, and drops what nothing reads."""
        by_name = {v.state_name: v for v in self._program.state if not v.recipe or v in self._named}
        for value in self.added:
            if value.users and value not in self._named:
                self._named.add(value)
                value.state_name = name_of(value)
                twin = by_name.setdefault(value.state_name, value)
                for user in list(value.users) if twin is not value else ():
                    user.replace_input(value, twin)
        # Without a new constant, the state stays whole: a safe fix changes no state_dict.
        spare = {value for value in self.added if not value.users}
        for value in self._was_used if self._named else ():
            if not (value.users or value.is_mutated or value.is_shared or value.pinned):
                spare.add(value)
        graph = self._program.graph
        self.dropped += [value for value in graph.inputs if value in spare and not value.recipe]
        graph.inputs = [value for value in graph.inputs if value not in spare]
