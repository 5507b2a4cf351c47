"""The stock way to lower for each target."""

from collections.abc import Callable
from typing import Any

from executorch import exir

from edgelint.errors import ModelError


def _xnnpack() -> list[Any]:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return [XnnpackPartitioner()]


_PARTITIONERS: dict[str, Callable[[], list[Any]]] = {"portable": list, "xnnpack": _xnnpack}


def partitioners_for(target: str) -> list[Any]:
    if target not in _PARTITIONERS:
        raise ModelError(f"--lower knows {' and '.join(_PARTITIONERS)}, and not {target}")
    return _PARTITIONERS[target]()


def to_backend(program: Any, partitioners: list[Any], is_edge: bool) -> Any:
    if not is_edge:
        return exir.to_edge_transform_and_lower(program, partitioner=partitioners)
    unchecked = exir.EdgeCompileConfig(_check_ir_validity=False)  # `to_edge` is behind it
    manager = exir.EdgeProgramManager(program, compile_config=unchecked)
    for partitioner in partitioners:
        manager = manager.to_backend(partitioner)
    return manager
