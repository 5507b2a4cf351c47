"""Whether the app has the kernels, the backends and the release that a program needs."""

import os

from edgelint_passes.ir import Node, Op, Operator
from edgelint_passes.ir.operators import VENDOR_NAMESPACES
from edgelint_passes.lowering import kernels
from edgelint_passes.lowering.builds import BUILT_IN, Kind
from edgelint_passes.lowering.kernels import KERNELS, RUNTIME_TABLE
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, unknown
from edgelint_passes.lowering.releases import RUNTIMES, Release
from edgelint_passes.lowering.runtime import LIBRARIES, Runtime

_NO_GRADIENT = "train with a layer whose gradient has a kernel, as a max-pool or a mean does"
_PYTORCHS_OWN = ("aten", "prim", "prims", "profiler", "_quantized", "quantized_decomposed")


def missing_kernel(operator: Operator, runtime: Runtime, is_lowered: bool) -> Failure | None:
    """The failure, if the app has no kernel for an operator that stays on the CPU."""
    name = operator.runtime_name
    if not kernels.needs_a_kernel(operator) or runtime.links(name):
        return None
    kernel = kernels.kernel_for(operator, runtime.release)
    library = kernels.library_of(kernel, runtime.release)
    is_linked = runtime.has_kernel(kernels.registered_name(kernel), library)
    is_named = is_lowered or kernel != operator.full_name or KERNELS.get(kernel, runtime.release)
    if not is_named and operator.namespace not in _PYTORCHS_OWN:  # any out variant may be its own
        is_linked = any(build.has_an_overload_of(name) for build in runtime.builds) or is_linked
    elif not is_named:
        is_linked = None
    is_exact = any(build.kind is Kind.BINARY for build in runtime.builds)
    if is_linked and (is_exact or not library):
        return None
    failure: Failure | None
    is_a_vendors = operator.namespace in VENDOR_NAMESPACES
    if is_linked is False and (library or is_a_vendors or _lost_library(runtime)):
        failure = _not_linked(kernel, library, runtime)
    elif library or is_a_vendors:
        failure = _not_listed(name, library, runtime) or _too_new(kernel, runtime)
    else:
        return _in_no_library(operator, kernel, runtime, is_lowered)
    return failure and failure._replace(operator=name)


def _in_no_library(operator: Operator, kernel: str, runtime: Runtime, is_lowered: bool) -> Failure:
    name = operator.runtime_name
    has_none = Failure(Outcome.FAILS_TO_LOAD, Cause.KERNEL, f"{name} has no kernel", operator=name)
    if operator.title.endswith("_backward") and operator.namespace == "aten":
        return has_none._replace(advice=_NO_GRADIENT)
    if not (is_lowered or operator.is_known) and operator.namespace in _PYTORCHS_OWN:
        return unknown(f"what becomes of {name}, which is newer than edgelint's tables")
    if not is_lowered and kernel == operator.full_name:
        reason = f"{name} has no out variant"
        return has_none._replace(outcome=Outcome.FAILS_TO_LOWER, reason=reason)
    return has_none._replace(fixed_in=next((r for r, _ in KERNELS.by_release(kernel)), None))


def _of_the_app(cause: Cause, reason: str, advice: str) -> Failure:
    return Failure(Outcome.FAILS_TO_LOAD, cause, reason, advice, is_of_the_app=True)


def _not_listed(name: str, library: str | None, runtime: Runtime) -> Failure | None:
    if library not in LIBRARIES or library in runtime.libraries:
        return None
    reason = f"{name} is in the {library} library, which kernel-libraries does not list"
    return _of_the_app(Cause.KERNEL, reason, f"link the {library} kernels into the app")


def _not_linked(kernel: str, library: str | None, runtime: Runtime) -> Failure:
    from edgelint_passes.lowering.build_lines import how_to_add

    name = kernels.registered_name(kernel)
    if lost := _lost_library(runtime):
        return unknown(f"whether the app has {name}, as {lost}")
    if any(build.kind is Kind.SELECTIVE for build in runtime.builds):
        advice = (
            f"add {name} to EXECUTORCH_SELECT_OPS_LIST, or write the whole list with "
            "`edgelint needs --output-format yaml`"
        )
    elif library == BUILT_IN:
        advice = f"link the runtime itself, of ExecuTorch {first_release_with(kernel)} or later"
    else:
        advice = how_to_add(library or f"the kernel {name}", runtime.builds)
        advice += _if_it_is_new(kernel)
    return _of_the_app(Cause.KERNEL, f"{_the_app(runtime)} has no kernel {name}", advice)


