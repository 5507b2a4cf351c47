"""The graph that every reader produces and every rule looks at."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from edgelint_passes.ir.dtypes import NOT_A_TENSOR, DType
from edgelint_passes.ir.layouts import SCALAR, Shape, TensorType
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import DELEGATE, OUTPUT, Operator
from edgelint_passes.ir.sizes import Size

FUSED: Any = object()  # the `raw` of a node that a delegate fuses into its neighbour
_MAX_MODULE_PATH = 1000
_NO_NAMES = frozenset[str]()
_LIFTED = re.compile(r"_?lifted_tensor_(constant)?\d+")


class Role(Enum):
    """Where a graph's input comes from."""

    USER = "input"
    PARAMETER = "parameter"
    BUFFER = "buffer"
    CONSTANT = "constant"
    OTHER = "other"


# Looking up a member of an Enum is slow, so the hot paths use these tuples.
_STORED = (Role.PARAMETER, Role.BUFFER, Role.CONSTANT)
_READ_NO_ELEMENTS = (Op.ASSERT_METADATA, Op.SYM_SIZE)


class Value:
    """A tensor or a symbolic scalar: a graph's input, or a node's result."""

    __slots__ = (
        "is_mutated",
        "is_output",
        "is_shared",
        "must_stay",
        "name",
        "producer",
        "recipe",
        "requires_grad",
        "role",
        "size",
        "state_name",
        "type",
        "users",
    )

    def __init__(self, name: str, type: TensorType = SCALAR, requires_grad: bool = False) -> None:
        self.name = name
        self.type = type
        self.requires_grad = requires_grad  # reliable on inputs alone
        self.size: Size | None = None  # what a symbolic integer equals
        self.producer: Node | None = None
        self.users: dict[Node, None] = {}  # an ordered set, so that fixes are deterministic
        self.is_output = False
        self.role: Role | None = None
        self.state_name = ""  # the attribute path of a parameter, buffer or constant
        self.is_mutated = False  # an input that a functional graph overwrites when it returns
        self.is_shared = False  # state that another method may write between calls
        self.must_stay = False  # something outside the graph names it, such as a module signature
        self.recipe: Value | None = None  # for a new constant, the value to compute it from

    def __repr__(self) -> str:
        return f"%{self.name}"

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def is_tensor(self) -> bool:
        return self.type.dtype is not NOT_A_TENSOR

    @property
    def is_channels_last(self) -> bool:
        """Whether it is a 4-D tensor that is channels-last and not also contiguous."""
        return self.type.is_only_channels_last

    @property
    def is_stored(self) -> bool:
        """Whether it is a parameter, a buffer or a constant, and not computed or passed in."""
        return self.role in _STORED

    @property
    def is_literal(self) -> bool:
        """Whether it is a constant that nobody can reload, such as one lifted from the source."""
        if self.role is Role.CONSTANT and not self.state_name:  # in a .pte
            return True
        is_state = self.role in (Role.BUFFER, Role.CONSTANT)
        return is_state and bool(_LIFTED.fullmatch(self.state_name.rpartition(".")[2]))

    @property
    def is_loadable(self) -> bool:
        """Whether `load_state_dict` can give it other elements."""
        return self.role in (Role.PARAMETER, Role.BUFFER) and not self.is_literal

    @property
    def readers(self) -> list["Node"]:
        """The users that depend on its elements."""
        return [user for user in self.users if user.op not in _READ_NO_ELEMENTS]

    def add_user(self, user: "Node") -> None:
        self.users[user] = None
        if user.operator is OUTPUT:
            self.is_output = True

    def remove_user(self, user: "Node") -> None:
        self.users.pop(user, None)
        if user.operator is OUTPUT:
            self.is_output = False

    def made_by(self, *ops: Op) -> "Node | None":
        """Its producer, if that is one of `ops` and a fix may look through it."""
        producer = self.producer
        return producer if producer and producer.op in ops and not self.must_stay else None


class Opaque:
    """An argument of a kind that edgelint does not know, with the values that it names."""

    __slots__ = ("values",)

    def __init__(self, values: list[Value]) -> None:
        self.values = values
        for value in values:
            value.must_stay = True

    def __repr__(self) -> str:
        return f"opaque{self.values}"


def values_in(argument: Any) -> list[Value]:
    kind = type(argument)
    if kind is Value:
        return [argument]
    if kind is list:
        return [item for item in argument if type(item) is Value]
    return list(argument.values) if kind is Opaque else []


