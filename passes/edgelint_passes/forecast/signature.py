"""What decides how a call is lowered, as words that a table can be searched by."""

import math
from typing import Any, NamedTuple

from edgelint_passes.analysis.weights import is_weight
from edgelint_passes.ir.dtypes import DType
from edgelint_passes.ir.graph import Node, Value

_SHORT_NAMES = (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c"))
_MANY = 4


class Signature(NamedTuple):
    dtypes: str  # of the tensors that go in and come out, such as "f32,f32>bool"
    details: tuple[str, ...]  # one word for each argument


def short_name(dtype: DType) -> str:
    for long, short in _SHORT_NAMES:
        if dtype.name.startswith(long):
            return short + dtype.name[len(long) :]
    return dtype.name


def dtypes_of(node: Node) -> str:
    return spell_dtypes(
        *([v.dtype for v in side if v.is_tensor] for side in (node.inputs, node.outputs))
    )


def spell_dtypes(inputs: list[DType], results: list[DType]) -> str:
    """Each dtype once for each run of tensors that have it, so that their number is no matter."""
    sides = []
    for names in (list(map(short_name, side)) for side in (inputs, results)):
        sides.append(",".join(a for a, b in zip(names, [None, *names], strict=False) if a != b))
    return ">".join(sides)


def signature_of(node: Node) -> Signature:
    tensors = [value for value in (*node.inputs, *node.outputs) if value.is_tensor]
    rank = len(tensors[0].shape) if tensors else 0
    result = node.outputs[0].shape if node.outputs else ()
    details = (_word(name, argument, rank, result) for name, argument in node.args.items())
    return Signature(dtypes_of(node), (*details, f"o{len(result)}x{min(len(node.outputs), _MANY)}"))


def _word(name: str, argument: Any, rank: int, result: tuple[Any, ...]) -> str:
    if type(argument) is Value:
        if not argument.is_tensor:
            return "?"
        kind = "w" if is_weight(argument) else "t"
        size = "=" if argument.shape == result else "1" if argument.type.numel == 1 else "~"
        return f"{kind}{len(argument.shape)}{size}"
    if type(argument) is list:
        words = sorted({_word(name, item, rank, result) for item in argument})
        return f"[{min(len(argument), _MANY)}{'/'.join(words)}]"
    if type(argument) is int and ("dim" in name or name == "axis"):
        return (
            "last" if argument in (-1, rank - 1) else "first" if argument in (0, -rank) else "mid"
        )
    if type(argument) in (int, float):
        is_special = argument in (0, 1, 2, 0.5) or not math.isfinite(argument)
        word = f"{argument:g}" if is_special else "+" if argument > 0 else "-"
        return word + ("f" if type(argument) is float else "")
    if name in ("device", "layout", "pin_memory"):
        return "_"
    return "_" if argument is None else "".join(filter(str.isalnum, str(argument)))[:20]
