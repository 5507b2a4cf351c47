"""The views, permute and product that a `Linear` decomposes into."""

from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op


def is_part_of_linear(node: Node | None) -> bool:
    if node is None or node.op is Op.LINEAR:
        return False
    return str(node.meta.get("torch_fn")).endswith(".linear")
