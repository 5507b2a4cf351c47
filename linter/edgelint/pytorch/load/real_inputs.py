"""The user's own inputs, from an .npz or a safetensors file."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import torch

from edgelint.errors import ModelError, describe
from edgelint.formats.model_file import open_model
from edgelint_passes.ir import Program, Value, sizes

MAX_EXAMPLES, _MAX_BYTES = 64, 2**31
Arrays = Mapping[str, Any]


def check_inputs(path: str, file: str) -> None:
    """Raises ModelError unless the inputs in `file` fit one of the model's methods."""
    arrays, faults = _read(file), []
    with open_model(path) as (model, _):
        for program in (method for method in model.programs if not method.is_getter):
            try:
                list(_examples(arrays, program, None))
                return
            except ValueError as error:
                faults.append(str(error))
    raise ModelError(next(iter(faults), "the model takes no input"))


def real_inputs(file: str | None, program: Program, stored: list[Any] | None) -> list[list[Any]]:
    """Flat arguments for each example. There are none for a method that the file does not fit."""
    try:
        return list(_examples(_read(file), program, stored)) if file else []
    except ValueError:
        return []


def save_inputs(arguments: list[Any], file: str) -> None:
    from safetensors.torch import save_file

    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    if not any(x.is_complex() for x in tensors):  # which the format lacks
        save_file({f"arr_{place}": x.contiguous() for place, x in enumerate(tensors)}, file)


def _read(file: str) -> Arrays:
    try:
        status = os.stat(file)
        return _arrays(file, status.st_size, status.st_mtime_ns)
    except (MemoryError, OSError):
        raise
    except Exception as error:
        raise ModelError(f"it is no .npz or safetensors file: {describe(error)}") from None


@lru_cache(maxsize=1)
def _arrays(file: str, size: int, changed: int) -> Arrays:
    import numpy as np
    from safetensors.torch import load_file

    is_npz = zipfile.is_zipfile(file)
    if is_npz:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_BYTES:
        raise ValueError("it holds more than the limit of 2 GiB")
    if not is_npz:
        return dict(load_file(file))
    with np.load(file, allow_pickle=False) as arrays:
        return {name: torch.from_numpy(arrays[name]) for name in arrays.files}


def _examples(arrays: Arrays, program: Program, stored: list[Any] | None) -> Iterator[list[Any]]:
    wanted = [value for value in program.user_inputs if value and value.is_tensor]
    columns = [_split(*pair) for pair in zip(_in_order(arrays, wanted), wanted, strict=True)]
    counts = {len(column) for column in columns}
    if len(counts - {1}) > 1 or 0 in counts:
        raise ValueError(f"its arrays hold different numbers of examples: {sorted(counts)}")
    for number in range(min(max(counts, default=0), MAX_EXAMPLES)):
        row = [column[number % len(column)] for column in columns]
        given = dict(zip(wanted, row, strict=True))
        others = stored or [None] * len(program.user_inputs)
        pairs = zip(program.user_inputs, others, strict=True)
        yield [given.get(value, other) if value else other for value, other in pairs]


def _in_order(arrays: Arrays, wanted: list[Value]) -> list[Any]:
    """The array for each input, by its name or by `numpy.savez`'s. A sole array needs neither."""
    for names in ([v.name for v in wanted], [f"arr_{n}" for n in range(len(wanted))]):
        if all(name in arrays for name in names):
            return [arrays[name] for name in names]
    if len(arrays) == len(wanted) == 1:
        return list(arrays.values())
    own = ", ".join(value.name for value in wanted)
    raise ValueError(f"it has {', '.join(arrays)[:80] or 'no array'}, and the model takes {own}")


def _split(array: Any, value: Value) -> list[Any]:
    """Splits an array into examples. It may be one example, a stack of them or a larger batch."""
    if array.is_floating_point() != value.dtype.is_float:
        kind = str(array.dtype).removeprefix("torch.")
        raise ValueError(f"{value.name} is {kind} there, and the model takes {value.dtype.name}")
    array = array.to(getattr(torch, value.dtype.name))
    splits = [[array]]
    if array.dim() and len(array):
        batch = max(sizes.example(value.shape[0]), 1) if value.shape else 1
        splits += [list(array[:MAX_EXAMPLES]), list(array[: MAX_EXAMPLES * batch].split(batch))]
    for split in splits:
        if examples := [_laid_out(example, value) for example in split if _fits(example, value)]:
            return examples
    raise ValueError(f"{value.name} is {list(array.shape)} there, and the model takes {value.type}")


def _fits(array: Any, value: Value) -> bool:
    if array.dim() != len(value.shape):
        return False
    pairs = zip(array.shape, value.shape, strict=True)
    return all(
        n == size if isinstance(size, int) else 0 < n <= sizes.largest(size) for n, size in pairs
    )


def _laid_out(array: Any, value: Value) -> Any:
    order = list(value.type.dim_order)
    return array.permute(order).contiguous().permute([order.index(n) for n in range(len(order))])