def first_release_with(key: str) -> Release:
    return RUNTIME_TABLE.first_release_with(key) or RUNTIMES[0]


def _if_it_is_new(kernel: str) -> str:
    since = first_release_with(kernel)
    return "" if since == RUNTIMES[0] else f"; ExecuTorch has that kernel from {since} on"


def _too_new(kernel: str, runtime: Runtime) -> Failure | None:
    subject = f"the kernel {kernels.registered_name(kernel)}"
    return _newer_than_the_app(Cause.KERNEL, kernel, subject, runtime)


def unreadable_part(key: str, description: str, runtime: Runtime) -> Failure | None:
    """The failure, if the app's release predates a part of the format, as `Program.named_data`."""
    return _newer_than_the_app(Cause.OLD_RUNTIME, key, description, runtime)


def _newer_than_the_app(cause: Cause, key: str, subject: str, runtime: Runtime) -> Failure | None:
    since, release = RUNTIME_TABLE.first_release_with(key), runtime.release_of_the_app
    if since is None or since <= release:
        return None
    reason = f"{subject} came with ExecuTorch {since}, and the app has {release}"
    advice = f"move the app to ExecuTorch {since} or later, or lower the model with {release}"
    return _of_the_app(cause, reason, advice)


def missing_dtype(node: Node, runtime: Runtime) -> Failure | None:
    """A selective build may keep only some dtypes of a kernel, and aborts on the others."""
    selected = [pair for build in runtime.builds for pair in build.dtypes]
    if not selected:
        return None
    name = kernels.registered_name(kernels.kernel_for(node.operator, runtime.release))
    dtypes = {dtype for kernel, dtype in selected if kernel == name}
    # A kernel always chooses its code by these. Its masks and indices may go unchecked.
    tensors = [x for x in (*node.inputs, *node.outputs) if x.is_tensor and x.dtype.kind != "bool"]
    used = [*tensors[:1], *(tensors[1:] if node.op is Op.CAST else ())]
    lacking = next((x.dtype for x in used if dtypes and x.dtype.name not in dtypes), None)
    if lacking is None:
        return None
    reason = (
        f"{_the_app(runtime)} has {name} for {', '.join(sorted(dtypes))}, and not for {lacking}"
    )
    advice = "select the dtypes of all your models with `edgelint needs --output-format yaml`"
    failure = _of_the_app(Cause.KERNEL, reason, advice)
    return failure._replace(outcome=Outcome.FAILS_TO_RUN, operator=node.operator.runtime_name)


def missing_backend(backend: str, runtime: Runtime, target_without: str | None) -> Failure | None:
    """`target_without` names the target, if the user has chosen one that has no delegate."""
    is_linked = runtime.has_backend(backend)
    if is_linked or (is_linked is None and not target_without):
        return None
    from edgelint_passes.lowering.build_lines import how_to_add

    name, advice = backend[:80], how_to_add(backend, runtime.builds)
    if lost := _lost_library(runtime):
        return unknown(f"whether the app has {name}, as {lost}")
    if is_linked is None:
        reason = f"the model calls {name}, and the target {target_without} has no backend"
        advice = f"name the app's true target, or {advice}"
    else:
        reason = f"{_the_app(runtime)} does not have the backend {name}"
    return _of_the_app(Cause.MISSING_BACKEND, reason, advice)._replace(operator=name)


def _lost_library(runtime: Runtime) -> str | None:
    lacking = (build for build in runtime.builds if build.lost_library)
    return next((f"{b.path} loads {b.lost_library}, which was not found" for b in lacking), None)


def _the_app(runtime: Runtime) -> str:
    return f"the app ({', '.join(os.path.basename(build.path) for build in runtime.builds)})"
