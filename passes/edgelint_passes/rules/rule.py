"""The base of every rule."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.model import Model
from edgelint_passes.ir.op import Op
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.costs import Pattern
from edgelint_passes.targets.target import Target

EVERY_OPERATOR = tuple(Op)


class Rule:
    """A subclass's docstring is its manual, and its folder is its family.

    It overrides one of the three checks. `usual` is its variant, and it may have more of them as
    further attributes.
    """

    name: ClassVar[str]
    usual: ClassVar[Variant]
    advice: ClassVar[str]  # what to change in the source, for when no fix applies
    roots: ClassVar[tuple[Op, ...]] = ()  # the operators that `check` is called for
    is_waste: ClassVar[bool] = False  # it finds kernels that a lowered model could do without
    helps_once_lowered: ClassVar[bool] = False  # so its fix goes into a .pte, as that of waste does
    closes_splits: ClassVar[bool] = False  # `delegate-split` may name its fix as the way out
    costs_time: ClassVar[bool] = True  # so its findings get a share of the run time
    # A warning under 1% of the time becomes a note, and this keeps it a warning.
    stays_a_warning: ClassVar[bool] = False
    grows_to_a_warning: ClassVar[bool] = False  # a note does, from 10% of the time
    holds_on_any_target: ClassVar[bool] = False  # so it stays a warning where none is named

    looks_into_branches: ClassVar[bool] = False  # `check_program` is called for those too
    goes_first: ClassVar[bool] = False  # where its fix is wanted, rounding fixes leave its nodes
    is_opt_in: ClassVar[bool] = False  # it runs only when it is selected by its own name
    leaves: ClassVar[Pattern | None] = None  # what its fix puts into the graph

    def check(self, node: Node, graph: Context) -> Match | None:
        return None

    def check_program(self, graph: Context) -> Iterable[Match]:
        """Called for each program's outermost graph."""
        return ()

    def check_model(self, model: Model, options: Options) -> Iterable[Match]:
        """Called once a file. Its matches carry no fix."""
        return ()

    def time_lost(self, match: Match, graph: Context) -> float:
        """In nanoseconds, by the forecast."""
        return graph.forecast.time_of(match.nodes)

    def could_have_fired(self, was_lowered: bool, was_compared: bool) -> bool:
        """False where the run gave it nothing to look at, so its silence means nothing."""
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
        attributes = (each for kind in reversed(type(self).__mro__) for each in vars(kind).values())
        return [each for each in attributes if isinstance(each, Variant)]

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
