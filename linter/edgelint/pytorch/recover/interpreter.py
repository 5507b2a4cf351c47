"""Runs a method of a .pte with torch's operators, so that export can trace it."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import traceback
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true

from edgelint.errors import ModelError, describe
from edgelint.pytorch.recover import calls
from edgelint.pytorch.recover.stored_tensors import dtype_of
from edgelint_passes.analysis.aliasing import written_by
from edgelint_passes.analysis.branches import Branches, Steps, nodes_in, steps_of
from edgelint_passes.analysis.weights import is_weight
from edgelint_passes.ir import DType, Graph, Node, Op, Program, Role, Value, sizes
from edgelint_passes.ir.graph import FUSED

NO_TRACE = "none"  # else export records the frames of this file
_SHARE_MEMORY = (Op.ELIDED_VIEW, Op.POINTING_VIEW)
_TO_NHWC, _TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]
aten, quantized = torch.ops.aten, torch.ops.quantized_decomposed


def run(method: Program, stored: dict[Value, Any], inputs: Sequence[Any]) -> list[Any]:
    """The method's results. Lowering also returns each input that is written, and this does not."""
    interpreter = _Interpreter(method, dict(zip(method.user_inputs, inputs, strict=True)))
    for value, tensor in stored.items():
        is_reshaped = value.role is Role.BUFFER and tensor.shape != value.shape
        interpreter.known[value] = tensor.view(value.shape) if is_reshaped else tensor
    interpreter.follow(steps_of(method.graph))
    written = len(interpreter.written.intersection(method.user_inputs))
    return list(map(interpreter.argument, method.graph.outputs[written:]))


def _owner_of(value: Value) -> Value:
    """The tensor whose memory the value lies in."""
    while (node := value.producer) and (node.op in _SHARE_MEMORY or node.operator.writes):
        if not node.operator.aliases:
            break
        value = node.args[node.operator.aliases[0]]
    return value


