"""Puts the softmax guard of a .pte behind a jump, so that it runs only for a fully masked row.

jump to `guard` unless every row is open
jump to `end`
guard: its kernels, of which `where` writes over the softmax
end:
"""

import math

from edgelint_passes.analysis.softmax_guards import guard_nodes
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import Edit, Redirect, Remove
from edgelint_passes.ir import BOOL, Node, Op, Value
from edgelint_passes.ir.pte_method import JUMP, LABEL, base_of, overwriting


def open_rows(build: Builder, mask: Value) -> Value:
    """Tests which rows are not fully masked, using only kernels that the guard already uses."""
    x = build.reshape(base_of(mask), mask.shape)
    sees = x if x.dtype is BOOL else build.logical_not(build.compare(Op.EQ, x, -math.inf))
    return build.any(sees, -1)


def behind_a_jump(build: Builder, where: Node, is_open: Value) -> list[Edit]:
    start, end = f"{where.name}_start", f"{where.name}_end"
    build.add_node(JUMP, [], {"condition": is_open, "to": start})
    build.add_node(JUMP, [], {"condition": False, "to": end})
    build.add_node(LABEL, [], {"name": start})
    copies: dict[Value, Value] = {}
    for node in sorted(guard_nodes(where), key=lambda node: (node is where, node.position)):
        args = {n: copies.get(v, v) if type(v) is Value else v for n, v in node.args.items()}
        operator = overwriting(node.operator, "other") if node is where else node.operator
        copy = build.add_node(operator, [Value("", node.output.type)], args)
        copies[node.output] = copy.output
    build.add_node(LABEL, [], {"name": end})
    return [*build.insert(where), Redirect(where.output, copies[where.output]), Remove(where)]