class Node:
    """A call. `args` is in schema order, by name, with defaults filled in."""

    __slots__ = (
        "_inputs",
        "_places",
        "args",
        "changed",
        "delegate_call",
        "is_new",
        "meta",
        "name",
        "next",
        "op",
        "operator",
        "outputs",
        "position",
        "previous",
        "raw",
        "removed",
        "repeats_raw",
    )

    def __init__(
        self,
        name: str,
        operator: Operator,
        args: dict[str, Any],
        outputs: list[Value],
        meta: Mapping[str, Any],
        raw: Any = None,
    ) -> None:
        self.name = name
        self.operator = operator
        self.op = operator.op
        self.args = args
        self.outputs = outputs
        self.meta = meta  # stack_trace, nn_module_stack, torch_fn, custom: text, as in a .pt2
        self.raw = raw  # the reader's own form of this node, or of the one it was modelled on
        self.changed = _NO_NAMES  # the arguments that `raw` no longer describes
        self.is_new = self.removed = False
        self.repeats_raw = True  # false where `raw` lends only its metadata
        self.position = 0  # a new node shares the position of the one that follows it
        self.previous = self.next = self
        self.delegate_call: Node | None = None  # the call whose delegate runs this node
        self._places: dict[Value, list[tuple[str, int]]] | None = None
        self._inputs: list[Value] | None = None
        for output in outputs:
            output.producer = self

    def __repr__(self) -> str:
        return f"<{self.operator.name} {self.name}>"

    @property
    def input(self) -> Value:
        """The first argument, if the schema says tensor. In `sub` and `div` it may be a number."""
        first: Value = next(iter(self.args.values()))
        return first

    @property
    def input_name(self) -> str:
        return next(iter(self.args))

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def inputs(self) -> list[Value]:
        """The values among its arguments. The list is cached, so callers must not change it."""
        values = self._inputs
        if values is None:
            values = self._inputs = []
            for argument in self.args.values():
                kind = type(argument)
                if kind is Value:
                    values.append(argument)
                elif kind is Opaque or (kind is list and Value in map(type, argument)):
                    values += values_in(argument)
        return values

    @property
    def module(self) -> str:
        """Its module's attribute path, such as `layers.3.mlp`. Empty for the root."""
        stack = self.meta.get("nn_module_stack")
        fields = stack.rpartition(";")[2].split(",") if isinstance(stack, str) else []
        path = fields[1].removeprefix("L['self']").lstrip(".") if len(fields) > 2 else ""
        return path[:_MAX_MODULE_PATH]

    @property
    def path(self) -> str:
        """Its name, after that of the delegate call that runs it."""
        return f"{self.delegate_call.name}/{self.name}" if self.delegate_call else self.name

    @property
    def literals(self) -> list[Any]:
        """The arguments that hold no value and no graph."""
        return [arg for arg in self.args.values() if type(arg) is not Graph and not values_in(arg)]

    @property
    def subgraphs(self) -> list["Graph"]:
        if self.operator.is_known:
            return []
        return [argument for argument in self.args.values() if isinstance(argument, Graph)]

    @property
    def delegated(self) -> "Graph | None":
        """What a delegate call computes, where that is known."""
        return self.args["delegate"].graph if self.operator is DELEGATE else None

    def derived(self, operator: Operator, args: dict[str, Any], results: list[Value]) -> "Node":
        """A new node with this one's source line and quantizer's marks."""
        node = Node("", operator, operator.defaults | args, results, self.meta, self.raw)
        node.changed, node.repeats_raw = frozenset(args), False
        return node

    def set_argument(self, name: str, argument: Any) -> None:
        self.unlink_inputs()
        self.bind(name, argument)
        self.changed |= {name}
        self.link_inputs()

    def bind(self, name: str, argument: Any) -> None:
        """Sets an argument without updating any `users`, for a node that is in no graph."""
        self.args[name] = argument
        self._places = self._inputs = None

    def replace_input(self, old: Value, new: Value) -> None:
        """Reads `new` in place of `old`. An index keeps this fast for long tensor lists."""
        if self._places is None:
            self._places = self._index()
        places, self._inputs = self._places.pop(old), None
        for name, index in places:
            if index < 0:
                self.args[name] = new
            else:
                self.args[name][index] = new
            if name not in self.changed:
                self.changed |= {name}
        self._places.setdefault(new, []).extend(places)
        old.remove_user(self)
        new.add_user(self)

    def link_inputs(self) -> None:
        for value in self.inputs:
            value.users[self] = None
            if self.operator is OUTPUT:
                value.is_output = True

    def unlink_inputs(self) -> None:
        for value in self.inputs:
            value.remove_user(self)

    def _index(self) -> dict[Value, list[tuple[str, int]]]:
        places: dict[Value, list[tuple[str, int]]] = {}
        for name, argument in self.args.items():
            for index, item in enumerate(argument) if type(argument) is list else [(-1, argument)]:
                if type(item) is Value:
                    places.setdefault(item, []).append((name, index))
        return places


class Graph:
    """Nodes in the order that they run, in a ring that closes at the output node."""

    def __init__(self, name: str = "", raw: Any = None) -> None:
        self.name = name
        self.raw = raw
        self.inputs: list[Value] = []
        self.output = Node("output", OUTPUT, {"values": []}, [], {})
        self.names: set[str] = set()  # of every value and node, so that new ones are unique
        self.subgraphs: list[Graph] = []
        self.is_edited = False
        self.retyped: dict[Value, None] = {}

    def __iter__(self) -> Iterator[Node]:
        node = self.output.next
        while node is not self.output:
            yield node
            node = node.next

    @property
    def outputs(self) -> list[Any]:
        results: list[Any] = self.output.args["values"]
        return results

    def append(self, node: Node) -> None:
        self.insert(node, self.output)
        self.output.position += 1
        if not node.operator.is_known:
            self.subgraphs += node.subgraphs

    def close(self, outputs: list[Any]) -> None:
        self.output.bind("values", outputs)
        self.output.link_inputs()

    def insert(self, node: Node, before: Node) -> None:
        node.position = before.position
        node.previous, node.next = before.previous, before
        before.previous.next = node
        before.previous = node
        node.link_inputs()

    def remove(self, node: Node) -> None:
        node.previous.next, node.next.previous = node.next, node.previous
        node.removed = True
        node.unlink_inputs()

    @property
    def delegated_graphs(self) -> list["Graph"]:
        return [graph for node in self if (graph := node.delegated)]

    def with_delegated(self) -> Iterator[Node]:
        """Its nodes, with the graph of a delegate in the place of each call that has one."""
        for node in self:
            yield from node.delegated or [node]

    def place_in(self, call: Node) -> None:
        """Makes this the graph of a delegate call. Its first inputs are the call's inputs."""
        for node in (*self, self.output):
            node.delegate_call = call
            node.meta = node.meta or call.meta

    def with_subgraphs(self) -> list["Graph"]:
        graphs = [self]
        for graph in graphs:
            graphs += graph.subgraphs
        return graphs
