"""The operators in an XNNPACK blob, and where each keeps the numbers of its tensors."""

from typing import NamedTuple

from edgelint.formats.flat_tables import UBYTE, UINT, Table, child, number


class _Layout(NamedTuple):
    operands: tuple[int, ...]
    result: int


_UNARY, _BINARY, _AFTER_A_NUMBER = _Layout((0,), 1), _Layout((0, 1), 2), _Layout((1,), 2)
_CONVOLUTION, _POOL = _Layout((15, 16), 18), _Layout((10,), 11)
_CATS = [("cat", _Layout((1, 2, 3, 4, 7)[:count], 5)) for count in (2, 3, 4, 5)]
_AFTER_TWO, _AFTER_THREE = _Layout((2,), 3), _Layout((3,), 4)
# In the order of the schema's union, by the names that the cost model has.
_OPERATORS = (
    *(("add", _BINARY), ("linear", _Layout((0, 1), 3)), ("softmax", _UNARY), ("sigmoid", _UNARY)),
    *(("permute", _AFTER_TWO), ("clamp", _UNARY), ("convolution", _CONVOLUTION), ("div", _BINARY)),
    *(("upsample_bilinear2d", _AFTER_TWO), ("pad", _AFTER_THREE), ("avg_pool2d", _POOL)),
    *(("minimum", _BINARY), ("depthwise", _CONVOLUTION), ("max_pool", _POOL), ("mul", _BINARY)),
    *(
        ("sub", _BINARY),
        ("floor", _UNARY),
        ("cast", _UNARY),
        ("mean", _UNARY),
        ("view", _AFTER_TWO),
    ),
    *(("max", _Layout((6,), 7)), ("sqrt", _UNARY), ("ceil", _UNARY), ("hardswish", _UNARY)),
    *(("leaky_relu", _AFTER_A_NUMBER), ("maximum", _BINARY), ("neg", _UNARY), ("pow", _UNARY)),
    *(("elu", _AFTER_A_NUMBER), ("abs", _UNARY), ("prelu", _BINARY), *_CATS[:3]),
    *(("slice", _AFTER_THREE), ("attention", _Layout((0, 1, 2), 5)), ("bmm", _BINARY)),
    *(_CATS[3], ("conv_transpose", _CONVOLUTION), ("rsqrt", _UNARY), ("log", _UNARY)),
    *((name, _UNARY) for name in ("gelu", "tanh", "exp", "sin", "clone", "cos", "gelu")),
)
_IDS = [number(slot, UINT) for slot in range(19)]


class XNode(Table):
    tag = number(0, UBYTE)
    member = child(1, Table)


def computed_by(node: XNode) -> tuple[str, list[int], int | None]:
    """Its operator, its main operands and its result. A newer operator has no result."""
    tag, member = node.tag, node.member
    if member is None or not 0 < tag <= len(_OPERATORS):
        return "", [], None
    name, (operands, result) = _OPERATORS[tag - 1]
    return name, [_IDS[slot].__get__(member) for slot in operands], _IDS[result].__get__(member)
