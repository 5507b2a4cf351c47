"""What a .pte says of a method beyond its graph, and the operators that only a .pte has."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from edgelint_passes.ir.dtypes import DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import Operator

_SHARES = {"parameters": [["self", "tensor"]], "aliases": ["self"], "flags": ["free"], "results": 1}
_IMPLIED_BY_OUT = {"dtype", "layout", "device", "pin_memory", "memory_format"}
_CONTROL = {"flags": ["free", "effect"]}
# A static view has no instruction, and lies where its base does.
ELIDED_VIEW = Operator("pte.elided_view", "elided_view", _SHARES)
# A dynamic one, or one of an unplanned tensor, has an instruction that points it at its base.
_POINTS = _SHARES | {"parameters": [["self", "tensor"], ["size", "ints"]], "flags": []}
POINTING_VIEW = Operator("executorch_prim.et_view.default", "pointing_view", _POINTS)
MOVE = Operator("pte.move", "move", {"flags": ["free", "effect", "exit"]})
JUMP = Operator("pte.jump_if_false", "jump", _CONTROL)  # to the label whose `name` is its `to`
LABEL = Operator("pte.label", "label", _CONTROL)


class Place(NamedTuple):
    arena: int
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size

    def overlaps(self, other: "Place") -> bool:
        is_one_arena = self.arena == other.arena
        return is_one_arena and max(self.offset, other.offset) < min(self.end, other.end)


class PteMethod:
    def __init__(self, arenas: Sequence[int]) -> None:
        self.arenas = arenas  # their sizes; the first is unused
        self.slots: dict[Value, int] = {}  # each value's index in the method's table
        self.places: dict[Value, Place] = {}  # of the planned tensors
        self.persistent: set[Place] = set()  # state of any method: nothing moves in or out
        self.orders: dict[Value, list[int]] = {}  # each tensor's dim order
        self.numbers: dict[Value, object] = {}  # the sample of each input that is no tensor
        self.unplanned_outputs: list[int] = []  # by position; the app gives them memory
        self.scratch: dict[Node, list[Value]] = {}  # each delegate call's scratch tensors
        self.kernels: dict[Operator, set[DType]] = {}  # with the dtypes that each is called with
        # An opaque call's argument at another tensor's place may be its view, or may overwrite it.
        self.possible_views: dict[Value, Value] = {}
        self.merged: list[Sequence[Value]] = []  # equal weights, of which a fix keeps one
        self.has_constants = False  # it has a table of constants, to which a fix can add
        self.has_inline_constants = False  # that table is the old one, among the other tables
        # What it uses of the schemas that not every release has: its name there, and in words.
        self.format_parts: list[tuple[str, str]] = []
        self.pool_bytes = 0  # what loading it takes from the method allocator
        self.is_bundled = False
        self.blocker: str | None = None  # why it cannot be rewritten

    def kernel_for(self, node: Node) -> Operator | None:
        """The out variant of a node's operator among the kernels that the method lists."""
        wanted = node.operator
        named = [kernel for kernel in self.kernels if kernel.runtime_name == wanted.runtime_name]
        exact = [kernel for kernel in named if kernel.full_name == wanted.full_name]
        usable = exact or [kernel for kernel in named if is_out_variant(kernel, wanted)]
        return next(iter(usable), None)

    def order_of(self, value: Value) -> list[int]:
        """The dim order that kernels compare. Strides cannot tell it where sizes are 1."""
        return self.orders.get(value) or value.type.dim_order


def is_out_variant(kernel: Operator, of: Operator) -> bool:
    """Whether `kernel` has the arguments of `of`, apart from those that its `out` implies."""
    lacking = of.kinds.keys() - kernel.kinds.keys()
    return kernel.kinds.items() <= of.kinds.items() and lacking <= _IMPLIED_BY_OUT


def base_of(value: Value) -> Value:
    """What it is a static view of, or itself."""
    while value.producer and value.producer.op is Op.ELIDED_VIEW:
        value = value.producer.input
    return value


@lru_cache(maxsize=1024)
def overwriting(operator: Operator, argument: str) -> Operator:
    """The in-place form of a kernel, which is given that argument as its `out`."""
    facts = {
        "parameters": operator.parameters,
        "positional": operator.positional,
        "results": operator.results,
        "flags": operator.flags,
        "aliases": [argument],
        "writes": [argument],
    }
    return Operator(operator.full_name, operator.name, facts)
