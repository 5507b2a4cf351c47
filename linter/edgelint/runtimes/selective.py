"""The selected_operators.yaml of a selective build."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from edgelint.errors import ModelError
from edgelint_passes.ir import dtypes
from edgelint_passes.ir.scalar_types import dtype_of, number_of
from edgelint_passes.lowering.builds import Build, Kind

_OPERATOR = {"is_root_operator": True, "is_used_for_training": True, "include_all_overloads": False}


class _Selection(msgspec.Struct):
    operators: dict[str, object]
    include_all_operators: bool = False
    et_kernel_metadata: dict[str, list[str]] | None = None


def read(path: str, text: str) -> Build:
    try:
        selection = msgspec.yaml.decode(text, type=_Selection)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"it is no selected_operators.yaml ({cause})") from None
    if selection.include_all_operators:
        return Build(path, Kind.SELECTIVE)
    metadata = selection.et_kernel_metadata or {}
    # A key such as v1/6;0,1|4;0 has a dtype's number and a dim order for each tensor.
    selected = frozenset(
        (name, dtype_of(int(number)).name)
        for name, keys in metadata.items()
        if "default" not in keys
        for number in re.findall(r"[/|](\d{1,3});", " ".join(keys))
    )
    kernels = frozenset((*selection.operators, *metadata))
    return Build(path, Kind.SELECTIVE, kernels=kernels, dtypes=selected)


def write(kernels: Mapping[str, Sequence[str]]) -> str:
    """`kernels` has the dtypes of each."""
    document = {
        "operators": {name: dict(_OPERATOR) for name in kernels},
        "include_all_operators": False,
        "et_kernel_metadata": {name: _keys_for(used) for name, used in kernels.items()},
    }
    return msgspec.yaml.encode(document).decode()


def _keys_for(names: Sequence[str]) -> list[str]:
    # Kernels compute on the 16-bit floats in float32, and choose their code by that too.
    widened = {*names, *("float32" for name in names if name in ("float16", "bfloat16"))}
    numbers = sorted(
        number_of(dtypes.named(name)) for name in widened if not name.startswith("dtype")
    )
    return [f"v1/{number};" for number in numbers] or ["default"]
