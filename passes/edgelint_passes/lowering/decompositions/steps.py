"""The builder in which a decomposition is written."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import inference, operators, sizes
from edgelint_passes.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from edgelint_passes.ir.graph import Node, Role, Value
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.operators import REQUIRED, Operator
from edgelint_passes.ir.sizes import Size
from edgelint_passes.lowering.edge_node import EdgeNode

Results = Value | Iterable[Value] | None  # None leaves the call as it is
Decomposition = Callable[[Node, "Steps"], Results]


_MAX_UNROLLED = 2048


class TooLongError(Exception):
    """A check has to stay quick."""


class Decompositions(dict[str, Decomposition]):
    """A decorator that files a function under each of its spellings, which leave out `aten.`."""

    def __call__(self, spellings: str) -> Callable[[Decomposition], Decomposition]:
        def file(function: Decomposition) -> Decomposition:
            self.update({spelled(each): function for each in spellings.split()})
            return function

        return file


def spelled(name: str) -> str:
    """`aten.cat.default` for `cat`."""
    return [f"aten.{name}.default", f"aten.{name}", name][min(name.count("."), 2)]


class Steps(Builder):
    """Unlike a fix, it keeps every step that torch makes, also one that changes nothing."""

    def __init__(self, call: EdgeNode, may_unroll: bool = True) -> None:
        self._most = _MAX_UNROLLED if may_unroll else 1
        self._is_in_a_pte, self._copy, self.dialect = False, "", Dialect.CORE
        self.like = self._call = call
        self.nodes, self.parts = [], list[EdgeNode]()
        self._measured = [each for each in (*call.inputs, *call.outputs) if each.is_tensor]
        self.any_tensor = self._measured[0].type if self._measured else TensorType(FLOAT32, (), ())
        self._device_of = self.any_tensor

    def add_node(self, operator: Operator, results: list[Value], arguments: dict[str, Any]) -> Node:
        defaults = {
            name: None if each is REQUIRED else each for name, each in operator.defaults.items()
        }
        part = EdgeNode(operator, defaults | arguments, results, self._call.origin)
        part.is_rough, part.doubt = self._call.is_rough, self._call.doubt
        self.nodes.append(part)
        self.parts.append(part)
        return part

    # Any operator, with its arguments as torch takes them

    def ops(
        self, name: str, types: Sequence[TensorType], /, *args: Any, **named: Any
    ) -> list[Value]:
        operator = operators.lookup(spelled(name))
        return self.call(
            operator.full_name, types, **dict(zip(operator.kinds, args, strict=False)), **named
        )

    def op(self, name: str, result: TensorType, /, *args: Any, **named: Any) -> Value:
        return self.ops(name, [result], *args, **named)[0]

    def last(self, name: str, /, *args: Any, **named: Any) -> list[Value]:
        """The step whose results have the types of the call's own."""
        return self.ops(name, [each.type for each in self.like.outputs], *args, **named)

    def as_it_is(self, full_name: str, arguments: dict[str, Any]) -> list[Value]:
        results = [Value("", each.type) for each in self.like.outputs]
        for own, given in zip(results, self.like.outputs, strict=True):
            own.size = given.size
        is_same = full_name == self.like.operator.full_name
        self.add_node(
            self.like.operator if is_same else operators.lookup(full_name), results, arguments
        )
        return results

    def pointwise(self, name: str, /, *args: Any, dtype: DType | None = None) -> Value:
        tensors = [each.type for each in args if type(each) is Value and each.is_tensor]
        result = inference.elementwise(tensors, dtype or inference.promoted(tensors))
        return self.op(name, result, *args)

    def reduced(self, name: str, x: Value, dims: Sequence[int], keepdim: bool = True) -> Value:
        gone = {dim % max(len(x.shape), 1) for dim in dims}
        shape = [
            1 if n in gone else size for n, size in enumerate(x.shape) if keepdim or n not in gone
        ]
        return self.op(name, inference.fresh(x.type, shape), x, list(dims), keepdim)

    # Dtypes

    def to(self, x: Value, dtype: DType, full_name: str = "_to_copy") -> Value:
        if x.dtype is dtype:
            return x
        return self.op(full_name, inference.converted(x.type, dtype), x, dtype=dtype)

    def widened(self, x: Value) -> Value:
        """torch computes in float32 what is given in half precision."""
        return self.to(x, FLOAT32) if x.dtype in (FLOAT16, BFLOAT16) else x

    def constant(self, dtype: DType) -> Value:
        value = Value("", inference.fresh(self.any_tensor, (), dtype))
        value.role = Role.CONSTANT
        return value

    def number(self, number: float, dtype: DType) -> Value:
        return self.op(
            "scalar_tensor", inference.fresh(self.any_tensor, (), dtype), number, dtype=dtype
        )

    # Shapes

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        return self.view(x, shape)

    def view(self, x: Value, shape: Sequence[Size], spelled_as: list[Any] | None = None) -> Value:
        result = inference.viewed(x.type, shape)
        x, result = (x, result) if result else (self.clone(x), inference.fresh(x.type, shape))
        return self.op("view", result, x, spelled_as or self.spell(shape, x))

    def expand(self, x: Value, shape: Sequence[Size]) -> Value:
        return self.op("expand", inference.expanded(x.type, shape), x, self.spell(shape, x))

    def unsqueeze(self, x: Value, dim: int) -> Value:
        at = dim % (len(x.shape) + 1)
        step = x.shape[at] * x.type.strides[at] if x.shape[at:] else 1
        shape, strides = list(x.shape), list(x.type.strides)
        shape[at:at], strides[at:at] = [1], [step]
        return self.op(
            "unsqueeze", x.type._replace(shape=tuple(shape), strides=tuple(strides)), x, dim
        )

    def squeeze(self, x: Value, dim: int) -> Value:
        at = dim % len(x.shape)
        shape, strides = (each[:at] + each[at + 1 :] for each in (x.shape, x.type.strides))
        return self.op("squeeze.dims", x.type._replace(shape=shape, strides=strides), x, [dim])

    def swap(self, x: Value, first: int, second: int) -> Value:
        order = list(range(len(x.shape)))
        order[first], order[second] = order[second], order[first]
        return self.permute(x, order)

    def slice(self, x: Value, dim: int, start: int, length: Size) -> Value:
        result = inference.narrowed(x.type, dim, start, length)
        return self.op("slice.Tensor", result, x, dim, start, self.size(start + length))

    def unbind(self, x: Value, dim: int) -> list[Value]:
        pieces = [self.slice(x, dim, start, 1) for start in range(self.count(x.shape[dim]))]
        return [self.squeeze(each, dim) for each in pieces]

    def stack(self, parts: Sequence[Value], dim: int) -> Value:
        shape, at = parts[0].shape, dim % (len(parts[0].shape) + 1)
        if at == len(shape):
            return self.cat([self.unsqueeze(each, at) for each in parts], at)
        return self.view(self.cat(parts, at), [*shape[:at], len(parts), *shape[at:]])

    # Sizes

    def spell(self, shape: Sequence[Size], near: Value) -> list[Value | int]:
        return [self.size(each, near) for each in shape]

    def size(self, size: Size, *near: Value) -> Value | int:
        try:
            return super().size(size, *near)
        except ValueError:
            holder = next(each for each in (*self.like.inputs, *near) if each.is_tensor)
            return self._size("aten.sym_size.int", size, self=holder, dim=0)

    def count(self, size: Size) -> int:
        """How often something is unrolled."""
        if not 0 <= (count := sizes.example(size)) <= self._most:
            raise TooLongError
        return count
