"""The views, permute and product that a `Linear` decomposes into."""

from edgelint_passes.ir import Node, Op

LINEAR, ANY_MODULE = "torch.nn.modules.linear.Linear", "torch.nn.modules.module.Module"
_MARKS = ("nn_module_stack", "source_fn_stack")


def is_part_of_linear(node: Node | None) -> bool:
    if node is None or node.op is Op.LINEAR:
        return False
    return str(node.meta.get("torch_fn")).endswith(".linear")


def is_recognized_as_linear(node: Node) -> bool:
    """Whether torch traces the node to a Linear, by module class or strict export's metadata."""
    module = str(node.meta.get("nn_module_stack")).rpartition(";")[2]
    is_marked = LINEAR in module or node.meta.get("source_fn_stack")
    return bool(is_marked) and is_part_of_linear(node)


def claims_a_linear(node: Node) -> bool:
    """Whether a node that a fix adds to an ATen graph has taken over the marks of a Linear.

    XNNPACK would take it for a piece of that Linear, and then fail or compute something else.
    """
    module, source = (str(node.meta.get(key)).rpartition(";")[2] for key in _MARKS)
    return node.op is not Op.LINEAR and (LINEAR in module or "linear" in source.lower())
