"""Recovered programs, which run in torch and are called like the methods of their .pte."""

from typing import Any

from edgelint.formats.pte.method_names import is_constant, program_names
from edgelint.pytorch.load.stored_program import deserialize, stored_programs
from edgelint.pytorch.verify.observations import Inputs, outputs_with_state
from edgelint_passes.analysis.state import written_inputs
from edgelint_passes.ir import Model


class LoadedPrograms:
    def __init__(self, path: str, pte: Model, shares_state: bool) -> None:
        self.shares_state = shares_state
        self._methods = {method.name: method for method in pte.programs}
        with stored_programs(path) as stored:
            own = {method: stored[name] for method, name in program_names(pte).items()}
            self._programs = {n: deserialize(p.graph(), p.state()) for n, p in own.items()}
        self._states: dict[str | None, Inputs] = {}

    def unload(self) -> None:
        self._states = {}

    def call(self, name: str, arguments: list[Any]) -> list[Any]:
        state = self._states.setdefault(None if self.shares_state else name, {})
        outputs, afterwards = outputs_with_state(self._programs[name], arguments, state)
        method = self._methods[name]
        if is_constant(method):  # where it returns a string, the program returns its bytes
            pairs = zip(method.graph.outputs, outputs, strict=True)
            return [stored if isinstance(stored, str) else result for stored, result in pairs]
        written = written_inputs(method.graph)  # a .pte returns those first
        given = zip(method.user_inputs, afterwards, strict=True)
        return [*(argument for value, argument in given if value in written), *outputs]
