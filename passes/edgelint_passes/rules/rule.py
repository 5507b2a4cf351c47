"""The base of every rule."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

from edgelint_passes.editing.fix import Fix
from edgelint_passes.ir import Model, Node, Op
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.kinds import FixKind, Impact
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.target import Target

__all__ = ["EVERY_OPERATOR", "Context", "Fix", "FixKind", "Impact", "Match", "Rule", "Variant"]
EVERY_OPERATOR = tuple(Op)


class Rule:
    """A subclass's docstring is its manual, and its folder is its family.

    It overrides one of the four checks. `usual` is its variant, and it may have more of them as
    further attributes.
    """

    name: ClassVar[str]
    usual: ClassVar[Variant]
    advice: ClassVar[str]  # what to change in the source, for when no fix applies
    roots: ClassVar[tuple[Op, ...]] = ()  # the operators that `check` is called for
    impact: ClassVar[Impact] = Impact.TIME
    fix_kind: ClassVar[FixKind] = FixKind.BEFORE_LOWERING

    def check(self, node: Node, graph: Context) -> Match | None:
        return None

    def check_graph(self, graph: Context) -> Iterable[Match]:
        """Called for each graph, also for a branch or a loop's body."""
        return self.check_program(graph) if graph.is_outermost else ()

    def check_program(self, graph: Context) -> Iterable[Match]:
        """Called for each program's outermost graph."""
        return ()

    def check_model(self, model: Model, options: Options) -> Iterable[Match]:
        """Called once a file. Its matches carry no fix."""
        return ()

    def time_lost(self, match: Match, graph: Context) -> float:
        """The nanoseconds that the match costs on each call, by the forecast."""
        return graph.forecast.time_of(match.nodes)

    def could_have_fired(self, was_lowered: bool, was_compared: bool) -> bool:
        """Whether the rule could have fired in this run. Used to report unused ignores."""
        return True

    def runs_on(self, target: Target) -> bool:
        return self.usual.cost_on(target) is not None

    def match(
        self,
        at: Node | list[Node] | None,
        message: str,
        fix: Fix | None = None,
        *,
        variant: Variant | None = None,
        advice: str | None = None,
        topic: str = "",
    ) -> Match:
        nodes = [at] if isinstance(at, Node) else at or []
        return Match(self.name, variant or self.usual, nodes, message, fix, advice, topic)

    @cached_property
    def variants(self) -> list[Variant]:
        attributes = (attr for kind in reversed(type(self).__mro__) for attr in vars(kind).values())
        return [attr for attr in attributes if isinstance(attr, Variant)]

    @property
    def family(self) -> str:
        return type(self).__module__.split(".")[-2]

    @property
    def manual(self) -> str:
        summary, _, rest = (self.__doc__ or "").partition("\n")
        lines = [summary, *(line.removeprefix("    ") for line in rest.splitlines())]
        return "\n".join(lines).strip()

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]
