"""Element types, and which of them can hold which."""

import math


class DType:
    """An element type. There is one instance of each, so compare with `is`."""

    __slots__ = ("bits", "high", "kind", "low", "name", "precision", "specials", "tiny")

    def __init__(
        self,
        name: str,
        kind: str,
        bits: int,
        low: float = -math.inf,
        high: float = math.inf,
        precision: int = 0,
        tiny: float = 1,
        specials: frozenset[str] = frozenset(),
    ) -> None:
        self.name = name
        self.kind = kind  # "bool", "int", "float", or "other" for one that no rule reasons about
        self.bits = bits
        self.low, self.high = low, high  # the finite extremes
        self.precision = precision  # significand bits of a float
        self.tiny = tiny  # the smallest positive value
        self.specials = specials  # which of "inf" and "-0" it can represent

    def __repr__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind == "int"

    @property
    def is_complex(self) -> bool:
        return self.name.startswith("complex")

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("bool", "int")

    def holds(self, other: "DType") -> bool:
        """Whether every value of `other` survives a cast to this type."""
        if self is other:
            return True
        if "other" in (self.kind, other.kind) or other.low < self.low or other.high > self.high:
            return False
        if other.is_discrete:
            return self.is_discrete or bool(max(-other.low, other.high) <= 2**self.precision)
        is_as_precise = self.precision >= other.precision and self.tiny <= other.tiny
        return is_as_precise and self.specials >= other.specials

    def nearest(self, number: float) -> float:
        """The value of this float type that `number` rounds to."""
        if number == 0 or not math.isfinite(number):
            return number
        step = max(math.ldexp(1, math.frexp(number)[1] - self.precision), self.tiny)
        rounded = round(number / step) * step
        return rounded if abs(rounded) <= self.high else math.copysign(math.inf, number)


def _integer(bits: int, signed: bool) -> DType:
    low = -(2 ** (bits - 1)) if signed else 0
    return DType(f"{'' if signed else 'u'}int{bits}", "int", bits, low, low + 2**bits - 1)


def _float(
    name: str, bits: int, precision: int, high: float, tiny_power: int, specials: str = "inf -0"
) -> DType:
    tiny = math.ldexp(1, tiny_power)
    return DType(name, "float", bits, -high, high, precision, tiny, frozenset(specials.split()))


BOOL = DType("bool", "bool", 8, 0, 1)
INT8, INT16, INT32, INT64 = (_integer(bits, signed=True) for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = (_integer(bits, signed=False) for bits in (8, 16, 32, 64))
FLOAT16 = _float("float16", 16, 11, 65504.0, -24)
BFLOAT16 = _float("bfloat16", 16, 8, 3.3895313892515355e38, -133)
FLOAT32 = _float("float32", 32, 24, 3.4028234663852886e38, -149)
FLOAT64 = _float("float64", 64, 53, 1.7976931348623157e308, -1074)
NOT_A_TENSOR = DType("scalar", "other", 0)

BY_NAME = {
    dtype.name: dtype
    for dtype in (
        *(BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64),
        *(FLOAT16, BFLOAT16, FLOAT32, FLOAT64),
        _float("float8_e4m3fn", 8, 4, 448.0, -9, "-0"),
        _float("float8_e5m2", 8, 3, 57344.0, -16),
        _float("float8_e4m3fnuz", 8, 4, 240.0, -10, ""),
        _float("float8_e5m2fnuz", 8, 3, 57344.0, -17, ""),
        *(DType(name, "other", 8) for name in ("qint8", "quint8", "quint4x2", "quint2x4")),
        DType("bits16", "other", 16),
        DType("qint32", "other", 32),
        DType("complex32", "other", 32),
        DType("complex64", "other", 64),
        DType("complex128", "other", 128),
    )
}
_unfamiliar: dict[str, DType] = {}


def named(name: str) -> DType:
    """The type of that name. One from a newer release equals only itself."""
    return BY_NAME.get(name) or _unfamiliar.setdefault(name, DType(name, "other", 0))
