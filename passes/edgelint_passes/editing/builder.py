"""Makes the nodes of a fix, in the graph's own dialect and with their types inferred.

    with graph.builder(like=node) as build:
        scores = build.bmm(query, build.permute(key, [0, 2, 1]))
        fix = Fix.safe(build.replace(node, build.softmax(scores)))

The graph does not change until the edits are applied.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

from edgelint_passes.editing.edits import Edit, Insert, Redirect, Remove
from edgelint_passes.ir import inference, operators, sizes
from edgelint_passes.ir.dtypes import BOOL, FLOAT32, INT64, DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.inference import CannotBuildError
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.model import Dialect, Quantization
from edgelint_passes.ir.op import RESHAPES, Op
from edgelint_passes.ir.operators import Operator
from edgelint_passes.ir.pte_method import ELIDED_VIEW
from edgelint_passes.ir.sizes import Size

Operand = Value | int | float
_MAX_FACTORS = 3  # of a dynamic size, such as batch * heads * length
_UNARY = (Op.SIGMOID, Op.TANH, Op.SQRT, Op.RSQRT, Op.EXP, Op.NEG, Op.ABS, Op.RELU, Op.LOG)


class Builder:
    """New nodes take their source line and their quantizer's marks from `like`."""

    def __init__(self, dialect: Dialect, like: Node, is_in_a_pte: bool = False) -> None:
        self._is_in_a_pte = is_in_a_pte  # in a .pte
        self.nodes: list[Node] = []
        self.like = like
        self.dialect = dialect
        self._copy = "_copy" if dialect is Dialect.EDGE else ""  # an edge graph has no views
        tensors = [value for value in (*like.inputs, *like.outputs) if value.is_tensor]
        self._device_of = tensors[0].type if tensors else TensorType(FLOAT32, (), ())
        self._measured = tensors  # where a dynamic size can be read from

    # What the nodes are for

    def insert(self, before: Node) -> list[Edit]:
        """The edits that put the nodes made so far into the graph."""
        nodes, self.nodes = self.nodes, []
        return [Insert(node, before) for node in nodes]

    def replace(self, old: Node, *results: Value) -> list[Edit]:
        """The edits that put the nodes where `old` is, and give `results` to its users."""
        pairs = list(zip(old.outputs, results, strict=False))
        for before, after in pairs:
            if before.dtype is not after.dtype or before.shape != after.shape:
                raise CannotBuildError(f"{after.type} cannot take the place of {before.type}")
        needed = set(results)
        for node in reversed(self.nodes):
            needed.update(() if needed.isdisjoint(node.outputs) else node.inputs)
        self.nodes = [node for node in self.nodes if not needed.isdisjoint(node.outputs)]
        return [*self.insert(old), *(Redirect(*pair) for pair in pairs), Remove(old)]

    # Shapes

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        """Reshape, skipping no-ops and merging views."""
        while x.producer in self.nodes and x.producer.op is Op.VIEW:
            x = x.producer.input
        return x if x.shape == tuple(shape) else self.view(x, shape)

    def transpose(self, x: Value) -> Value:
        """Of the last two dimensions."""
        rank = len(x.shape)
        return self.permute(x, [*range(rank - 2), rank - 1, rank - 2])

    def laid_out_as(self, x: Value, wanted: TensorType) -> Value:
        """A later `view` may rely on strides. An edge graph has none but channels-last."""
        if not self._copy or wanted.is_channels_last:
            # Even the stride of a size of 1 can decide whether a pool answers in channels-last.
            pools_alike = x.type.suggested_order == wanted.suggested_order
            is_alike = pools_alike and x.type.places_alike(wanted)
            return x if is_alike else self.clone(x, wanted.dim_order)
        # An edge clone takes two orders only. One channel gives a third, though it is stored last.
        order = wanted.suggested_order
        return x if x.type.same_layout(wanted.packed(order)) else self.clone(x, order)

    def view(self, x: Value, shape: Sequence[Size]) -> Value:
        """As `reshape`: it copies where it has to."""
        result = inference.viewed(x.type, shape)
        if result is None and not self._copy:
            return self.view(self.clone(x), shape)
        if result and self._is_in_a_pte and result.is_static and x.type.is_contiguous:
            return self.add_node(ELIDED_VIEW, [Value("", result)], {"self": x}).output
        result = result or inference.fresh(x.type, shape)
        # A backend may take a view with one -1. Beside a size that may be 0, -1 is ambiguous.
        is_inferred = sum(not isinstance(size, int) for size in shape) == 1
        size = [-1 if is_inferred and type(n) is not int else self.size(n, x) for n in shape]
        return self._view("view.default", result, self=x, size=size)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        result = inference.permuted(x.type, order)
        return self._view("permute.default", result, self=x, dims=list(order))

    def expand(self, x: Value, shape: Sequence[Size]) -> Value:
        own = [None] * (len(shape) - len(x.shape)) + list(x.shape)
        size = [-1 if new == old else self.size(new) for old, new in zip(own, shape, strict=True)]
        return self._view("expand.default", inference.expanded(x.type, shape), self=x, size=size)

    def narrow(self, x: Value, dim: int, start: int, length: int) -> Value:
        result = inference.narrowed(x.type, dim, start, length)
        return self._view("slice.Tensor", result, self=x, dim=dim, start=start, end=start + length)

    def split(self, x: Value, lengths: Sequence[int], dim: int) -> list[Value]:
        starts = [sum(lengths[:index]) for index in range(len(lengths))]
        parts = [
            inference.narrowed(x.type, dim, *each) for each in zip(starts, lengths, strict=True)
        ]
        parts = [part.packed() for part in parts] if self._copy else parts
        full_name = f"aten.split_with_sizes{self._copy}.default"
        return self.call(full_name, parts, self=x, split_sizes=list(lengths), dim=dim)

    def cat(self, parts: Sequence[Value], dim: int) -> Value:
        result = inference.joined([part.type for part in parts], dim)
        return self._one("aten.cat.default", result, tensors=list(parts), dim=dim)

    def pad(self, x: Value, amounts: Sequence[int], value: float) -> Value:
        result = inference.padded(x.type, amounts)
        return self._one(
            "aten.constant_pad_nd.default", result, self=x, pad=list(amounts), value=value
        )

    def clone(self, x: Value, order: Sequence[int] | None = None) -> Value:
        """A copy with its dimensions in that order in memory, by default contiguous."""
        order = list(order or range(len(x.shape)))
        if self._copy:
            full_name = "dim_order_ops._clone_dim_order.default"
            return self._one(full_name, x.type.packed(order), self=x, dim_order=order)
        if order != sorted(order):
            undo = [order.index(dim) for dim in range(len(order))]
            return self.permute(self.clone(self.permute(x, order)), undo)
        return self._one("aten.clone.default", x.type.packed(), self=x, memory_format="contiguous")

    def size(self, size: Size, *near: Value) -> Value | int:
        """A size as an argument. A dynamic one is read from tensors, or multiplied from theirs."""
        if isinstance(size, int):
            return size
        holders = {
            each: tensor
            for tensor in reversed((*self._measured, *near))
            if tensor not in self.like.outputs
            for each in tensor.shape
            if not isinstance(each, int)
        }
        factors = _factors(size, list(holders))
        found = [
            n
            if isinstance(n, int)
            else self._size("aten.sym_size.int", n, self=holders[n], dim=holders[n].shape.index(n))
            for n in factors
        ]
        result = found[0]
        for count, factor in enumerate(found[1:], 2):
            result = self._size("_operator.mul", sizes.product(factors[:count]), a=result, b=factor)
        return result

    def size_times(self, first: Value, second: Value) -> Value:
        assert first.size and second.size
        return self._size("_operator.mul", first.size * second.size, a=first, b=second)

    # New tensors

    def full(self, shape: Sequence[Size], number: float, dtype: DType) -> Value:
        result, size = inference.fresh(self._device_of, shape, dtype), list(map(self.size, shape))
        return self._one(
            "aten.full.default", result, size=size, fill_value=number, dtype=dtype, **self._device
        )

    def arange(self, end: Size) -> Value:
        result = inference.fresh(self._device_of, [end], INT64)
        return self._one(
            "aten.arange.start_step", result, start=0, end=self.size(end), **self._device
        )

    # Arithmetic

    def add(self, x: Value, y: Operand) -> Value:
        return self._binary("add", x, y)

    def sub(self, x: Value, y: Operand) -> Value:
        return self._binary("sub", x, y)

    def mul(self, x: Value, y: Operand) -> Value:
        return self._binary("mul", x, y)

    def div(self, x: Value, y: Operand) -> Value:
        dtype = inference.promoted([x.type, _type_of(y)])
        return self._binary("div", x, y, dtype if dtype.is_float else FLOAT32)

    def extreme(self, op: Op, x: Value, y: Value) -> Value:
        """`Op.MINIMUM` or `Op.MAXIMUM`, element by element."""
        result = inference.elementwise([x.type, y.type], inference.promoted([x.type, y.type]))
        return self._one(f"aten.{op.value}.default", result, self=x, other=y)

    def square(self, x: Value) -> Value:
        result = inference.elementwise([x.type], x.dtype)
        return self._one("aten.pow.Tensor_Scalar", result, self=x, exponent=2)

    def compare(self, op: Op, x: Value, y: Operand) -> Value:
        result = inference.elementwise([x.type, _type_of(y)], BOOL)
        overload = "Tensor" if isinstance(y, Value) else "Scalar"
        return self._one(f"aten.{op.value}.{overload}", result, self=x, other=y)

    def unary(self, op: Op, x: Value) -> Value:
        """A function of floats, such as `Op.TANH`."""
        if op not in _UNARY or not x.dtype.is_float:
            raise CannotBuildError(f"the type of {op.value} of {x.type} is not inferred")
        return self._one(
            f"aten.{op.value}.default", inference.elementwise([x.type], x.dtype), self=x
        )

    def gelu(self, x: Value, approximate: str) -> Value:
        result = inference.elementwise([x.type], x.dtype)
        return self._one("aten.gelu.default", result, self=x, approximate=approximate)

    def logical_not(self, x: Value) -> Value:
        return self._one("aten.logical_not.default", inference.elementwise([x.type], BOOL), self=x)

    def logical_or(self, x: Value, y: Value) -> Value:
        result = inference.elementwise([x.type, y.type], BOOL)
        return self._one("aten.logical_or.default", result, self=x, other=y)

    def where(self, condition: Value, x: Value, y: Value) -> Value:
        dtype = inference.promoted([x.type, y.type])
        result = inference.elementwise([condition.type, x.type, y.type], dtype)
        return self._one("aten.where.self", result, condition=condition, self=x, other=y)

    def cast(self, x: Value, dtype: DType) -> Value:
        result = inference.converted(x.type, dtype)
        if not self._copy:
            return self._one("aten._to_copy.default", result, self=x, dtype=dtype)
        full_name = "dim_order_ops._to_dim_order_copy.default"
        return self._one(full_name, result, self=x, dtype=dtype, dim_order=result.dim_order)

    def quantize(self, x: Value, using: Quantization) -> Value:
        result = inference.converted(x.type, using.dtype)
        full_name = "quantized_decomposed.quantize_per_tensor.default"
        return self._one(full_name, result, input=x, **using._asdict())

    # Products and reductions

    def bmm(self, x: Value, y: Value) -> Value:
        if (x.shape[0], x.shape[2], x.dtype) != (*y.shape[:2], y.dtype):
            raise CannotBuildError(f"cannot multiply {x.type} by {y.type}")
        result = inference.fresh(x.type, (*x.shape[:2], y.shape[2]))
        return self._one("aten.bmm.default", result, self=x, mat2=y)

    def linear(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        if (x.shape[-1], x.dtype) != (weight.shape[1], weight.dtype):
            raise CannotBuildError(f"cannot multiply {x.type} by the weight {weight.type}")
        result = inference.fresh(x.type, (*x.shape[:-1], weight.shape[0]))
        return self._one("aten.linear.default", result, input=x, weight=weight, bias=bias)

    def softmax(self, x: Value) -> Value:
        """Along the last dimension."""
        if self.dialect is Dialect.ATEN:
            return self._one("aten.softmax.int", x.type.packed(), self=x, dim=-1)
        return self._one(
            "aten._softmax.default", x.type.packed(), self=x, dim=-1, half_to_float=False
        )

    def any(self, x: Value, dim: int) -> Value:
        """It keeps the dimension, as the other reductions here do."""
        result = inference.fresh(x.type, inference.with_size(x.shape, dim, 1), BOOL)
        return self._one("aten.any.dim", result, self=x, dim=dim, keepdim=True)

    def mean(self, x: Value, dims: Sequence[int]) -> Value:
        shape = x.shape
        for dim in dims:
            shape = inference.with_size(shape, dim, 1)
        return self._one(
            "aten.mean.dim", inference.fresh(x.type, shape), self=x, dim=list(dims), keepdim=True
        )

    def average_pool(self, x: Value, window: Sequence[int], stride: Sequence[int]) -> Value:
        """Of the last two dimensions, without padding."""
        sides = zip(x.shape[-2:], window, stride, strict=True)
        shape = [(sizes.example(side) - size) // step + 1 for side, size, step in sides]
        result = inference.fresh(x.type, (*x.shape[:-2], *shape)).packed(x.type.suggested_order)
        geometry = {"kernel_size": list(window), "stride": list(stride), "count_include_pad": False}
        return self._one("aten.avg_pool2d.default", result, self=x, **geometry)

    def max(self, x: Value, dim: int) -> list[Value]:
        """The largest elements, and their indices."""
        shape = inference.with_size(x.shape, dim, 1)
        results = [inference.fresh(x.type, shape, dtype) for dtype in (x.dtype, INT64)]
        return self.call("aten.max.dim", results, self=x, dim=dim, keepdim=True)

    # Any operator

    def again(self, template: Node, x: Value) -> Value:
        """Do to `x` what a view, a copy, a quantize or a dequantize does to its own input."""
        op, recorded = template.op, template.output.type
        if op in (Op.QUANTIZE, Op.DEQUANTIZE):
            result = inference.converted(x.type, recorded.dtype)
        elif op in (*RESHAPES, Op.ELIDED_VIEW, Op.PERMUTE, Op.EXPAND, Op.REPEAT, Op.CLONE):
            if not x.type.same_layout(template.input.type):
                raise CannotBuildError(
                    f"{x.type} is not laid out as the input of {template.name} is"
                )
            result = recorded._replace(dtype=x.dtype)
        else:
            raise CannotBuildError(f"the type of {template.operator.title} is not inferred")
        args = {
            name: list(each) if type(each) is list else each for name, each in template.args.items()
        }
        args[template.input_name] = x
        node = Node("", template.operator, args, [Value("", result)], template.meta, template.raw)
        node.changed = template.changed | {template.input_name}
        node.repeats_raw = template.repeats_raw
        self.nodes.append(node)
        return node.output

    def call(
        self, full_name: str, results: Sequence[TensorType], /, **arguments: Any
    ) -> list[Value]:
        """For the methods above, which work out `results`."""
        values = [Value("", result) for result in results]
        self.add_node(operators.lookup(full_name), values, arguments)
        return values

    def add_node(self, operator: Operator, results: list[Value], arguments: dict[str, Any]) -> Node:
        node = Node(
            "", operator, operator.defaults | arguments, results, self.like.meta, self.like.raw
        )
        node.changed, node.repeats_raw = frozenset(arguments), False
        self.nodes.append(node)
        return node

    @property
    def _device(self) -> dict[str, str]:
        return {} if self._device_of.device == "cpu" else {"device": self._device_of.device}

    def _size(self, full_name: str, size: Size, /, **arguments: Any) -> Value:
        if known := next((v for n in self.nodes for v in n.outputs if v.size == size), None):
            return known
        result = Value("")
        result.size = size
        self.add_node(operators.lookup(full_name), [result], arguments)
        return result

    def _binary(self, name: str, x: Value, y: Operand, dtype: DType | None = None) -> Value:
        operands = [x.type, _type_of(y)]
        result = inference.elementwise(operands, dtype or inference.promoted(operands))
        if self._copy and not isinstance(y, Value):  # as `to_edge` would have left a number
            y = self.full([], y, result.dtype)
        return self._one(f"aten.{name}.Tensor", result, self=x, other=y)

    def _view(self, name: str, result: TensorType, /, **arguments: Any) -> Value:
        full_name = "aten." + name.replace(".", f"{self._copy}.")
        return self._one(full_name, result.packed() if self._copy else result, **arguments)

    def _one(self, full_name: str, result: TensorType, /, **arguments: Any) -> Value:
        return self.call(full_name, [result], **arguments)[0]


def _type_of(operand: Operand) -> inference.Operand:
    return operand.type if isinstance(operand, Value) else operand


def _factors(size: Size, known: Sequence[Size]) -> list[Size]:
    """Known sizes, and perhaps a number, whose product is the size."""
    if size in known:
        return [size]
    for count in range(1, _MAX_FACTORS + 1):
        for chosen in combinations_with_replacement(known, count):
            product = sizes.product(chosen)
            number = sizes.example(size) // max(sizes.example(product), 1)
            if product * number == size:
                return [*chosen, number] if number != 1 else [*chosen]
    raise CannotBuildError(f"no tensor here has the size {size}")
