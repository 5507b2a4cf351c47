"""The enum numbers and operator prefixes in the JSON of torch.export and of exir.save."""

from functools import cache

from edgelint_passes.ir import DType, dtypes

TORCH_MAJOR, EXIR_MAJOR = 8, 5
FIRST_EXIR_MINOR = 3

_COMMON = "- uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128"
_LATER = {
    TORCH_MAJOR: (
        28,
        "uint16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu "
        "uint32 uint64",
    ),
    EXIR_MAJOR: (14, "uint16 float8_e5m2 float8_e4m3fn"),
}
MEMORY_FORMATS = {1: "contiguous", 2: "channels_last", 3: "channels_last_3d", 4: "preserve"}
VALUE_TABLES = ("tensor_values", "sym_int_values", "sym_bool_values", "sym_float_values")

TORCH_PREFIX = "torch.ops."
EDGE_PREFIX = "executorch.exir.dialects.edge.ops."
UNLOADABLE_EDGE_PREFIX = "executorch.exir.dialects.edge._ops."
_BACKEND_PREFIX = "executorch.exir.dialects.backend.ops."
_PREFIXES = (TORCH_PREFIX, EDGE_PREFIX, UNLOADABLE_EDGE_PREFIX, _BACKEND_PREFIX)


@cache
def dtypes_by_number(major: int) -> dict[int, DType]:
    first, later = _LATER[major]
    names = dict(enumerate([*_COMMON.split(), "bool", "bfloat16"]))
    names |= dict(enumerate(later.split(), first))
    return {number: dtypes.named(name) for number, name in names.items() if number}


def full_name_of(target: str) -> str:
    for prefix in _PREFIXES:
        if target.startswith(prefix):
            return target[len(prefix) :]
    return target
