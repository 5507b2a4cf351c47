"""What `to_edge` does to one operator that decomposes no further."""

from typing import Any

from edgelint_passes.analysis.aliasing import names_a_format
from edgelint_passes.editing.builder import TO_DIM_ORDER_COPY, Builder
from edgelint_passes.ir import BOOL, FLOAT32, INT32, INT64, Node, Op, Value, inference, operators
from edgelint_passes.lowering.decompositions.registry import renamed
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Recipe, Runtime

_WITH_DIM_ORDER = {
    "aten._to_copy.default": TO_DIM_ORDER_COPY,
    "aten.clone.default": "dim_order_ops._clone_dim_order.default",
    "aten.empty.memory_format": "dim_order_ops._empty_dim_order.default",
}
_ARITHMETIC = ("add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "div.Tensor_mode")
_OF_ONE_DTYPE = frozenset(f"aten.{name}" for name in (*_ARITHMETIC, "minimum.default"))
_NUMBERS = {bool: BOOL, int: INT64, float: FLOAT32}


def edge_steps(node: Node, build: Builder, runtime: Runtime) -> list[Value]:
    operator, args, has_dim_order = node.operator, dict(node.args), runtime.recipe is not Recipe.LLM
    if node.op in (Op.ASSERT, Op.ASSERT_METADATA):
        return []
    if _changes_nothing(node):
        return [node.input]
    if node.op is Op.CAT:
        args["tensors"] = [tensor for tensor in args["tensors"] if tensor.type.numel != 0]
    if node.op is Op.CAT and runtime.release >= Release(1, 6):
        args["tensors"] = [_to_the_result(x, has_dim_order, build) for x in args["tensors"]]
    for name in (name for name in args if operator.kinds.get(name) == "tensor"):
        args[name] = _as_a_tensor(args[name], build)
    if operator.full_name in _OF_ONE_DTYPE:
        for name in ("self", "other"):
            args[name] = _to_the_result(args[name], has_dim_order, build)
    full_name = operator.full_name
    if has_dim_order and full_name in _WITH_DIM_ORDER:
        full_name, layout = _WITH_DIM_ORDER[full_name], args.pop("memory_format", None)
        is_named = layout not in (None, "preserve")
        args["dim_order"] = node.output.type.suggested_order if is_named else None
        if layout == "contiguous":
            args["dim_order"] = list(range(len(node.output.shape)))
    elif operator.aliases and not operator.writes:
        namespace, name, overload = full_name.split(".")
        copying = operators.lookup(f"{namespace}.{name}_copy.{overload}")
        full_name = copying.full_name if copying.is_known else full_name
    return renamed(full_name, args, build)


def _to_the_result(x: Value, has_dim_order: bool, build: Builder) -> Value:
    """Casts an operand to the dtype of the call's result."""
    dtype = build.like.output.dtype
    if x.dtype is dtype or not has_dim_order:
        return build.to(x, dtype)
    return build.op(TO_DIM_ORDER_COPY, inference.empty_like(x.type, dtype), x, dtype=dtype)


def _changes_nothing(node: Node) -> bool:
    if node.op is Op.SLICE:
        return node.input.type.is_static and node.input.shape == node.output.shape
    if node.op is not Op.CAST or node.input.dtype is not node.output.dtype:
        return False
    return not names_a_format(node) or node.input.type.same_layout(node.output.type)


def _as_a_tensor(argument: Any, build: Builder) -> Any:
    if type(argument) in _NUMBERS:
        return build.constant(_NUMBERS[type(argument)])
    if type(argument) is not Value or argument.is_tensor:
        return argument
    return build.scalar_tensor(argument, FLOAT32 if argument.size is None else INT32)
