"""What counts as a CPU operator, wherever they are counted."""

from collections import Counter
from collections.abc import Iterable

from edgelint_passes.ir import Node


def cpu_operators(nodes: Iterable[Node]) -> Counter[str]:
    """Counts a lowered graph's kernel calls by runtime name, arithmetic on sizes included."""
    counts: Counter[str] = Counter()
    for operator, count in Counter(node.operator for node in nodes).items():
        is_scalar = "scalar" in operator.flags
        if is_scalar and operator.namespace != "aten":
            counts[f"executorch_prim::{operator.title}"] += count
        elif is_scalar or (operator.is_kernel and operator.namespace != "higher_order"):
            counts[operator.runtime_name] += count
    return counts
