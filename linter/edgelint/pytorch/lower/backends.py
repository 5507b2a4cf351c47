"""The documented way to quantize and lower for each target. Each imports only its own backend."""

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from executorch import exir

from edgelint.errors import ModelError
from edgelint_passes.lowering.runtime import Recipe


class Backend(NamedTuple):
    partitioners: Callable[[], list[Any]] = list
    quantizer: Callable[[], Any] | None = None
    preserved_ops: Sequence[str] = ()  # not decomposed, though no partitioner asks for that
    passes: Callable[[Any], Any] | None = None  # on the edge program
    checks_ir_validity: Sequence[Recipe] = (Recipe.DEFAULT, Recipe.BACKEND)
    transform_passes: Callable[[], list[Any]] = list  # of the recipe `backend`
    llm_partitioners: Callable[[], list[Any]] = list  # which go ahead of the others


def _backends(module: str) -> Any:
    return importlib.import_module(f"executorch.backends.{module}")


def _partitioner(module: str, name: str, *specs: Callable[[], Any]) -> Callable[[], list[Any]]:
    return lambda: [getattr(_backends(module), name)(*(spec() for spec in specs))]


def _xnnpack_quantizer() -> Any:
    module = _backends("xnnpack.quantizer.xnnpack_quantizer")
    return module.XNNPACKQuantizer().set_global(module.get_symmetric_quantization_config(True))


def _ethos_u(npu: str) -> Backend:
    spec = partial(_call, "arm.ethosu", "EthosUCompileSpec", npu)

    def quantizer() -> Any:
        module = _backends("arm.quantizer")
        return module.EthosUQuantizer(spec()).set_global(module.get_symmetric_quantization_config())

    partitioners = _partitioner("arm.ethosu", "EthosUPartitioner", spec)
    return Backend(partitioners, quantizer, checks_ir_validity=())


def _call(module: str, name: str, *arguments: Any) -> Any:
    return getattr(_backends(module), name)(*arguments)


def _cortex_m_passes(program: Any) -> Any:
    module = "cortex_m.passes.cortex_m_pass_manager"
    return _call(module, "CortexMPassManager", program).transform()


_XNNPACK = "xnnpack.partition.xnnpack_partitioner"
_VGF_SPEC = partial(_call, "arm.vgf", "VgfCompileSpec", "TOSA-1.0+FP")
BACKENDS = {
    "portable": Backend(),
    "xnnpack": Backend(
        _partitioner(_XNNPACK, "XnnpackPartitioner"),
        _xnnpack_quantizer,
        checks_ir_validity=[Recipe.DEFAULT],
        transform_passes=partial(_call, "xnnpack.utils.configs", "get_transform_passes"),
        llm_partitioners=_partitioner(_XNNPACK, "XnnpackDynamicallyQuantizedPartitioner"),
    ),
    "vulkan": Backend(_partitioner("vulkan.partitioner.vulkan_partitioner", "VulkanPartitioner")),
    "coreml": Backend(
        _partitioner("apple.coreml.partition", "CoreMLPartitioner"),
        checks_ir_validity=[Recipe.DEFAULT],
    ),
    "vgf": Backend(_partitioner("arm.vgf", "VgfPartitioner", _VGF_SPEC), checks_ir_validity=()),
    "ethos-u": _ethos_u("ethos-u85-128"),
    "ethos-u85": _ethos_u("ethos-u85-128"),
    "ethos-u55": _ethos_u("ethos-u55-128"),
    "cortex-m": Backend(
        quantizer=partial(_call, "cortex_m.quantizer.quantizer", "CortexMQuantizer"),
        preserved_ops=["linear", "hardsigmoid", "hardswish", "silu"],
        passes=_cortex_m_passes,
        checks_ir_validity=(),
    ),
}


class Lowering:
    """Lowers one program for a target. `target` may join several names with a plus."""

    def __init__(self, target: str, recipe: Recipe = Recipe.DEFAULT) -> None:
        names = target.split("+")
        if unknown := [name for name in names if name not in BACKENDS]:
            raise ModelError(f"{unknown[0]} cannot be lowered without its vendor's SDK")
        self._backends, self._recipe = [BACKENDS[name] for name in names], recipe
        self.partitioners: list[Any] = []
        for backend in self._backends:
            llm_partitioners = backend.llm_partitioners()
            if recipe is Recipe.LLM:
                self.partitioners += llm_partitioners
            self.partitioners += backend.partitioners()

    def to_backend(self, program: Any) -> Any:
        is_checked = all(self._recipe in backend.checks_ir_validity for backend in self._backends)
        return self.methods_to_backend({"forward": program}, None, is_checked)

    def methods_to_backend(
        self, programs: dict[str, Any], constant_methods: dict[str, Any] | None, is_checked: bool
    ) -> Any:
        backends, recipe = self._backends, self._recipe
        is_edge = any(program.dialect == "EDGE" for program in programs.values())
        preserved = [name for backend in backends for name in backend.preserved_ops]
        config = exir.EdgeCompileConfig(
            _check_ir_validity=is_checked and not is_edge,
            _skip_dim_order=recipe is Recipe.LLM and not is_edge,
            preserve_ops=[getattr(torch.ops.aten, name).default for name in preserved],
        )
        own = [step for b in backends if recipe is Recipe.BACKEND for step in b.transform_passes()]
        passes = [backend.passes for backend in backends if backend.passes]
        if not is_edge and not passes:
            return exir.to_edge_transform_and_lower(
                programs, own or None, self.partitioners, constant_methods, config
            )
        if not is_edge:
            edge = exir.to_edge(programs, compile_config=config)
            programs = {name: edge.exported_program(name) for name in programs}
        for run_passes in passes:
            programs = {name: run_passes(program) for name, program in programs.items()}
        manager = exir.EdgeProgramManager(programs, constant_methods, config)
        manager = manager.transform(own) if own else manager
        for partitioner in self.partitioners:
            manager = manager.to_backend(partitioner)
        return manager

    def to_executorch(self, manager: Any) -> Any:
        if self._recipe is not Recipe.LLM:
            return manager.to_executorch()
        config = exir.ExecutorchBackendConfig(
            do_quant_fusion_and_const_prop=True,
            memory_planning_pass=exir.passes.MemoryPlanningPass(alloc_graph_input=False),
            sym_shape_eval_pass=exir.passes.sym_shape_eval_pass.ConstraintBasedSymShapeEvalPass(),
        )
        return manager.to_executorch(config)


def quantized(program: Any, target: str, inputs: Sequence[Any]) -> Any:
    """Quantizes a program with the target's own quantizer, calibrated on the inputs."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = BACKENDS[target].quantizer
    assert quantizer
    prepared = prepare_pt2e(program.module(check_guards=False), quantizer())
    prepared(*inputs)
    return torch.export.export(convert_pt2e(prepared), tuple(inputs))
