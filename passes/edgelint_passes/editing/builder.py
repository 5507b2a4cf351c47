"""Makes new nodes, in the graph's own dialect and with their types inferred.

    with graph.builder(like=node) as build:
        scores = build.bmm(query, build.permute(key, [0, 2, 1]))
        fix = Fix.safe(build.replace(node, build.softmax(scores)))

Fixes, rewrites and the decompositions of a forecast all use it. The graph does not change until
the edits are applied.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations_with_replacement
from typing import Any

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.analysis.constants import ancestry
from edgelint_passes.editing.edits import Edit, Insert, Redirect, Remove
from edgelint_passes.ir import (
    BOOL,
    CONVERSIONS,
    FLOAT32,
    FLOAT64,
    INT64,
    RESHAPES,
    Dialect,
    DType,
    Node,
    Op,
    Operator,
    Quantization,
    Role,
    Size,
    TensorType,
    Value,
    inference,
    operators,
    sizes,
)
from edgelint_passes.ir.inference import CannotBuildError, require
from edgelint_passes.ir.pte_method import ELIDED_VIEW

Operand = Value | int | float
TO_DIM_ORDER_COPY = "dim_order_ops._to_dim_order_copy.default"
_SIZE_OF = "aten.sym_size.int"
_MAX_FACTORS = 3  # of a dynamic size, such as batch * heads * length
_UNARY = (Op.SIGMOID, Op.TANH, Op.SQRT, Op.RSQRT, Op.EXP, Op.NEG, Op.ABS, Op.RELU, Op.LOG)


class TooLongError(Exception):
    """A loop has more steps than a quick check can unroll."""


class Builder:
    """Builds new nodes, which take their source line and quantizer annotations from `like`.

    With a graph, it builds a fix, and leaves out the steps that change nothing. Without one, it
    builds a decomposition into core ATen, and keeps every step that torch would make.
    """

    def __init__(self, like: Node, graph: AnalysedGraph | None = None) -> None:
        self.like, self._graph = like, graph
        self.dialect = graph.dialect if graph else Dialect.CORE
        self.nodes: list[Node] = []
        self.to_store: list[Value] = []
        self.max_unrolled = 2048
        self._keeps_every_step = graph is None
        self._copy = "_copy" if self.dialect is Dialect.EDGE else ""  # an edge graph has no views
        self._tensors = [value for value in (*like.inputs, *like.outputs) if value.is_tensor]
        self.any_tensor = self._tensors[0].type if self._tensors else TensorType(FLOAT32, (), ())

    @property
    def graph(self) -> AnalysedGraph:
        assert self._graph, "a decomposition sees only its own call"
        return self._graph

    # Putting the nodes into the graph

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

    def stored(self, value: Value) -> Value:
        """Marks a value to be computed once and kept in the file, and returns it."""
        graph, weights = self.graph, self.graph.program.weights
        require(graph.is_outermost and value.producer)
        for source in ancestry(value):
            if source.producer:
                require(weights.can_compute(source.producer))
            elif not source.recipe:
                require(source in graph.constants and weights.can_read(source))
                require(not source.must_stay)
        self.to_store.append(value)
        return value

    def shared(self, key: Hashable, make: Callable[[], Sequence[Value]]) -> Sequence[Value]:
        """Returns the values that an earlier fix built under `key`, or else calls `make`."""
        found = self.graph.built.get(key, ())
        makers = [value.producer for value in found if value.producer]
        are_there = (n.name and not n.removed and n.position < self.like.position for n in makers)
        if not found or not all(are_there):
            found = self.graph.built[key] = make()
        return found

    # Shapes

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        """Reshape, skipping no-ops and merging views."""
        if self._keeps_every_step:
            return self.view(x, shape)
        while x.producer in self.nodes and x.producer.op is Op.VIEW:
            x = x.producer.input
        return x if x.shape == tuple(shape) else self.view(x, shape)

    def transpose(self, x: Value, first: int = -2, second: int = -1) -> Value:
        order = list(range(len(x.shape)))
        order[first], order[second] = order[second], order[first]
        is_noop = order == sorted(order) and not self._keeps_every_step
        return x if is_noop else self.permute(x, order)

    def laid_out_as(self, x: Value, wanted: TensorType) -> Value:
        """Gives `x` the layout of `wanted`, since a later `view` may rely on the strides."""
        # An edge graph keeps no strides, except for channels-last.
        if not self._copy or wanted.is_channels_last:
            # Even the stride of a size of 1 can decide whether a pool answers in channels-last.
            pools_alike = x.type.suggested_order == wanted.suggested_order
            is_alike = pools_alike and x.type.has_same_strides(wanted)
            return x if is_alike else self.clone(x, wanted.dim_order)
        # An edge clone takes two orders only. One channel gives a third, though it is stored last.
        order = wanted.suggested_order
        return x if x.type.same_layout(wanted.packed(order)) else self.clone(x, order)

    def view(self, x: Value, shape: Sequence[Size], size: list[Any] | None = None) -> Value:
        """A view, or a copy where needed. `size` is the argument, if it differs from the shape."""
        result = inference.viewed(x.type, shape)
        if result is None and not self._copy:
            x = self.clone(x)
        is_in_a_pte = self._graph and self._graph.program.pte
        if result and is_in_a_pte and result.is_static and x.type.is_contiguous:
            return self.add_node(ELIDED_VIEW, [Value("", result)], {"self": x}).output
        # A backend may take a view with one -1. Beside a size that may be 0, -1 is ambiguous.
        is_inferred = sum(type(n) is not int for n in shape) == 1 and not self._keeps_every_step
        if not size:
            size = [-1 if is_inferred and type(n) is not int else self.size(n, x) for n in shape]
        return self._view("view.default", result or inference.fresh(x.type, shape), x, size)

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return self._view("permute.default", inference.permuted(x.type, order), x, list(order))

    def expand(self, x: Value, shape: Sequence[Size]) -> Value:
        own = [None] * (len(shape) - len(x.shape)) + list(x.shape)
        if self._keeps_every_step:
            size = self.sizes(shape, x)
        else:
            pairs = zip(own, shape, strict=True)
            size = [-1 if new == old else self.size(new) for old, new in pairs]
        return self._view("expand.default", inference.expanded(x.type, shape), x, size)

    def unsqueeze(self, x: Value, dim: int) -> Value:
        at = dim % (len(x.shape) + 1)
        shape, strides = list(x.shape), list(x.type.strides)
        strides.insert(at, shape[at] * strides[at] if shape[at:] else 1)
        shape.insert(at, 1)
        result = x.type._replace(shape=tuple(shape), strides=tuple(strides))
        return self._view("unsqueeze.default", result, x, dim)

    def squeeze(self, x: Value, dim: int) -> Value:
        at = dim % len(x.shape)
        shape, strides = (dims[:at] + dims[at + 1 :] for dims in (x.shape, x.type.strides))
        return self._view("squeeze.dims", x.type._replace(shape=shape, strides=strides), x, [dim])

    def slice(self, x: Value, dim: int, start: int, length: Size, step: int = 1) -> Value:
        if not self._keeps_every_step:
            require(isinstance(length, int))
            dim %= len(x.shape)
            if length == x.shape[dim]:
                return x
        result = inference.narrowed(x.type, dim, start, length)
        strides = inference.with_size(result.strides, dim, result.strides[dim] * step)
        end = self.size(start + (length - 1) * step + 1)
        result = result._replace(strides=strides)
        return self._view("slice.Tensor", result, x, dim, start, end, step)

    def unbind(self, x: Value, dim: int) -> list[Value]:
        pieces = [self.slice(x, dim, start, 1) for start in range(self.unrolled(x.shape[dim]))]
        return [self.squeeze(piece, dim) for piece in pieces]

    def stack(self, tensors: Sequence[Value], dim: int) -> Value:
        shape, at = tensors[0].shape, dim % (len(tensors[0].shape) + 1)
        if at == len(shape):
            return self.cat([self.unsqueeze(x, at) for x in tensors], at)
        return self.view(self.cat(tensors, at), [*shape[:at], len(tensors), *shape[at:]])

    def split(self, x: Value, lengths: Sequence[int], dim: int) -> list[Value]:
        pieces = [
            inference.narrowed(x.type, dim, sum(lengths[:index]), length)
            for index, length in enumerate(lengths)
        ]
        pieces = [piece.packed() for piece in pieces] if self._copy else pieces
        return self.ops(f"split_with_sizes{self._copy}", pieces, x, list(lengths), dim)

    def cat(self, tensors: Sequence[Value], dim: int) -> Value:
        return self.op("cat", inference.joined([x.type for x in tensors], dim), list(tensors), dim)

    def pad(self, x: Value, amounts: Sequence[int], value: float) -> Value:
        result = inference.padded(x.type, amounts)
        return self.op("constant_pad_nd", result, x, list(amounts), value)

    def clone(self, x: Value, order: Sequence[int] | None = None) -> Value:
        """A copy with its dimensions in that order in memory, by default contiguous."""
        order = list(order or range(len(x.shape)))
        if self._copy:
            full_name = "dim_order_ops._clone_dim_order.default"
            return self.op(full_name, x.type.packed(order), self=x, dim_order=order)
        if order != sorted(order):
            undo = [order.index(dim) for dim in range(len(order))]
            return self.permute(self.clone(self.permute(x, order)), undo)
        return self.op("clone", x.type.packed(), self=x, memory_format="contiguous")

    # Sizes

    def size(self, size: Size, *near: Value) -> Value | int:
        """A size as an argument. A dynamic one is read from tensors, or multiplied from theirs."""
        if isinstance(size, int):
            return size
        tensors = [x for x in (*self._tensors, *near) if x not in self.like.outputs]
        holders = {n: x for x in reversed(tensors) for n in x.shape if not isinstance(n, int)}
        factors = _factors(size, list(holders))
        if not factors and self._keeps_every_step:  # a forecast needs only some node that gives it
            return self._size(_SIZE_OF, size, self=tensors[0], dim=0)
        if not factors:
            raise CannotBuildError(f"no tensor here has the size {size}")

        def argument(factor: Size) -> Value | int:
            if isinstance(factor, int):
                return factor
            holder = holders[factor]
            return self._size(_SIZE_OF, factor, self=holder, dim=holder.shape.index(factor))

        result, *others = map(argument, factors)
        for count, factor in enumerate(others, 2):
            result = self._size("_operator.mul", sizes.product(factors[:count]), a=result, b=factor)
        return result

    def sizes(self, shape: Sequence[Size], near: Value) -> list[Value | int]:
        return [self.size(size, near) for size in shape]

    def size_times(self, first: Value, second: Value) -> Value:
        assert first.size and second.size
        return self._size("_operator.mul", first.size * second.size, a=first, b=second)

    def size_modulo(self, dividend: Value, divisor: int) -> Value:
        """Python's remainder, from a floor division."""
        size = dividend.size
        assert isinstance(size, sizes.Symbolic)
        low, high = (end // divisor if math.isfinite(end) else end for end in sizes.bounds(size))
        name, text = (f"FloorDiv({size.text(in_file)}, {divisor})" for in_file in (False, True))
        whole = sizes.symbol(name, (low, high), text, sizes.example(size) // divisor)
        quotient = self._size("_operator.floordiv", whole, a=dividend, b=divisor)
        multiple = self._size("_operator.mul", whole * divisor, a=quotient, b=divisor)
        return self._size("_operator.sub", size - whole * divisor, a=dividend, b=multiple)

    def unrolled(self, size: Size) -> int:
        """Returns the step count of a loop over that size, or raises `TooLongError`."""
        if not 0 <= (count := sizes.example(size)) <= self.max_unrolled:
            raise TooLongError
        return count

    # New tensors

    def full(self, shape: Sequence[Size], number: float, dtype: DType) -> Value:
        result, size = inference.fresh(self.any_tensor, shape, dtype), list(map(self.size, shape))
        return self.op("full", result, size, number, dtype=dtype, **self._device)

    def arange(self, end: Size) -> Value:
        result = inference.fresh(self.any_tensor, [end], INT64)
        return self.op("arange.start_step", result, 0, self.size(end), **self._device)

    def grid(self, rows: int, columns: int) -> tuple[Value, Value]:
        """The row numbers and the column numbers of a matrix, to compute it from."""
        down, across = (self.cast(self.arange(count), FLOAT64) for count in (rows, columns))
        return self.view(down, [rows, 1]), across

    def number(self, number: float) -> Value:
        """A float32 tensor of one element, which all layers share."""
        return self.shared(("number", number), lambda: [self.full([1], number, FLOAT32)])[0]

    def scalar_tensor(self, number: Operand, dtype: DType) -> Value:
        result = inference.fresh(self.any_tensor, (), dtype)
        return self.op("scalar_tensor", result, number, dtype=dtype)

    def constant(self, dtype: DType) -> Value:
        """A number that lowering lifts out of the graph."""
        value = Value("", inference.fresh(self.any_tensor, (), dtype))
        value.role = Role.CONSTANT
        return value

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

    def maximum(self, x: Value, y: Value) -> Value:
        return self.pointwise("maximum", x, y)

    def minimum(self, x: Value, y: Value) -> Value:
        return self.pointwise("minimum", x, y)

    def square(self, x: Value) -> Value:
        return self.pointwise("pow.Tensor_Scalar", x, 2)

    def compare(self, op: Op, x: Value, y: Operand) -> Value:
        result = inference.elementwise([x.type, _type_of(y)], BOOL)
        return self.op(f"{op.value}.{'Tensor' if isinstance(y, Value) else 'Scalar'}", result, x, y)

    def unary(self, op: Op, x: Value) -> Value:
        """A function of floats, such as `Op.TANH`."""
        if op not in _UNARY or not x.dtype.is_float:
            raise CannotBuildError(f"the type of {op.value} of {x.type} is not inferred")
        return self.pointwise(op.value, x)

    def gelu(self, x: Value, approximate: str) -> Value:
        return self.pointwise("gelu", x, approximate)

    def logical_not(self, x: Value) -> Value:
        return self.pointwise("logical_not", x, dtype=BOOL)

    def where(self, condition: Value, x: Value, y: Value) -> Value:
        dtype = inference.promoted([x.type, y.type])
        return self.pointwise("where.self", condition, x, y, dtype=dtype)

    def cast(self, x: Value, dtype: DType) -> Value:
        result = inference.empty_like(x.type, dtype)
        if not self._copy:
            return self.op("_to_copy", result, x, dtype=dtype)
        return self.op(TO_DIM_ORDER_COPY, result, x, dtype=dtype, dim_order=result.dim_order)

    def to(self, x: Value, dtype: DType) -> Value:
        """As `Tensor.to`: no node where the dtype is the same."""
        return x if x.dtype is dtype else self.cast(x, dtype)

    def quantize(self, x: Value, using: Quantization) -> Value:
        result = inference.empty_like(x.type, using.dtype)
        name = "quantized_decomposed.quantize_per_tensor.default"
        return self.op(name, result, x, **using._asdict())

    # Products and reductions

    def bmm(self, x: Value, y: Value) -> Value:
        if (x.shape[0], x.shape[2], x.dtype) != (*y.shape[:2], y.dtype):
            raise CannotBuildError(f"cannot multiply {x.type} by {y.type}")
        result = inference.fresh(x.type, (*x.shape[:2], y.shape[2]))
        return self.op("bmm", result, self=x, mat2=y)

    def linear(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        if (x.shape[-1], x.dtype) != (weight.shape[1], weight.dtype):
            raise CannotBuildError(f"cannot multiply {x.type} by the weight {weight.type}")
        result = inference.fresh(x.type, (*x.shape[:-1], weight.shape[0]))
        return self.op("linear", result, input=x, weight=weight, bias=bias)

    def softmax(self, x: Value) -> Value:
        """Softmax along the last dimension."""
        if self.dialect is Dialect.ATEN:
            return self.op("softmax.int", x.type.packed(), self=x, dim=-1)
        return self.op("_softmax", x.type.packed(), self=x, dim=-1, half_to_float=False)

    def along(self, x: Value, dim: int, matrix: Value) -> Value:
        """Multiplies one dimension by a matrix, which has a row for each result."""
        return self.transpose(self.linear(self.transpose(x, dim), matrix), dim)

    def reduced(self, name: str, x: Value, dims: Sequence[int], keepdim: bool = True) -> Value:
        axes = {dim % max(len(x.shape), 1) for dim in dims}
        shape = [1 if n in axes else s for n, s in enumerate(x.shape) if keepdim or n not in axes]
        return self.op(name, inference.fresh(x.type, shape), x, list(dims), keepdim)

    def any(self, x: Value, dim: int) -> Value:
        """`x.any(dim, keepdim=True)`."""
        result = inference.fresh(x.type, inference.with_size(x.shape, dim, 1), BOOL)
        return self.op("any.dim", result, x, dim, True)

    def mean(self, x: Value, dims: Sequence[int]) -> Value:
        return self.reduced("mean.dim", x, dims)

    def average_pool(self, x: Value, window: Sequence[int], stride: Sequence[int]) -> Value:
        """Average-pools the last two dimensions, without padding."""
        sides = zip(x.shape[-2:], window, stride, strict=True)
        shape = [(sizes.example(side) - size) // step + 1 for side, size, step in sides]
        result = inference.fresh(x.type, (*x.shape[:-2], *shape)).packed(x.type.suggested_order)
        geometry = {"kernel_size": list(window), "stride": list(stride), "count_include_pad": False}
        return self.op("avg_pool2d", result, self=x, **geometry)

    def max(self, x: Value, dim: int) -> list[Value]:
        """The largest elements, and their indices."""
        shape = inference.with_size(x.shape, dim, 1)
        results = [inference.fresh(x.type, shape, dtype) for dtype in (x.dtype, INT64)]
        return self.ops("max.dim", results, self=x, dim=dim, keepdim=True)

    # Any operator

    def again(self, template: Node, x: Value) -> Value:
        """Do to `x` what a view, a copy, a quantize or a dequantize does to its own input."""
        op, recorded = template.op, template.output.type
        if op in CONVERSIONS:
            result = inference.empty_like(x.type, recorded.dtype)
        elif op in (*RESHAPES, Op.ELIDED_VIEW, Op.PERMUTE, Op.EXPAND, Op.REPEAT, Op.CLONE):
            if not x.type.same_layout(template.input.type):
                message = f"{x.type} is not laid out as the input of {template.name} is"
                raise CannotBuildError(message)
            result = recorded._replace(dtype=x.dtype)
        else:
            raise CannotBuildError(f"the type of {template.operator.title} is not inferred")
        return self.repeated([result], template, **{template.input_name: x})[0]

    def repeated(
        self, types: Sequence[TensorType], template: Node | None = None, /, **changes: Any
    ) -> list[Value]:
        """Calls the operator of `template` (by default `like`) with some arguments changed."""
        old = template or self.like
        args = {name: list(arg) if type(arg) is list else arg for name, arg in old.args.items()}
        results = [Value("", result) for result in types]
        node = Node("", old.operator, args | changes, results, old.meta, old.raw)
        node.changed, node.repeats_raw = old.changed.union(changes), old.repeats_raw
        self.nodes.append(node)
        return results

    def ops(
        self, name: str, types: Sequence[TensorType], /, *args: Any, **named: Any
    ) -> list[Value]:
        """Adds a call with torch's arguments. `name` may leave out `aten.` and `.default`."""
        operator = operators.lookup(operators.full_name_of(name))
        arguments = dict(zip(operator.kinds, args, strict=False), **named)
        return self.add_node(operator, [Value("", result) for result in types], arguments).outputs

    def op(self, name: str, result: TensorType, /, *args: Any, **named: Any) -> Value:
        return self.ops(name, [result], *args, **named)[0]

    def last(self, name: str, /, *args: Any, **named: Any) -> list[Value]:
        """Adds the final call of a decomposition, whose result types are those of `like`."""
        return self.ops(name, [result.type for result in self.like.outputs], *args, **named)

    def pointwise(self, name: str, /, *args: Any, dtype: DType | None = None) -> Value:
        """Adds an elementwise call. Its dtype defaults to the promoted dtype of its tensors."""
        tensors = [arg.type for arg in args if type(arg) is Value and arg.is_tensor]
        result = inference.elementwise(tensors, dtype or inference.promoted(tensors))
        return self.op(name, result, *args)

    def add_node(self, operator: Operator, results: list[Value], arguments: dict[str, Any]) -> Node:
        self.nodes.append(node := self.like.derived(operator, arguments, results))
        return node

    @property
    def _device(self) -> dict[str, str]:
        return {} if self.any_tensor.device == "cpu" else {"device": self.any_tensor.device}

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
        return self.op(f"{name}.Tensor", result, self=x, other=y)

    def _view(self, name: str, result: TensorType, /, *args: Any) -> Value:
        name = name.replace(".", f"{self._copy}.")
        return self.op(name, result.packed() if self._copy else result, *args)


def _type_of(operand: Operand) -> inference.Operand:
    return operand.type if isinstance(operand, Value) else operand


def _factors(size: Size, known: Sequence[Size]) -> list[Size]:
    """Known sizes, and perhaps a number, whose product is the size. Empty if there are none."""
    if size in known:
        return [size]
    for count in range(1, _MAX_FACTORS + 1):
        for chosen in combinations_with_replacement(known, count):
            product = sizes.product(chosen)
            number = sizes.example(size) // max(sizes.example(product), 1)
            if product * number == size:
                return [*chosen, number] if number != 1 else [*chosen]
    return []
