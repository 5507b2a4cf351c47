from fnmatch import fnmatchcase

from edgelint_passes import operators
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.findings import Finding
from edgelint_passes.graph import Node
from edgelint_passes.model import Dialect
from edgelint_passes.operators import EVERY_OPERATOR, VENDOR_NAMESPACES, Operator
from edgelint_passes.rule import Rule

_NEEDS_NO_KERNEL = (
    "higher_order",
    "executorch_prim",
    "pte",
    "_operator",
    "torch",
    "executorch",
    "memory",
)
_OTHER_LIBRARIES = (*VENDOR_NAMESPACES, "llama", "et_copy")  # they ship with ExecuTorch


class MissingKernel(Rule):
    """An operator that has no portable kernel, and that the target does not delegate.

    Lowering succeeds, and the method fails to load on the device. The list of kernels is generated
    from ExecuTorch 1.4. Name those that you link yourself in the configuration:

        custom-kernels = ["my_ops::*", "aten::cumprod"]

    In an ATen file, an operator that decomposes is not judged by its parts; `--as-edge` shows
    those.
    """

    name = "missing-kernel"
    roots = (EVERY_OPERATOR,)
    advice = "write it with other operators, or link a kernel and list it in custom-kernels"

    def check(self, node: Node, graph: Analysed) -> Finding | None:
        if "portable" in node.operator.flags or not node.operator.is_kernel or node.op == "item":
            return None
        operator, is_lowered = operators.lookup(node.operator.spelling), graph.model.is_lowered
        if (
            operator.namespace in (*_NEEDS_NO_KERNEL, *_OTHER_LIBRARIES)
            or "portable" in operator.flags
        ):
            return None
        if not is_lowered and _may_vanish(operator, graph):
            return None
        name = f"{operator.namespace}::{operator.title}"
        if any(fnmatchcase(name, _without_overload(each)) for each in graph.options.custom_kernels):
            return None
        is_certain = is_lowered and operator.namespace == "aten"
        return self.finding(
            node, f"{name} has no portable kernel", variant="left" * is_certain, topic=name
        )


def _may_vanish(operator: Operator, graph: Analysed) -> bool:
    """Whether lowering may turn it into something that runs."""
    if not operator.is_known:
        return operator.namespace == "aten"  # from a newer torch
    if graph.target == "xnnpack" and "xnnpack" in operator.flags:
        return True
    namespace, name, overload = operator.spelling.split(".")
    if graph.dialect is Dialect.EDGE and not (operator.aliases or operator.writes):
        return namespace != "aten"  # quantized operators are fused into those that have kernels
    twins = (
        operators.lookup(f"{namespace}.{each}.{overload}")
        for each in (name.removesuffix("_"), f"{name}_copy")
    )
    return (
        any(each.flags & {"portable", "decomposes"} for each in (operator, *twins))
        or "reshapes" in operator.flags
        or namespace != "aten"
    )


def _without_overload(entry: str) -> str:
    namespace, _, rest = entry.replace("::", ".").partition(".")
    return f"{namespace}::{rest.partition('.')[0]}" if rest else f"*::{namespace}"
