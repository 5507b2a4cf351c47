"""A .pte on ExecuTorch's runtime."""

import importlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

from edgelint.errors import ModelError
from edgelint.formats.model_file import open_model
from edgelint.formats.pte.mapped_file import read_mapped
from edgelint.formats.pte.program import locate_program
from edgelint_passes.ir import Model

Method = Callable[[list[Any]], Any]


def data_file_for(model: Model, path: str) -> str | None:
    """The .ptd that a model needs. Raises ModelError if this runtime lacks a backend of it."""
    nodes = [node for program in model.programs for node in program.nodes]
    calls = [call for program in model.programs for call in program.delegate_calls]
    backends = {call.args["delegate"].backend for call in calls}
    if lacking := sorted(backends.difference(portable_lib._get_registered_backend_names())):
        raise ModelError(f"the runtime here lacks {lacking[0][:80]}")
    if any(node.operator.namespace == "llama" for node in nodes):
        with suppress(ImportError, OSError):
            importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
    files = model.external.files if model.external else []
    return os.path.join(os.path.dirname(path), files[0]) if files else None


class LoadedPte:
    """A .pte that is loaded on its first call. Its methods share arenas, as they can in an app."""

    def __init__(
        self,
        path: str,
        model: Model,
        data_file: str | None,
        may_share: bool = True,
        traces: bool = False,
    ) -> None:
        self._path, self._data_file = path, data_file
        self._options = {"enable_etdump": True} if traces else {}
        self._names = [method.name for method in model.programs]
        # Only the loader that gives each method arenas of its own can read a .ptd.
        self.shares_state = may_share and model.can_share_arenas and not data_file
        self._methods: dict[str, Method] = {}
        self._program: Any = None  # which owns the arenas

    def unload(self) -> None:
        self._methods, self._program = {}, None

    def call(self, name: str, arguments: list[Any]) -> list[Any]:
        """Runs a method on copies of the arguments, and returns copies of its results."""
        self.load()
        if name not in self._methods:
            if self.shares_state:
                self._methods[name] = self._program.load_method(name).execute
            else:
                self._methods[name] = partial(self._program.run_method, name)
        return _copies(self._methods[name](_copies(arguments)))

    def write_etdump(self, path: str) -> None:
        self._program.write_etdump_result_to_file(path, os.devnull)

    def load(self) -> None:
        if self._program is not None:
            return
        portable_lib._unsafe_reset_threadpool(1)
        with open(self._path, "rb") as file:
            start, size = read_mapped(file, ".pte", locate_program)
            file.seek(start)
            bundled = file.read(size) if start else None
        if self.shares_state:
            self._program = Runtime.get().load_program(bundled or self._path, **self._options)
            # Loading a method writes the first contents of its state, which another may share.
            for name in self._names:
                with suppress(RuntimeError):  # its own call then fails
                    self._methods[name] = self._program.load_method(name).execute
        elif bundled:
            self._program = portable_lib._load_for_executorch_from_buffer(bundled, **self._options)
        else:
            self._program = portable_lib._load_for_executorch(
                self._path, self._data_file, **self._options
            )


def _copies(values: list[Any]) -> list[Any]:
    return [value.clone() if isinstance(value, torch.Tensor) else value for value in values]


def has_shared_state(model: Model) -> bool:
    return any(value.is_shared for method in model.programs for value in method.state)


def loaded_as_planned(path: str) -> LoadedPte:
    """Its methods share arenas only if they share state. Two plans differ in what else overlaps."""
    with open_model(path) as (model, _):
        return LoadedPte(path, model, data_file_for(model, path), has_shared_state(model))
