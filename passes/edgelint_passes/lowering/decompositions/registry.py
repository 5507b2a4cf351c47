"""How a decomposition is declared, and the steps that many of them share."""

from collections.abc import Callable, Iterable
from typing import Any

from edgelint_passes.editing.builder import Builder
from edgelint_passes.ir import BFLOAT16, FLOAT16, FLOAT32, Node, Value, operators

Results = Value | Iterable[Value] | None  # None leaves the call as it is
Decomposition = Callable[[Node, Builder], Results]


class Decompositions(dict[str, Decomposition]):
    """A decorator that registers a function for some operators, named without `aten.`."""

    def __call__(self, names: str) -> Callable[[Decomposition], Decomposition]:
        def register(function: Decomposition) -> Decomposition:
            self.update(dict.fromkeys(map(operators.full_name_of, names.split()), function))
            return function

        return register


def widened(x: Value, build: Builder) -> Value:
    """Casts half precision to float32, in which torch computes it."""
    return build.to(x, FLOAT32) if x.dtype in (FLOAT16, BFLOAT16) else x


def renamed(full_name: str, arguments: dict[str, Any], build: Builder) -> list[Value]:
    """Adds the call being decomposed, as another operator or with other arguments."""
    call = build.like
    results = [Value("", output.type) for output in call.outputs]
    for result, output in zip(results, call.outputs, strict=True):
        result.size = output.size
    is_same = full_name == call.operator.full_name
    build.add_node(call.operator if is_same else operators.lookup(full_name), results, arguments)
    return results
