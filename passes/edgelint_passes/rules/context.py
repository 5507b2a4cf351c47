"""The graph as a rule sees it: with its analyses, its model, the target and the user's options."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar, cast

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.constants import could_change_rounding, is_computable
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, stored_type
from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.forecast.predicted import Predicted
from edgelint_passes.ir import Dialect, Graph, Model, Node, Op, Program, Value
from edgelint_passes.ir.inference import CannotBuildError
from edgelint_passes.lowering.releases import Release
from edgelint_passes.rules.kinds import FixKind
from edgelint_passes.rules.match import Match
from edgelint_passes.rules.options import ANY_TARGET, Measured, Options
from edgelint_passes.targets.catalogue import CPU, GENERIC, forecaster_for
from edgelint_passes.targets.target import Target

T = TypeVar("T")
_WORTH_A_FIX = 1e-4  # of the program's time


class NodeRule(Protocol):
    """What one rule may ask of another."""

    roots: ClassVar[tuple[Op, ...]]
    fix_kind: ClassVar[FixKind]

    def check(self, node: Node, graph: "Context") -> Match | None: ...


class Context(AnalysedGraph):
    def __init__(
        self,
        graph: Graph,
        program: Program,
        model: Model,
        options: Options,
        all_rules: Iterable[NodeRule],
        parent: "Context | None" = None,
    ) -> None:
        super().__init__(graph, program, parent)
        self.model = model
        self.options = options
        self.target = options.target
        self.all_rules = all_rules  # selected or not
        self.reported: dict[Node, Match] = parent.reported if parent else {}  # so far in this walk
        self._memories: dict[Callable[[], Any], Any] = {}
        self.build_errors: dict[Node, str] = (
            parent.build_errors if parent else {}
        )  # why no fix was built
        self.only_reports = False  # no fix will be applied
        self._plans: dict[Hashable, Any] = {}
        self._with_other_options: dict[tuple[Target, Release], Context] = {}
        self._computable: dict[Value, bool] = {}

    @cached_property
    def forecast(self) -> Forecast:
        """The forecast for the whole program, as the program was on first use."""
        if isinstance(self._parent, Context):
            return self._parent.forecast
        forecast = self._new_forecast()
        forecast.profile = self.measured.profile
        return forecast

    def _new_forecast(self) -> Forecast:
        if not self.program.is_lowered:
            return Predicted(self, forecaster_for(self.target), self.options.runtime)
        target = CPU if self.target is GENERIC else forecaster_for(self.target)
        from edgelint_passes.forecast.lowered import Lowered

        return Lowered(self, target, self.options.runtime, is_named=target is self.target)

    @property
    def measured(self) -> Measured:
        known, name = self.options.measured, self.program.name
        return known.get((self.target.name, name)) or known.get((ANY_TARGET, name), Measured())

    @property
    def has_own_forecast(self) -> bool:
        """Whether the forecast is this target's own, and not borrowed from another target."""
        return self.program.is_lowered or self.target.has_a_forecast

    def memory(self, kind: Callable[[], T]) -> T:
        """Returns this graph's one instance of `kind`, in which a rule keeps state across nodes."""
        if kind not in self._memories:
            self._memories[kind] = kind()
        return cast("T", self._memories[kind])

    def is_rewritten(self, node: Node) -> bool:
        """Whether the fix of an earlier match covers the node."""
        return node.removed or bool(node in self.reported and self.reported[node].fix)

    def inner(self, subgraph: Graph) -> "Context":
        return Context(subgraph, self.program, self.model, self.options, self.all_rules, self)

    def on(self, target: Target) -> "Context":
        """The same graph, checked for another target."""
        return self._with(target, self.options.runtime.release)

    def in_release(self, release: Release) -> "Context":
        """The same graph, checked for another release of ExecuTorch."""
        return self._with(self.target, release)

    def _with(self, target: Target, release: Release) -> "Context":
        if (target, release) not in self._with_other_options:
            outer = self._parent
            parent = outer._with(target, release) if isinstance(outer, Context) else None
            runtime = self.options.runtime._replace(release=release)
            options = self.options._replace(target=target, other_targets=(), runtime=runtime)
            self._with_other_options[target, release] = Context(
                self.ir, self.program, self.model, options, self.all_rules, parent
            )
        return self._with_other_options[target, release]

    @contextmanager
    def builder(self, like: Node) -> Iterator[Builder]:
        """Yields a `Builder`. A `CannotBuildError` ends the block, and loses only that fix."""
        try:
            yield Builder(like, self)
        except CannotBuildError as error:
            self.build_errors[like] = str(error)

    def pays(self, edits: Sequence[Edit]) -> bool:
        """Whether the cost model expects a fix to make the model faster, beyond its own error."""
        if self.program.is_lowered or not self.has_own_forecast or self.aliasing.switches_mode:
            return False
        return self.forecast.gain_of(edits) > _WORTH_A_FIX * (self.forecast.estimate or 0)

    def planned(self, key: Hashable, plan: Callable[[], T]) -> T:
        """Calls a costly `plan`. If no fix will be applied, equal keys share one result."""
        if not self.only_reports or key not in self._plans:
            self._plans[key] = plan()
        return cast("T", self._plans[key])

    def can_store(self, value: Value) -> bool:
        """Whether the value is the same on every call, and a fix could put it into the model."""
        storage = self.aliasing[value]
        is_closed = self.program.is_lowered and not self.program.pte
        if not self.is_outermost or value not in self.constants or is_closed:
            return False
        if storage.exits or storage.marks or value.must_stay:
            return False
        # A later `view` may rely on the strides of an expanded or sliced tensor.
        is_viewed = any(reader.operator.aliases for reader in value.readers)
        if is_viewed and not value.type.has_same_strides(stored_type(value)):
            return False
        can_compute = is_computable(value, self.program.weights, self._computable)
        return can_compute and not could_change_rounding(value, self.constants)

    def could_join_a_delegate(self, node: Node) -> bool:
        """Whether a float node, if rewritten, would join the delegate call that makes its input."""
        before = node.input.producer
        if self.dialect is not Dialect.EDGE or before is None or node.output.must_stay:
            return False
        backends, name = self.target.backends(self.options.runtime), before.operator.full_name
        is_taken = any(backend.delegate and backend.knows(name) for backend in backends)
        return is_taken and before.op not in (Op.DEQUANTIZE, Op.CAST) and not self.is_quantized