class _Interpreter:
    def __init__(self, method: Program, known: dict[Any, Any]) -> None:
        assert method.pte
        self._method, self._pte, self.known = method, method.pte, known
        targets = (value for node in method.graph for value in written_by(node))
        self.written = set(map(_owner_of, targets))
        self._unflattened: dict[Value, Any] = {}  # the result of a linear, in its input's shape
        self._has_channels_last = any(order != sorted(order) for order in self._pte.orders.values())

    def follow(self, steps: Steps) -> None:
        for step in steps:
            if isinstance(step, Branches):
                self._choose(step)
                continue
            traceback.set_stack_trace([step.meta.get("stack_trace") or NO_TRACE])
            try:
                if step.op is not Op.ELIDED_VIEW:
                    self._define(step, self._results_of(step))
            except (ModelError, MemoryError):
                raise
            except Exception as error:
                raise ModelError(f"{step.name} cannot be rebuilt: {describe(error)}") from error

    def argument(self, given: Any) -> Any:
        if isinstance(given, list):
            return list(map(self.argument, given))
        if isinstance(given, DType):
            return getattr(torch, given.name.replace("int4", "int8"))
        if not isinstance(given, Value):
            return given
        # A static view has no instruction, so its first reader may be in another branch.
        if given not in self.known and (view := given.producer) and view.op is Op.ELIDED_VIEW:
            self.known[given] = self._reshaped(view.input, list(given.shape))
        return self.known[given]

    def _arguments_of(self, node: Node) -> calls.Arguments:
        return {name: self.argument(given) for name, given in node.args.items()}

    def _define(self, node: Node, results: Any) -> None:
        results = results if isinstance(results, list | tuple) else [results]
        for value, result in zip(node.outputs, results, strict=False):
            # A kernel's other results, such as the statistics of a norm, may differ from torch's.
            is_checked = value.is_tensor and value.users and not node.delegate_call
            self.known[value] = _as_recorded(result, value) if is_checked else result

    # Instructions

    def _results_of(self, node: Node) -> Any:
        if node.delegated:
            return self._of_a_delegate(node, node.delegated)
        if node.op is Op.MOVE:
            return self.argument(node.input)
        if node.op in (Op.ADDMM, Op.MM) and (weight := _weight_of_a_linear(node)):
            return self._linear(node, weight)
        if node.op is Op.BMM and (weight := _weight_of_a_batched_linear(node)):
            return aten.linear.default(self.argument(node.input), self.argument(weight))
        if node.op in (Op.POINTING_VIEW, Op.VIEW):
            results = self._reshaped(node.input, self.argument(node.args["size"]))
        elif node.op is Op.COPY and _owner_of(node.input) is _owner_of(node.args["src"]):
            results = self.argument(node.input)
        else:
            results = calls.call(node, self._arguments_of(node))
        if node.op is Op.VIEW or node.operator.title in calls.VIEWS_BY_COPY:
            return self._kept_apart(node, results)
        is_out_variant = node.operator.aliases and not node.operator.title.endswith("_")
        if is_out_variant and node.operator.writes and not _owner_of(node.output).producer:
            return self.argument(written_by(node)[0]).copy_(results)
        return results

    def _kept_apart(self, node: Node, results: Any) -> Any:
        """Copies views where the file has a copy, and a write would tell the two apart."""
        if self.written.isdisjoint(map(_owner_of, (*node.inputs, *node.outputs))):
            return results
        return [x.clone() for x in (results if isinstance(results, list | tuple) else [results])]

    def _reshaped(self, source: Value, shape: list[Any]) -> Any:
        x = self._unflattened[source] if source in self._unflattened else self.argument(source)
        pairs = zip(x.shape, shape, strict=False)
        is_same = x.dim() == len(shape) and all(statically_known_true(a == b) for a, b in pairs)
        return x if is_same else aten.reshape.default(x, shape)

    def _linear(self, node: Node, weight: Value) -> Any:
        """Lowering flattens a linear's input, and a quantized one has to read its dequantize."""
        source = node.args.get("mat1", node.input)
        bias = self.argument(node.input) if node.op is Op.ADDMM else None
        x = self.argument(source)
        if source.producer and source.producer.op in _SHARE_MEMORY:
            base = self.argument(source.producer.input)
            x = base if base.dim() and statically_known_true(base.shape[-1] == x.shape[-1]) else x
        result = aten.linear.default(x, self.argument(weight), bias)
        if result.dim() == 2:
            return result
        self._unflattened[node.output] = result
        return aten.reshape.default(result, [-1, result.shape[-1]])

    def _choose(self, branches: Branches) -> None:
        sides = branches.if_true, branches.if_false
        nodes = nodes_in([branches])
        inner = (member for node in nodes for member in node.delegated or ())
        read = _sources_of(value for node in (*nodes, *inner) for value in node.inputs)
        given = [value for value in read if value in self.known]
        is_passed = (torch.Tensor, torch.SymInt)
        operands = {id(x): x for x in map(self.known.get, given) if isinstance(x, is_passed)}
        moves = [[n for n in side if isinstance(n, Node) and n.op is Op.MOVE] for side in sides]

        def function(steps: Steps, results: list[Node]) -> Any:
            def branch(*own: Any) -> tuple[Any, ...]:
                inside = dict(zip(operands, own, strict=True))
                known = {v: inside.get(id(self.known[v]), self.known[v]) for v in given}
                interpreter = _Interpreter(self._method, known)
                interpreter.follow(steps)
                return tuple(_of_its_own(known[move.output], own) for move in results)

            return branch

        condition = self.argument(branches.condition)
        if isinstance(condition, torch.Tensor) and condition.numel() > 1:
            condition = condition.all()
        functions = map(function, sides, moves)
        results = torch.ops.higher_order.cond(condition, *functions, tuple(operands.values()))
        for move, result in zip(moves[1], results, strict=True):
            self._define(move, result)

    # Delegates

    def _of_a_delegate(self, call: Node, graph: Graph) -> list[Any]:
        delegate = call.args["delegate"]
        for port, inner, outer in zip(delegate.inputs, graph.inputs, call.inputs, strict=False):
            order = self._pte.order_of(outer)
            to_nchw = _TO_NCHW if port.is_nhwc else range(len(order))
            x = _permuted(self.argument(outer), [order[dim] for dim in to_nchw])
            is_a_number = not order and all("pointwise" in n.operator.flags for n in inner.users)
            self.known[inner] = x if order or is_a_number else x.reshape(1)
        for node in graph:
            is_made_by_its_readers = node.op is Op.DEQUANTIZE and node.raw is FUSED
            if not is_made_by_its_readers and node.output not in self.known:
                self._define(node, self._in_a_delegate(node, graph))
        results = []
        for port, inner, outer in zip(delegate.outputs, graph.outputs, call.outputs, strict=True):
            order = self._pte.order_of(outer)
            to_nhwc = _TO_NHWC if port.is_nhwc else range(len(order))
            x = _permuted(self.known[inner], [to_nhwc[order.index(d)] for d in range(len(order))])
            if self._has_channels_last and len(order) == 4:
                x = x.contiguous(memory_format=calls.memory_format_of(order))
            results.append(x)
        return self._kept_apart(call, results) if self._may_be_views(graph) else results

    def _may_be_views(self, graph: Graph) -> bool:
        makers = (value.producer for value in graph.outputs)
        return any(node is None or node.op in (Op.VIEW, Op.CLONE) for node in makers)

    def _in_a_delegate(self, node: Node, graph: Graph) -> Any:
        if node.operator.title == "_clone_dim_order":  # between NCHW and NHWC
            return self._operand(node.input, node)
        args = {name: self._operand(given, node) for name, given in node.args.items()}
        if node.op is Op.SLICE:  # its bounds were worked out for one shape
            _as_recorded(args["self"], node.input, is_static=True)
        scale = graph.raw.get(node.output)
        if scale:
            using = self.argument(list(scale))
            args["self"] = quantized.dequantize_per_tensor.default(args["self"], *using)
        if node.op is Op.VIEW:
            results = aten.reshape.default(args["self"], args["size"])
        else:
            results = calls.call(node, args)
        return quantized.quantize_per_tensor.default(results, *using) if scale else results

    def _operand(self, given: Any, reader: Node) -> Any:
        """A partitioner needs a dequantize for each reader, with the reader's dtype."""
        if isinstance(given, list):
            return [self._operand(item, reader) for item in given]
        if not isinstance(given, Value) or given in self.known or not given.producer:
            return self.argument(given)
        dequantize, dtype = given.producer, dtype_of(reader.output)
        args = self._arguments_of(dequantize)
        if dtype is torch.float16:
            args |= {name: dtype for name in ("out_dtype", "output_dtype") if name in args}
        return calls.call(dequantize, args)


