"""The views, permute and product that a `Linear` decomposes into."""

from edgelint_passes.ir.graph import Node
from edgelint_passes.ir.op import Op


def is_part_of_linear(node: Node | None) -> bool:
    if node is None or node.op is Op.LINEAR:
        return False
    return str(node.meta.get("torch_fn")).endswith(".linear")


def is_recognized_as_linear(node: Node) -> bool:
    """torch finds the parts again by the class of their module, or by what strict export notes."""
    module = str(node.meta.get("nn_module_stack")).rpartition(";")[2]
    is_marked = "torch.nn.modules.linear.Linear" in module or node.meta.get("source_fn_stack")
    return bool(is_marked) and is_part_of_linear(node)
