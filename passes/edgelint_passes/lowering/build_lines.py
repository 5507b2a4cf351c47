"""The lines that add a backend or a kernel library to a build, from ExecuTorch 1.4's source."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edgelint_passes.lowering.builds import Build, Kind
from edgelint_passes.lowering.releases import Release

_ANDROID = "org.pytorch:executorch-android"


class Component(NamedTuple):
    title: str
    cmake_option: str | None  # after EXECUTORCH_BUILD_
    cmake_target: str
    swift_product: str | None = None
    android_flavour: str | None = None  # "" if the plain library has it


_ETHOS_U = Component("Ethos-U", "ARM_BAREMETAL", "executorch_delegate_ethos_u")
COMPONENTS = {
    "XnnpackBackend": Component("XNNPACK", "XNNPACK", "xnnpack_backend", "backend_xnnpack", ""),
    "CoreMLBackend": Component("Core ML", "COREML", "coremldelegate", "backend_coreml"),
    "MPSBackend": Component("MPS", "MPS", "mpsdelegate", "backend_mps"),
    "MLXBackend": Component("MLX", "MLX", "mlxdelegate"),
    "VulkanBackend": Component("Vulkan", "VULKAN", "vulkan_backend", None, "-vulkan"),
    "QnnBackend": Component("QNN", "QNN", "qnn_executorch_backend", None, "-qnn"),
    "VgfBackend": Component("VGF", "VGF", "vgf_backend"),
    "OpenvinoBackend": Component("OpenVINO", "OPENVINO", "openvino_backend"),
    "EthosUBackend": _ETHOS_U,
    "ArmBackend": _ETHOS_U,
    "portable": Component("portable", None, "portable_ops_lib", "kernels_optimized", ""),
    "optimized": Component(
        "optimized", "KERNELS_OPTIMIZED", "optimized_native_cpu_ops_lib", "kernels_optimized", ""
    ),
    "quantized": Component(
        "quantized", "KERNELS_QUANTIZED", "quantized_ops_lib", "kernels_quantized", ""
    ),
    "llm": Component("llm", "KERNELS_LLM", "custom_ops", "kernels_llm", ""),
    "torchao": Component("torchao", "KERNELS_TORCHAO", "torchao_ops_executorch", "kernels_torchao"),
    "cortex-m": Component("Cortex-M", "CORTEX_M", "cortex_m_ops_lib"),
}


def title_of(name: str) -> str:
    return COMPONENTS[name].title if name in COMPONENTS else name[:80]


def cmake_options(components: Iterable[Component]) -> list[str]:
    return [f"-DEXECUTORCH_BUILD_{c.cmake_option}=ON" for c in components if c.cmake_option]


def cmake_line(targets: Iterable[str]) -> str:
    return f"target_link_libraries(app PRIVATE {' '.join(targets)})"


def gradle_line(flavour: str, version: object) -> str:
    return f'implementation("{_ANDROID}{flavour}:{version}")'


def swift_line(product: str) -> str:
    return f'.product(name: "{product}", package: "executorch")'


def how_to_add(name: str, builds: Sequence[Build]) -> str:
    """Advice on a backend or a kernel library, for the first build that could have it."""
    component = COMPONENTS.get(name)
    if component is None:
        return f"link {title_of(name)} into the app"
    for build in builds:
        if build.kind is Kind.GRADLE and component.android_flavour is not None:
            version = f"{max(build.release, Release(1, 0))}.+" if build.release else "VERSION"
            return f"depend on {gradle_line(component.android_flavour, version)} in {build.path}"
        if build.kind is Kind.SWIFT and component.swift_product:
            return f"add {swift_line(component.swift_product)}, of a release that has it"
    options = (f"build ExecuTorch with {option}, and " for option in cmake_options([component]))
    advice = f"{''.join(options)}add {cmake_line([component.cmake_target])}"
    is_stock = any(build.libraries is not None for build in builds)
    return f"no stock build for this app has it: {advice}" if is_stock else advice
