"""Whether the app has a kernel for an operator."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from edgelint_passes.ir import operators
from edgelint_passes.ir.operators import VENDOR_NAMESPACES, Operator
from edgelint_passes.targets.catalogue import CPU
from edgelint_passes.targets.outcomes import RELEASES, Cause, Failure, Outcome, Release

LIBRARIES = ("portable", "optimized", "quantized", "llm", "torchao")
_BY_NAMESPACE = {"llama": "llm", "preprocess": "llm", "torchao": "torchao"}
_BUILT_IN = frozenset(("executorch_prim", "executorch", "et_copy", "memory", "pte", "higher_order"))
_BUILT_IN |= {"_operator", "math", "torch", "export", *VENDOR_NAMESPACES}
_PYTORCHS_OWN = ("aten", "prim", "prims", "profiler", "_quantized", "quantized_decomposed")


class Runtime(NamedTuple):
    """What will lower and run the model."""

    release: Release = RELEASES[-1]
    libraries: frozenset[str] = frozenset(LIBRARIES)
    custom_kernels: tuple[str, ...] = ()

    def links(self, name: str) -> bool:
        """Whether the user has named it among their own kernels."""
        return any(fnmatchcase(name, _without_overload(each)) for each in self.custom_kernels)


def missing_kernel(operator: Operator, runtime: Runtime, is_lowered: bool) -> Failure | None:
    """For an operator that stays on the CPU."""
    name, namespace = operator.runtime_name, operator.namespace
    if namespace in _BUILT_IN or not operator.is_kernel or runtime.links(name):
        return None
    has_none = Failure(Outcome.FAILS_TO_LOAD, Cause.KERNEL, f"{name} has no kernel", operator=name)
    holders = {
        library: tuple(each[name]) for library, each in CPU.table.kernels.items() if name in each
    }
    listed = operators.lookup(operator.spelling)
    if "portable" in listed.flags and "quantized" not in holders:
        return None
    if listed.is_known and holders.get("portable") == RELEASES[0]:
        del holders["portable"]  # it has only other overloads
    if namespace in _BY_NAMESPACE and not name.endswith("_affine"):
        holders = {_BY_NAMESPACE[namespace]: RELEASES[0]}
    ready = [library for library, since in holders.items() if since <= runtime.release]
    if runtime.libraries.intersection(ready):
        return None
    if ready:
        reason = f"{name} is in the {ready[0]} library, which kernel-libraries does not list"
        return has_none._replace(reason=reason, advice=f"link the {ready[0]} kernels into the app")
    if holders:
        return has_none._replace(mended_in=min(holders.values()))  # type: ignore[arg-type]
    if is_lowered or operator.is_known or namespace not in _PYTORCHS_OWN:
        if not is_lowered and namespace != "aten":
            reason = f"{name} has no out variant"
            return has_none._replace(outcome=Outcome.FAILS_TO_LOWER, reason=reason)
        return has_none
    return has_none._replace(outcome=Outcome.UNKNOWN)  # from a newer torch


def _without_overload(entry: str) -> str:
    namespace, _, rest = entry.replace("::", ".").partition(".")
    return f"{namespace}::{rest.partition('.')[0]}" if rest else f"*::{namespace}"
