"""The views, permute and product that a `Linear` decomposes into.

XNNPACK puts them together again by their metadata, and takes it on trust that the group still reads
the layer's input and its weight as they were.
"""

from edgelint_passes.graph import Node


def is_part_of_linear(node: Node | None) -> bool:
    return bool(node and node.op != "linear" and str(node.meta.get("torch_fn")).endswith(".linear"))
