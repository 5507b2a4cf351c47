from fnmatch import fnmatchcase

from edgelint_passes.ir import operators
from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.operators import VENDOR_NAMESPACES, Operator
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import EVERY_OPERATOR, Rule
from edgelint_passes.targets.costs import Pattern, error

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
    usual = Variant(Pattern.MISSING_KERNEL, "Before lowering")
    left_on_the_cpu = Variant(
        error("the method fails to load on the device", "1.4"), "After lowering"
    )
    roots = EVERY_OPERATOR
    advice = "write it with other operators, or link a kernel and list it in custom-kernels"

    def check(self, node: Node, graph: Context) -> Match | None:
        if "portable" in node.operator.flags or not node.operator.is_kernel or node.op is Op.ITEM:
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
        variant = self.left_on_the_cpu if is_certain else self.usual
        return self.match(node, f"{name} has no portable kernel", variant=variant, topic=name)


def _may_vanish(operator: Operator, graph: Context) -> bool:
    """Whether lowering may turn it into something that runs."""
    if not operator.is_known:
        return operator.namespace == "aten"  # from a newer torch
    if graph.target.takes(operator):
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
