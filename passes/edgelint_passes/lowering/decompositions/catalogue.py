"""The decomposition of each operator: a function where sizes or options decide, else the table."""

from edgelint_passes.lowering.decompositions import layers, products, recurrent, shapes, table
from edgelint_passes.lowering.decompositions.steps import Decomposition
from edgelint_passes.lowering.parts import Part

FUNCTIONS = shapes.decomposes | products.decomposes | layers.decomposes | recurrent.decomposes


def decomposition_of(call: Part) -> Decomposition | None:
    return FUNCTIONS.get(call.operator.spelling) or table.decomposition_of(call)
