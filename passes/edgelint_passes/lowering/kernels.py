"""Whether the edge dialect takes an operator, and whether the app has a kernel for it."""

from typing import Any

from edgelint_passes.ir import Node, Op, Operator, sizes
from edgelint_passes.ir.graph import values_in
from edgelint_passes.ir.operators import VENDOR_NAMESPACES
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, unknown
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime

KERNELS, DIALECT = ReleaseTable("kernels"), ReleaseTable("dialect")
_BY_NAMESPACE = {"llama": "llm", "preprocess": "llm", "torchao": "torchao"}
_BUILT_IN = frozenset(("executorch_prim", "executorch", "et_copy", "memory", "pte", "higher_order"))
_BUILT_IN |= {"_operator", "math", "torch", "export", *VENDOR_NAMESPACES}
_PYTORCHS_OWN = ("aten", "prim", "prims", "profiler", "_quantized", "quantized_decomposed")
_IN_THE_RUNTIME = ("aten._local_scalar_dense.default", "aten.item.default")


def functional_name(full_name: str, release: Release) -> str:
    """`aten.add.Tensor` for the `aten.add.out` of a .pte."""
    found: str = (KERNELS.get(full_name, release) or {}).get("of", full_name)
    return found


def outside_the_dialect(node: Node, runtime: Runtime) -> Failure | None:
    """What `to_edge` refuses, unless its check is turned off."""
    operator, name = node.operator, node.operator.runtime_name
    if operator.namespace != "aten" or not operator.is_known or runtime.links(name):
        return None
    facts = DIALECT.get(operator.full_name, runtime.release) or {}
    if facts.get("core") or not operator.is_kernel:
        return refused_dtypes(node, facts) or split_of_a_dynamic_batch(node)
    history = DIALECT.by_release(operator.full_name)
    later = next((release for release, entry in history if "core" in entry), None)
    reason = f"{name} is not in core ATen"
    return Failure(Outcome.FAILS_TO_LOWER, Cause.KERNEL, reason, None, later, name)


def refused_dtypes(node: Node, facts: dict[str, Any]) -> Failure | None:
    name = node.operator.runtime_name
    given = ((key, values_in(argument)) for key, argument in node.args.items())
    dtypes = {key: values[0].dtype.name for key, values in given if values}
    refuses = facts.get("refuses", {})
    refused = [dtype for key, dtype in dtypes.items() if dtype in refuses.get(key, "").split()]
    for pair in facts.get("alike", ()):
        paired = [dtypes[key] for key in pair if key in dtypes]
        refused = refused or (paired if len(set(paired)) > 1 else [])
    if not refused:
        return None
    reason = f"the edge dialect has no {name} for the dtype {' beside '.join(refused)}"
    failure = Failure(Outcome.FAILS_TO_LOWER, Cause.ARGUMENTS, reason, operator=name)
    return failure._replace(condition=refused_dtypes)


def split_of_a_dynamic_batch(node: Node) -> Failure | None:
    """`to_edge` takes `len()` of a split's first result, which makes that size static."""
    size = node.output.shape[0] if node.op is Op.SPLIT_WITH_SIZES and node.outputs else 0
    if sizes.largest(size) <= sizes.example(size):
        return None
    reason = "to_edge fixes the dynamic first dimension of a split at the sample's size"
    failure = Failure(Outcome.FAILS_TO_RUN, Cause.DYNAMIC_SIZE, reason, "take the parts by slicing")
    return failure._replace(condition=split_of_a_dynamic_batch)


def missing_kernel(operator: Operator, runtime: Runtime, is_lowered: bool) -> Failure | None:
    """The failure, if the app has no kernel for an operator that stays on the CPU."""
    name, namespace, release = operator.runtime_name, operator.namespace, runtime.release
    is_built_in = namespace in _BUILT_IN or operator.full_name in _IN_THE_RUNTIME
    if is_built_in or not operator.is_kernel or runtime.links(name):
        return None
    has_none = Failure(Outcome.FAILS_TO_LOAD, Cause.KERNEL, f"{name} has no kernel", operator=name)
    out = (DIALECT.get(operator.full_name, release) or {}).get("out")
    kernel = out or operator.full_name
    holders = (KERNELS.get(kernel, release) or {}).get("in", [])
    if namespace in _BY_NAMESPACE and not name.endswith("_affine"):
        holders = [_BY_NAMESPACE[namespace]]
    if runtime.libraries.intersection(holders) or "portable" in holders:
        return None
    if holders:
        reason = f"{name} is in the {holders[0]} library, which kernel-libraries does not list"
        advice = f"link the {holders[0]} kernels into the app"
        return has_none._replace(reason=reason, advice=advice)
    if not (is_lowered or operator.is_known) and namespace in _PYTORCHS_OWN:
        return unknown(f"what becomes of {name}, which is newer than edgelint's tables")
    if not (is_lowered or out):
        reason = f"{name} has no out variant"
        return has_none._replace(outcome=Outcome.FAILS_TO_LOWER, reason=reason)
    return has_none._replace(fixed_in=next((r for r, _ in KERNELS.by_release(kernel)), None))
