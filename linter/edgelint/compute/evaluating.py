"""Works a constant out from the nodes that made it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from edgelint.compute.arrays import Array, np
from edgelint.compute.operators import OPERATORS, is_plain
from edgelint.errors import ModelError
from edgelint_passes.analysis.constants import ancestry, sources_of
from edgelint_passes.ir import sizes
from edgelint_passes.ir.graph import Node, Value

_MAX_ELEMENTS = 2**30
_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def can_evaluate(node: Node) -> bool:
    if node.operator.namespace not in ("aten", "dim_order_ops"):
        return False
    fit = (
        each.dtype.name in _DTYPES
        and each.type.is_static
        and each.type.device == "cpu"
        and 0 < sizes.example(each.type.numel) <= _MAX_ELEMENTS
        for each in (*node.inputs, *node.outputs)
    )
    return node.operator.name in OPERATORS and all(fit) and is_plain(node)


def evaluate(constant: Value, load: Callable[[Value], Array]) -> Array:
    """`load` gives a stored tensor. Each array is let go after its last use."""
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
    def given(argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(given, argument))
        return arrays.get(argument) if isinstance(argument, Value) else argument

    arguments = {name: given(argument) for name, argument in node.args.items()}
    try:
        with np.errstate(all="ignore"):
            found = OPERATORS[node.operator.name](node, arguments)
            found = found[node.outputs.index(value)] if isinstance(found, list) else found
            found = np.asarray(found).astype(value.dtype.name, copy=False)
        if found.shape != value.shape:
            raise ValueError(f"it comes to {list(found.shape)}, and not to {value.type}")
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise ModelError(f"{node.name} cannot be computed: {error}") from None
    return found
