"""Matches the arguments that a reader finds to an operator's schema."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from edgelint_passes.ir import operators
from edgelint_passes.ir.dtypes import DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import REQUIRED, Operator

Arguments = list[tuple[str, Any]]  # an empty name marks a positional argument
_CHECKED = {Op.SYM_SIZE, Op.SLICE, Op.PERMUTE, Op.SOFTMAX}
_INT64 = range(-(2**63), 2**64)


def _is_tensor(argument: Any) -> bool:
    return type(argument) is Value and argument.is_tensor


def _is_int(argument: Any) -> bool:
    if type(argument) is Value:
        return not argument.is_tensor
    return isinstance(argument, int) and argument in _INT64


def _is_number(argument: Any) -> bool:
    return type(argument) is float or _is_int(argument)


_ACCEPTS: dict[str, Callable[[Any], bool]] = {
    "tensor": _is_tensor,
    "tensors": lambda items: type(items) is list and all(x is None or _is_tensor(x) for x in items),
    "int": _is_int,
    "ints": lambda items: type(items) is list and all(map(_is_int, items)),
    "bool": _is_int,
    "float": _is_number,
    "number": _is_number,
    "dtype": lambda argument: type(argument) is DType,
}


def _takes_a_number(operator: Operator, name: str) -> bool:
    """Whether a tensor parameter also accepts a number: `1 - x` decomposes to `sub(1, x)`."""
    if name == "self":
        return operator.op in (Op.SUB, Op.DIV)
    return name in ("other", "src", "exponent")


def make_node(
    name: str,
    operator: Operator,
    arguments: Arguments,
    outputs: list[Value],
    meta: Mapping[str, Any],
    raw: Any = None,
) -> Node:
    """Builds a node. If the call does not fit the schema, its operator becomes an unknown one."""
    args = _bind(operator, arguments) if operator.parameters else None
    if args is None or not _fits(operator, args, outputs):  # as a newer release's call may not
        if operator.parameters:
            operator = operators.unknown(operator.full_name)
        args = _numbered(arguments)
    return Node(name, operator, args, outputs, meta, raw)


def _numbered(arguments: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    args: dict[str, Any] = {}
    for index, (name, argument) in enumerate(arguments):
        args[name if name.isidentifier() and name not in args else str(index)] = argument
    return args


def _bind(operator: Operator, arguments: Arguments) -> dict[str, Any] | None:
    args, kinds = operator.defaults.copy(), operator.kinds
    for index, (name, argument) in enumerate(arguments):
        if not name and index < len(operator.parameters):
            name = operator.parameters[index].name
        kind = kinds.get(name)
        if kind is None:
            return None
        if kind == "tensor" and type(argument) is Value and argument.is_tensor:
            pass  # by far the most common
        elif argument is None:
            if not kind.endswith("?"):
                return None
        elif (accepts := _ACCEPTS.get(kind.rstrip("?"))) and not accepts(argument):
            if kind.startswith("ints") and _is_int(argument):
                argument = [argument]
            elif not (_takes_a_number(operator, name) and _is_number(argument)):
                return None
        args[name] = argument
    return None if REQUIRED in args.values() else args


def _fits(operator: Operator, args: dict[str, Any], outputs: list[Value]) -> bool:
    count = operator.results
    if count is not None and (len(outputs) != count or not all(out.is_tensor for out in outputs)):
        return False
    if operator.op not in _CHECKED:
        return True
    if operator.op is Op.SYM_SIZE:
        return len(outputs) == 1
    rank = max(len(args["self"].shape), operator.op is not Op.SLICE)
    dims = args.get("dims") or [args[key] for key in ("dim", "dim0", "dim1") if key in args]
    return all(isinstance(dim, int) and -rank <= dim < rank for dim in dims)
