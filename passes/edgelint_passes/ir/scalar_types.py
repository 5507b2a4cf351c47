"""The numbers by which ExecuTorch's files name dtypes."""

from edgelint_passes.ir import dtypes
from edgelint_passes.ir.dtypes import DType

_DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64"}
_DTYPES |= {5: "float16", 6: "float32", 7: "float64"}
_DTYPES |= {8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16"}
_DTYPES |= {23: "float8_e5m2", 24: "float8_e4m3fn", 25: "float8_e5m2fnuz", 26: "float8_e4m3fnuz"}
_DTYPES |= {27: "uint16", 28: "uint32", 29: "uint64"}
_DTYPES |= {12: "qint8", 13: "quint8", 14: "qint32", 16: "quint4x2", 17: "quint2x4", 22: "bits16"}


def dtype_of(number: int) -> DType:
    return dtypes.named(_DTYPES.get(number, f"dtype{number}"))


def number_of(dtype: DType) -> int:
    return next(number for number, name in _DTYPES.items() if name == dtype.name)
