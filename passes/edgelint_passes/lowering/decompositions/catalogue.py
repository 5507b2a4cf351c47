"""The decomposition of each operator: a function where sizes or options decide, else the table."""

from edgelint_passes.lowering.decompositions import layers, products, recurrent, shapes, table
from edgelint_passes.lowering.decompositions.registry import Decomposition
from edgelint_passes.lowering.edge_node import EdgeNode

FUNCTIONS = shapes.decomposes | products.decomposes | layers.decomposes | recurrent.decomposes


def decomposition_of(call: EdgeNode) -> Decomposition | None:
    return FUNCTIONS.get(call.operator.full_name) or table.decomposition_of(call)
