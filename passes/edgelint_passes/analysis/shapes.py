"""What shape operators do, and where recorded shapes do not hold for every allowed size."""

from edgelint_passes.ir import Graph, Node, Op, Value, sizes


def unsure_shapes(graph: Graph, given: bool = False) -> set[Value]:
    """The values after a `squeeze` of a dynamic size, which export assumes is never 1.

    `given` says that the graph's own inputs are unsure, as those of a branch may be.
    """
    unsure = set(graph.inputs) if given else set()
    for node in graph:
        is_source = node.operator.functional_op is Op.SQUEEZE and _may_drop_a_dynamic_size(node)
        is_source = is_source or any(map(unsure_shapes, node.subgraphs))
        if is_source or (unsure and not unsure.isdisjoint(node.inputs)):
            unsure.update(node.outputs)
    return unsure


def _may_drop_a_dynamic_size(squeeze: Node) -> bool:
    shape, named = squeeze.input.shape, squeeze.args.get("dim")
    dims = range(len(shape)) if named is None else named if type(named) is list else [named]
    if squeeze.input.type.is_static:
        return False
    if any(type(dim) is not int or not -len(shape) <= dim < len(shape) for dim in dims):
        return True
    # A .pte marks a size of 1 as dynamic too, and its runtime refuses a change of rank.
    return any(sizes.may_be_one(shape[dim]) and sizes.bounds(shape[dim])[1] > 1 for dim in dims)


def order_of(node: Node) -> list[int]:
    """The order in which a permute or a transpose puts its input's dimensions."""
    order = list(range(len(node.input.shape)))
    if "dims" in node.args:
        return [order[dim] for dim in node.args["dims"]]
    if len(order) > 1:
        first, second = node.args.get("dim0", 0), node.args.get("dim1", 1)
        order[first], order[second] = order[second], order[first]
    return order
