"""Qualcomm's own passes, operator builders and partitioner, with its compiler left out.

The compiler needs an SDK and a device. Here it accepts every operator, and compiles to nothing.
"""

import copy
import importlib
import os
from typing import Any
from unittest import mock

import torch
from executorch import exir
from executorch.exir.backend.backend_details import PreprocessResult

os.environ.setdefault("QNN_SDK_ROOT", os.devnull)  # or importing the backend downloads the SDK
# The backend turns oneDNN off, which torch forbids once its operator samples have been imported.
with torch.backends.__allow_nonbracketed_mutation():
    importlib.import_module("executorch.backends.qualcomm")

from executorch.backends.qualcomm._passes.qnn_pass_manager import get_qnn_pass_manager_cls
from executorch.backends.qualcomm.partition import qnn_partitioner
from executorch.backends.qualcomm.serialization.qc_schema import QcomChipset
from executorch.backends.qualcomm.utils import check_qnn_version, utils

_SPECS = utils.generate_qnn_executorch_compiler_spec(
    QcomChipset.SM8650, utils.generate_htp_compiler_spec(use_fp16=True)
)


class QnnLowering:
    """Has the interface of edgelint's `Lowering`, and needs no SDK."""

    def __init__(self) -> None:
        self.partitioners = [qnn_partitioner.QnnPartitioner(_SPECS)]
        self.pass_manager = get_qnn_pass_manager_cls(self.partitioners[0].backend)

    def to_backend(self, program: Any) -> Any:
        manager = self.pass_manager()
        program = manager.transform_for_export_pipeline(copy.deepcopy(program))
        passes = manager.get_to_edge_transform_passes(program, compiler_specs=_SPECS)
        with (
            mock.patch.object(check_qnn_version, "get_sdk_build_id", lambda: "v2.37"),
            mock.patch.object(qnn_partitioner, "get_current_qnn_manager"),
            mock.patch.object(qnn_partitioner.QnnBackend, "preprocess_multimethod", _nothing),
        ):
            return exir.to_edge_transform_and_lower(
                program, passes, self.partitioners, compile_config=utils.qnn_edge_config()
            )

    def to_executorch(self, manager: Any) -> Any:
        return manager.to_executorch()


def _nothing(programs: dict[str, list[Any]], specs: Any) -> dict[str, list[Any]]:
    return {
        name: [PreprocessResult(b"", {}) for _ in partitions]
        for name, partitions in programs.items()
    }
