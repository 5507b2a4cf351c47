"""The builder in which a cure is written."""

from collections.abc import Callable, Sequence
from typing import Any

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, Precompute, set_arguments
from edgelint_passes.ir import inference, operators, sizes
from edgelint_passes.ir.dtypes import FLOAT64, DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.sizes import Size

Edits = list[Edit] | None
Cure = Callable[[Node, "Speller"], Edits]


class Cures(dict[str, list[Cure]]):
    """A decorator that files a cure under conditions, or under operators that have no kernel."""

    def __call__(self, names: str) -> Callable[[Cure], Cure]:
        def file(cure: Cure) -> Cure:
            for name in names.split():
                self.setdefault(name, []).append(cure)
            return cure

        return file


def require(holds: object) -> None:
    if not holds:
        raise inference.CannotBuildError


class Speller(Builder):
    """A cure is safe, unless it sets `rounds` or names a `risk`."""

    def __init__(self, graph: AnalysedGraph, node: Node) -> None:
        super().__init__(graph.dialect, node)
        self.graph, self.rounds = graph, False
        self.risk: str | None = None
        self.to_store: list[Value] = []

    # The edits

    def instead(self, *results: Value, of: Node | None = None) -> list[Edit]:
        """Puts the new nodes in the place of the one that fails."""
        old = of or self.like
        pairs = list(zip(results, old.outputs, strict=False))
        require(not any(each.must_stay or self._is_inspected(each) for each in old.outputs))
        require(not any(each.users for each in old.outputs[len(results) :]))
        laid_out = (self.laid_out_as(x, y.type) if y.type.is_dense else x for x, y in pairs)
        return self.replace(old, *laid_out)

    def given(self, /, **arguments: Any) -> list[Edit]:
        """Passes other arguments to the node that fails."""
        return [*self.insert(self.like), *set_arguments(self.like, arguments)]

    def _is_inspected(self, value: Value) -> bool:
        return not self.graph.aliasing[value].marks <= {"lazy"}

    def stored(self, value: Value) -> Value:
        """It will be computed once, and kept in the file."""
        graph, weights = self.graph, self.graph.program.weights
        require(graph.is_outermost and value.producer)
        for each in ancestry(value):
            if each.producer:
                require(weights.can_compute(each.producer))
            elif not each.recipe:
                require(each in graph.constants and weights.can_read(each) and not each.must_stay)
        self.rounds = True  # numpy computes it, and what it is made of leaves the state_dict
        self.to_store.append(value)
        return value

    def breaks_ties_otherwise(self) -> None:
        """Grades a fix that may pick another of several equal elements than the operator does."""
        source, result = self.like.input, self.like.output
        self.rounds |= self.graph.carries_gradient(source)  # which goes to the one that is picked
        if result.dtype.is_float and result in self.graph.sign_sensitive:
            self.risk = "0.0 may take the place of -0.0, which a later division shows"

    def storing(self, edits: list[Edit]) -> list[Edit]:
        return [*edits, *map(Precompute, self.to_store)]

    # Any operator

    def op(self, name: str, result: TensorType, /, *args: Any, **named: Any) -> Value:
        return self.ops(name, [result], *args, **named)[0]

    def ops(
        self, name: str, types: Sequence[TensorType], /, *args: Any, **named: Any
    ) -> list[Value]:
        """`name` leaves out `aten.`, and the arguments are as torch takes them."""
        operator = operators.lookup(f"aten.{name}" if "." in name else f"aten.{name}.default")
        given = dict(zip(operator.kinds, args, strict=False))
        return self.call(operator.full_name, types, **given, **named)

    def pointwise(self, name: str, /, *args: Any) -> Value:
        """Its result has the dtype of its tensors."""
        tensors = [each.type for each in args if type(each) is Value]
        return self.op(name, inference.elementwise(tensors, inference.promoted(tensors)), *args)

    def reduced(self, name: str, x: Value, *dims: int) -> Value:
        """It keeps the dimensions."""
        shape = x.shape
        for dim in dims:
            shape = inference.with_size(shape, dim, 1)
        return self.op(name, inference.fresh(x.type, shape), x, list(dims), True)

    def repeated(self, results: Sequence[TensorType], /, **changes: Any) -> list[Value]:
        """The operator that fails, with some other arguments."""
        old = self.like
        args = {name: list(each) if type(each) is list else each for name, each in old.args.items()}
        outputs = [Value("", each) for each in results]
        self.nodes.append(
            node := Node("", old.operator, args | changes, outputs, old.meta, old.raw)
        )
        node.changed, node.repeats_raw = old.changed.union(changes), old.repeats_raw
        return outputs

    # Common steps

    def to(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.cast(x, dtype)

    def part(self, x: Value, dim: int, start: int, length: Size, step: int = 1) -> Value:
        require(isinstance(length, int))
        count, dim = sizes.example(length), dim % len(x.shape)
        if count == x.shape[dim]:
            return x
        result = inference.narrowed(x.type, dim, start, count)
        strides = inference.with_size(result.strides, dim, result.strides[dim] * step)
        arguments = {"dim": dim, "start": start, "end": start + (count - 1) * step + 1}
        return self._view(
            "slice.Tensor", result._replace(strides=strides), self=x, **arguments, step=step
        )

    def swap(self, x: Value, first: int, second: int) -> Value:
        order = list(range(len(x.shape)))
        order[first], order[second] = order[second], order[first]
        return x if order == sorted(order) else self.permute(x, order)

    def along(self, x: Value, dim: int, matrix: Value) -> Value:
        """Multiplies one dimension by a stored matrix, which has a row for each result."""
        return self.swap(self.linear(self.swap(x, dim, -1), matrix), dim, -1)

    def grid(self, rows: int, columns: int) -> tuple[Value, Value]:
        """The numbers of a matrix's rows and of its columns, to compute it from."""
        down, across = (self.cast(self.arange(each), FLOAT64) for each in (rows, columns))
        return self.view(down, [rows, 1]), across

    def on_the_cpu(self, x: Value) -> Value:
        """A copy that no delegate takes and no pass removes, so a delegate call ends there."""
        return self.op("flip", x.type.densified(), x, [])
