"""The base of every rule."""

from collections.abc import Iterable
from typing import ClassVar

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.findings import Finding, Fix
from edgelint_passes.graph import Node
from edgelint_passes.model import Model
from edgelint_passes.options import Options


class Rule:
    """A subclass's docstring is its manual, and it overrides one of the three checks."""

    name: ClassVar[str]
    advice: ClassVar[str]  # what to change in the source, for when no fix applies
    roots: ClassVar[tuple[str, ...]] = ()  # the operators that `check` is called for

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        return None

    def check_program(self, graph: Analysed) -> Iterable[Finding]:
        """Called for each program's outermost graph."""
        return ()

    def check_model(self, model: Model, options: Options) -> Iterable[Finding]:
        """Called once a file. Its findings carry no fix."""
        return ()

    def finding(
        self,
        node: Node | None,
        message: str,
        fix: Fix | None = None,
        *,
        variant: str = "",
        advice: str | None = None,
        topic: str = "",
    ) -> Finding:
        return Finding(self.name, [node] if node else [], message, fix, variant, advice, topic)

    @property
    def family(self) -> str:
        return type(self).__module__.split(".")[-2]

    @property
    def manual(self) -> str:
        summary, _, rest = (self.__doc__ or "").partition("\n")
        return "\n".join(
            [summary, *(line.removeprefix("    ") for line in rest.splitlines())]
        ).strip()

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]
