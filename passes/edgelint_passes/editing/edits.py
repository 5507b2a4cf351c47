"""The ways in which a fix may change a graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from edgelint_passes.analysis.weights import PRODUCTS
from edgelint_passes.ir import DType, Node, TensorType, Value, inference
from edgelint_passes.ir.layouts import Shape
from edgelint_passes.ir.model import Boundary


class Redirect(NamedTuple):
    """Make every user of `old` use `new`."""

    old: Value
    new: Value


class Insert(NamedTuple):
    node: Node
    before: Node


class SetArgument(NamedTuple):
    node: Node
    name: str
    argument: Any


class Remove(NamedTuple):
    node: Node


class Retype(NamedTuple):
    value: Value
    dtype: DType


class MakeContiguous(NamedTuple):
    """Change the layout in which the caller passes an input."""

    value: Value


class Reshape(NamedTuple):
    """Give a contiguous buffer another shape, with the same bytes."""

    value: Value
    shape: Shape


class Record(NamedTuple):
    """Tell the caller how an input or output is now quantized."""

    boundary: Boundary


class Precompute(NamedTuple):
    """Replace a value by a stored constant."""

    value: Value


class Drop(NamedTuple):
    """Leave a weight that nothing reads out of a .pte."""

    value: Value


class Share(NamedTuple):
    """Keep one copy of equal weights in a .pte."""

    values: Sequence[Value]


class MoveConstants(NamedTuple):
    """Move the inline constants of a .pte into a segment."""


class PlanAgain(NamedTuple):
    """Change nothing in a method of a .pte but its memory plan, which any edit renews."""


Edit = (
    Redirect
    | Insert
    | SetArgument
    | Remove
    | Retype
    | MakeContiguous
    | Reshape
    | Record
    | Precompute
    | Drop
    | Share
    | PlanAgain
    | MoveConstants
)


def bypass(node: Node) -> list[Edit]:
    """Remove a node, and give its input to the users of its result."""
    return [Redirect(node.output, node.input), Remove(node)]


def set_arguments(node: Node, arguments: dict[str, Any]) -> list[Edit]:
    return [SetArgument(node, name, argument) for name, argument in arguments.items()]


def keep_copying(cast: Node) -> list[Edit]:
    """The edits that make a cast copy even if `to` has nothing to convert."""
    return [SetArgument(cast, "copy", True)] if "copy" in cast.args else []


def stored_type(value: Value) -> TensorType:
    """The type to store a value in. Backends pack a product's weight only if it is contiguous."""
    is_a_weight = all(reader.op in PRODUCTS for reader in value.readers)
    return value.type.packed() if is_a_weight else inference.empty_like(value.type)
