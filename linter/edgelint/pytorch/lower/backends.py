"""The documented way to quantize and lower for each target. Each imports only its own backend."""

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from executorch import exir

from edgelint.errors import ModelError
from edgelint_passes.targets.catalogue import TARGETS


class Backend(NamedTuple):
    partitioners: Callable[[], list[Any]] = list
    quantizer: Callable[[], Any] | None = None
    kept_whole: Sequence[Any] = ()  # where no partitioner asks for that
    passes: Callable[[Any], Any] | None = None  # on the edge program


def _backends(module: str) -> Any:
    return importlib.import_module(f"executorch.backends.{module}")


def _one(module: str, name: str, *specs: Callable[[], Any]) -> Callable[[], list[Any]]:
    return lambda: [getattr(_backends(module), name)(*(spec() for spec in specs))]


def _xnnpack_quantizer() -> Any:
    module = _backends("xnnpack.quantizer.xnnpack_quantizer")
    return module.XNNPACKQuantizer().set_global(module.get_symmetric_quantization_config(True))


def _ethos_u(npu: str) -> Backend:
    spec = partial(_backends_call, "arm.ethosu", "EthosUCompileSpec", npu)

    def quantizer() -> Any:
        module = _backends("arm.quantizer")
        return module.EthosUQuantizer(spec()).set_global(module.get_symmetric_quantization_config())

    return Backend(_one("arm.ethosu", "EthosUPartitioner", spec), quantizer)


def _backends_call(module: str, name: str, *arguments: Any) -> Any:
    return getattr(_backends(module), name)(*arguments)


def _cortex_m_passes(program: Any) -> Any:
    module = "cortex_m.passes.cortex_m_pass_manager"
    return _backends_call(module, "CortexMPassManager", program).transform()


_VGF_SPEC = partial(_backends_call, "arm.vgf", "VgfCompileSpec", "TOSA-1.0+FP")
BACKENDS = {
    "portable": Backend(),
    "xnnpack": Backend(
        _one("xnnpack.partition.xnnpack_partitioner", "XnnpackPartitioner"), _xnnpack_quantizer
    ),
    "vulkan": Backend(_one("vulkan.partitioner.vulkan_partitioner", "VulkanPartitioner")),
    "coreml": Backend(_one("apple.coreml.partition", "CoreMLPartitioner")),
    "vgf": Backend(_one("arm.vgf", "VgfPartitioner", _VGF_SPEC)),
    "ethos-u": _ethos_u("ethos-u85-128"),
    "ethos-u85": _ethos_u("ethos-u85-128"),
    "ethos-u55": _ethos_u("ethos-u55-128"),
    "cortex-m": Backend(
        quantizer=partial(_backends_call, "cortex_m.quantizer.quantizer", "CortexMQuantizer"),
        kept_whole=[torch.ops.aten.linear.default],
        passes=_cortex_m_passes,
    ),
}


class Lowering:
    """For one program. `target` may join several names with a plus."""

    def __init__(self, target: str) -> None:
        names = target.split("+")
        if unknown := [name for name in names if name not in BACKENDS]:
            raise ModelError(f"{unknown[0]} cannot be lowered without its vendor's SDK")
        self._backends = [BACKENDS[name] for name in names]
        self._checks_the_dialect = all(TARGETS[name].checks_the_dialect for name in names)
        self.partitioners = [each for backend in self._backends for each in backend.partitioners()]

    def to_backend(self, program: Any) -> Any:
        is_edge, backends = program.dialect == "EDGE", self._backends
        config = exir.EdgeCompileConfig(
            _check_ir_validity=not is_edge and self._checks_the_dialect,
            preserve_ops=[operator for each in backends for operator in each.kept_whole],
        )
        passes = [each.passes for each in backends if each.passes]
        if not is_edge and not passes:
            return exir.to_edge_transform_and_lower(
                program, partitioner=self.partitioners, compile_config=config
            )
        edge = (
            program if is_edge else exir.to_edge(program, compile_config=config).exported_program()
        )
        for each in passes:
            edge = each(edge)
        manager = exir.EdgeProgramManager(edge, compile_config=config)
        for partitioner in self.partitioners:
            manager = manager.to_backend(partitioner)
        return manager


def quantized(program: Any, target: str, inputs: Sequence[Any]) -> Any:
    """By the target's own quantizer, calibrated on the inputs."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = BACKENDS[target].quantizer
    assert quantizer
    prepared = prepare_pt2e(program.module(check_guards=False), quantizer())
    prepared(*inputs)
    return torch.export.export(convert_pt2e(prepared), tuple(inputs))
