"""Whether the edge dialect takes an operator, and which kernel then runs it."""

from typing import Any

from edgelint_passes.ir import Node, Op, Operator, sizes
from edgelint_passes.ir.graph import values_in
from edgelint_passes.lowering.builds import BUILT_IN
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime

KERNELS, DIALECT = ReleaseTable("kernels"), ReleaseTable("dialect")
RUNTIME_TABLE = ReleaseTable("runtimes")
_BY_NAMESPACE = {"llama": "llm", "preprocess": "llm", "torchao": "torchao", "cortex_m": "cortex-m"}
_NO_KERNELS = (
    "executorch",
    "memory",
    "pte",
    "higher_order",
    "_operator",
    "math",
    "torch",
    "export",
)
# The tables leave out the functional operators of gradients, of which two have a kernel.
_GRADIENTS = {
    f"aten.{name}_backward.default": f"aten.{name}_backward.{overload}"
    for name, overload in (("convolution", "out"), ("max_pool2d_with_indices", "grad_input"))
}
_IN_THE_RUNTIME = ("_local_scalar_dense", "item", "sym_size", "sym_numel")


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


def kernel_for(operator: Operator, release: Release) -> str:
    """The full name of the out variant that runs an operator. A .pte names that already."""
    out: str | None = (DIALECT.get(operator.full_name, release) or {}).get("out")
    return out or _GRADIENTS.get(operator.full_name, operator.full_name)


def library_of(kernel: str, release: Release) -> str | None:
    """The one of ExecuTorch's kernel libraries that has it, by its full name."""
    namespace, title, *_ = [*kernel.split("."), ""]
    if namespace == "executorch_prim" or (namespace == "aten" and title in _IN_THE_RUNTIME):
        return BUILT_IN
    if namespace in _BY_NAMESPACE and not title.endswith("_affine"):
        return _BY_NAMESPACE[namespace]
    libraries: list[str] = (KERNELS.get(kernel, release) or {}).get("in", [])
    return next(iter(libraries), None)


def registered_name(kernel: str) -> str:
    """`aten::add.out` for `aten.add.out`."""
    name = kernel.replace(".", "::", 1)
    return name if name.startswith("executorch_prim") else name.removesuffix(".default")


def needs_a_kernel(operator: Operator) -> bool:
    is_arithmetic = "scalar" in operator.flags and operator.namespace in ("aten", "executorch_prim")
    return (operator.is_kernel or is_arithmetic) and operator.namespace not in _NO_KERNELS
