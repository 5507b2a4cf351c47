"""Computes a constant by running the nodes that produce it in numpy."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from edgelint.constant_folding.arrays import Array, np
from edgelint.constant_folding.casts import MayDifferFromTorchError, converted
from edgelint.constant_folding.operators import OPERATORS, is_plain
from edgelint_passes.analysis.constants import ancestry, sources_of
from edgelint_passes.ir import Node, Op, Value, operators, sizes

COVERED = Path(__file__).with_name("covered.txt")
_MAX_ELEMENTS = 2**30


@cache
def _covered() -> dict[str, list[str]]:
    """For each operator, the dtypes in which numpy's result was tested to equal torch's."""
    lines = (line.split() for line in COVERED.read_text("utf-8").splitlines()[1:])
    return {full_name: dtypes for full_name, *dtypes in lines}


def _operator_of(node: Node) -> operators.Operator:
    return operators.lookup("aten.view.default") if node.op is Op.ELIDED_VIEW else node.operator


def can_evaluate(node: Node) -> bool:
    operator = _operator_of(node)
    dtypes = _covered().get(operator.full_name, ())
    fit = (
        value.dtype.name in dtypes
        and value.type.is_static
        and value.type.device == "cpu"
        and 0 < sizes.example(value.type.numel) <= _MAX_ELEMENTS
        for value in (*node.inputs, *node.outputs)
    )
    return operator.name in OPERATORS and all(fit) and is_plain(node)


def evaluate(constant: Value, load: Callable[[Value], Array]) -> Array:
    """Computes `constant`, reading stored tensors with `load`. Frees arrays after their last use.

    Raises MayDifferFromTorchError for values on which numpy is not sure to equal torch.
    """
    order = ancestry(constant)
    uses = Counter(source for value in order for source in sources_of(value))
    arrays: dict[Value, Array] = {}
    for value in order:
        if value.producer:
            arrays[value] = _result(value, value.producer, arrays)
        else:
            arrays[value] = arrays[value.recipe] if value.recipe else load(value)
        for source in sources_of(value):
            uses[source] -= 1
            if not uses[source]:
                del arrays[source]
    return arrays[constant]


def _result(value: Value, node: Node, arrays: dict[Value, Array]) -> Array:
    arguments = {name: _with_arrays(argument, arrays) for name, argument in node.args.items()}
    try:
        with np.errstate(all="ignore"):
            result = OPERATORS[_operator_of(node).name](node, arguments)
            result = result[node.outputs.index(value)] if isinstance(result, list) else result
            result = converted(result, value.dtype)
        if result.shape != value.shape:
            raise ValueError(f"it comes to {list(result.shape)}, and not to {value.type}")
    except (MayDifferFromTorchError, ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise MayDifferFromTorchError(f"{node.name} is left to the device: {error}") from None
    return result


def _with_arrays(argument: Any, arrays: dict[Value, Array]) -> Any:
    if isinstance(argument, list):
        return [_with_arrays(item, arrays) for item in argument]
    return arrays.get(argument) if isinstance(argument, Value) else argument
