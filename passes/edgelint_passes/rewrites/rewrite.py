"""How a rewrite is declared, and how its result becomes a fix."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, set_arguments
from edgelint_passes.editing.fix import Fix, Grade
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.ir.inference import require


class Unsafe(NamedTuple):
    """The grade of a rewrite that a caller could notice."""

    risk: str


# A rewrite returns the node's new results, new arguments for the node, or a list of edits.
Result = Value | tuple[Value, ...] | dict[str, Any] | list[Edit]
Grading = Grade | Unsafe | Callable[[Node, AnalysedGraph], Grade | Unsafe]
Function = TypeVar("Function", bound=Callable[[Node, Builder], Result])
Operators = Op | str  # a string names an operator that has no `Op`
ANY_OPERATOR = ()


class Rewrite(NamedTuple):
    function: Callable[[Node, Builder], Result]
    operators: Sequence[Operators]
    grade: Grading
    avoids: Sequence[object]
    saves_time: bool

    def matches(self, node: Node) -> bool:
        names = (node.op, node.operator.title)
        return not self.operators or any(name in self.operators for name in names)

    def fix(self, node: Node, build: Builder) -> Fix:
        """Builds the fix, or raises `CannotBuildError` where the rewrite does not apply."""
        result = self.function(node, build)
        if isinstance(result, dict):
            edits = [*build.insert(node), *set_arguments(node, result)]
        elif isinstance(result, list):
            edits = result
        else:
            edits = substitute(node, result if isinstance(result, tuple) else [result], build)
        require(edits)
        grade = self.grade(node, build.graph) if callable(self.grade) else self.grade
        if isinstance(grade, Unsafe):
            return Fix.unsafe(edits, grade.risk)
        # Storing is never safe: numpy computes the value, and its weights leave the state_dict.
        assert grade is Grade.ROUNDING or not build.to_store
        return Fix.rounding(edits) if grade is Grade.ROUNDING else Fix.safe(edits)


def rewrite(
    operators: Operators | Sequence[Operators],
    grade: Grading,
    *,
    avoids: object = (),
    saves_time: bool = False,
) -> Callable[[Function], Function]:
    """Declares another way to compute a node.

    `avoids` is a condition, or a tuple of them: the rewrite is tried where the forecast expects the
    node to fail for that reason. With `saves_time`, it is tried where the node stays on the CPU.
    """

    def declare(function: Function) -> Function:
        matched = [operators] if isinstance(operators, Op | str) else operators
        conditions = avoids if isinstance(avoids, tuple) else [avoids]
        declared = Rewrite(function, matched, grade, conditions, saves_time)
        vars(function).setdefault("rewrites", []).append(declared)
        return function

    return declare


def substitute(old: Node, results: Sequence[Value], build: Builder) -> list[Edit]:
    """The edits that replace `old` by the new nodes, keeping the strides of its results."""
    aliasing = build.graph.aliasing
    require(all(not x.must_stay and aliasing[x].marks <= {"lazy"} for x in old.outputs))
    require(not any(x.users for x in old.outputs[len(results) :]))
    pairs = zip(results, old.outputs, strict=False)
    laid_out = [build.laid_out_as(new, x.type) if x.type.is_dense else new for new, x in pairs]
    return build.replace(old, *laid_out)


def grade_for_ties(node: Node, graph: AnalysedGraph) -> Grade | Unsafe:
    """The grade of a rewrite that may pick another of several equal elements."""
    if node.output.dtype.is_float and node.output in graph.sign_sensitive:
        return Unsafe("0.0 may take the place of -0.0, which a later division shows")
    return rounding_in_training(node, graph)  # the gradient goes to the element that is picked


def rounding_in_training(node: Node, graph: AnalysedGraph) -> Grade:
    """The grade of a rewrite that changes only gradients."""
    return Grade.ROUNDING if graph.carries_gradient(node.input) else Grade.SAFE