def _weight_of_a_linear(product: Node) -> Value | None:
    transpose, bias = product.args["mat2"].producer, product.input
    if not transpose or transpose.op is not Op.PERMUTE or transpose.args.get("dims") != [1, 0]:
        return None
    if product.op is Op.ADDMM:
        is_plain = product.args["alpha"] == product.args["beta"] == 1
        if not is_plain or bias.shape != transpose.input.shape[:1]:
            return None
    return transpose.input if is_weight(transpose.input) else None


def _weight_of_a_batched_linear(product: Node) -> Value | None:
    """Lowering expands a linear's weight for each row of a batch that is not contiguous."""
    expand = _owner_of(product.args["mat2"]).made_by(Op.EXPAND)
    transpose = expand and _owner_of(expand.input).made_by(Op.PERMUTE)
    if not (expand and transpose and transpose.args.get("dims") == [1, 0]):
        return None
    forms = transpose.output, expand.input, expand.output, product.args["mat2"]
    is_one_matrix = len({tuple(map(sizes.largest, x.shape[-2:])) for x in forms}) == 1
    return transpose.input if is_one_matrix and is_weight(transpose.input) else None


def _sources_of(values: Iterable[Value]) -> list[Value]:
    """The values, and what `_Interpreter` looks through to read them."""
    sources = list(dict.fromkeys(values))
    for value in sources:
        is_view = value.producer and value.producer.op in (*_SHARE_MEMORY, Op.PERMUTE, Op.EXPAND)
        if value.producer and is_view and value.producer.input not in sources:
            sources.append(value.producer.input)
    return sources


def _of_its_own(result: Any, operands: Sequence[Any]) -> Any:
    """A branch may not return a view of an operand, and both have to return one layout."""
    if not isinstance(result, torch.Tensor):
        return result
    tensors = (x for x in operands if isinstance(x, torch.Tensor))
    is_a_view = any(torch._C._is_alias_of(result, x) for x in tensors)
    return result.clone(memory_format=torch.contiguous_format) if is_a_view else result.contiguous()


def _permuted(x: Any, dims: list[int]) -> Any:
    return x if dims == sorted(dims) else aten.permute_copy.default(x, dims)


def _as_recorded(x: Any, value: Value, is_static: bool = False) -> Any:
    """Holds a result against the file's type for it, which also tells export what is static."""
    if x.dim() != len(value.shape):  # a blob's tensors have at least one dimension
        x = x.reshape([-1] if value.shape else [])
    for size, recorded in zip(x.shape, value.shape, strict=True):
        bound = sizes.largest(recorded)
        if is_static or isinstance(recorded, int):
            torch._check(size == bound, lambda: "its shape is not the one in the file")
        elif isinstance(size, int) or has_free_unbacked_symbols(size):
            torch._check(size <= bound, lambda: "it is larger than the file allows")
    return x if x.dtype is dtype_of(value) else x.to(dtype_of(value))
