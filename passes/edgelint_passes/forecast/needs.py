"""What an app has to link to load a program."""

from collections.abc import Iterable
from typing import NamedTuple

from edgelint_passes.forecast.forecast import Forecast
from edgelint_passes.lowering import kernels
from edgelint_passes.lowering.builds import BUILT_IN
from edgelint_passes.lowering.linking import first_release_with
from edgelint_passes.lowering.releases import RUNTIMES, Release


class Needs(NamedTuple):
    backends: list[str]
    libraries: list[str]  # of kernels
    kernels: dict[str, list[str]]  # by their registered names, with the dtypes of their tensors
    custom_kernels: list[str]  # those of them that none of ExecuTorch's libraries has
    oldest_release: Release | None  # None before lowering, which decides it


def needs_of(forecast: Forecast) -> Needs:
    release, dtypes = forecast.runtime.release, dict[str, set[str]]()
    for node in {getattr(node, "like", node): node for node in forecast.all_nodes}.values():
        if kernels.needs_a_kernel(node.operator):
            used = dtypes.setdefault(kernels.kernel_for(node.operator, release), set())
            used.update(x.dtype.name for x in (*node.inputs, *node.outputs) if x.is_tensor)
    libraries = {kernel: kernels.library_of(kernel, RUNTIMES[-1]) for kernel in dtypes}
    firsts = map(first_release_with, (*dtypes, *forecast.format_parts))
    return Needs(
        sorted({call.args["delegate"].backend for call in forecast.delegates}),
        sorted(set(filter(None, libraries.values())) - {BUILT_IN}),
        {kernels.registered_name(kernel): sorted(dtypes[kernel]) for kernel in sorted(dtypes)},
        sorted(kernels.registered_name(name) for name, held in libraries.items() if not held),
        max(firsts, default=RUNTIMES[0]) if forecast.source.program.pte else None,
    )


def together(all_needs: Iterable[Needs]) -> Needs:
    all_needs, dtypes = list(all_needs), dict[str, set[str]]()
    for name, used in (pair for needs in all_needs for pair in needs.kernels.items()):
        dtypes.setdefault(name, set()).update(used)
    return Needs(
        sorted({name for needs in all_needs for name in needs.backends}),
        sorted({name for needs in all_needs for name in needs.libraries}),
        {name: sorted(dtypes[name]) for name in sorted(dtypes)},
        sorted({name for needs in all_needs for name in needs.custom_kernels}),
        max(filter(None, (needs.oldest_release for needs in all_needs)), default=None),
    )
