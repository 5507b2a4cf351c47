"""What no fix may do, whichever rule offers it and whatever the target."""

from collections.abc import Iterator, Sequence

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.edits import (
    Edit,
    Insert,
    MakeContiguous,
    Precompute,
    Redirect,
    Remove,
    Retype,
    SetArgument,
)
from edgelint_passes.ir import Node, Op, Program, Role, Value
from edgelint_passes.ir.graph import values_in


def is_allowed(edits: Sequence[Edit], graph: AnalysedGraph) -> bool:
    # A delegate would treat a shared buffer that this method only reads as a constant, and pack it.
    if any(value.is_shared for value in newly_read(edits)):
        return False
    if not graph.program.is_lowered and any(map(_lets_a_view_read_a_weight, edits)):
        return False
    if not graph.program.is_lowered and any(_removes_a_needed_copy(e, graph) for e in edits):
        return False
    # A rule about the whole program sees the nodes of its branches, and not their analyses.
    if graph.is_outermost and not graph.program_analysis(_inner_values).isdisjoint(_touched(edits)):
        return False
    return not graph.unsure_shapes or graph.unsure_shapes.isdisjoint(_touched(edits))


def _lets_a_view_read_a_weight(edit: Edit) -> bool:
    """Whether a view would read a weight, which crashes `to_executorch` with weights in a .ptd."""
    match edit:
        case Redirect(old, new) if new.is_stored and not new.is_mutated:
            return not old.made_by(Op.VIEW) and any(user.op is Op.VIEW for user in old.users)
        case Precompute(value):
            return any(user.op is Op.VIEW for user in value.users)
    return False


def _removes_a_needed_copy(edit: Edit, graph: AnalysedGraph) -> bool:
    """Lowering loses a copy between buffers, and reuses the memory of a branch's result."""
    if type(edit) is not Redirect:
        return False
    old, new = edit
    if new.producer and new.producer.subgraphs:
        later = (node for node in graph.ir if node.position > new.producer.position)
        # Any other operator may be lowered to a view, which misses the branch's memory.
        is_viewed = any("pointwise" not in reader.operator.flags for reader in old.readers)
        return is_viewed or any(node.subgraphs for node in later)
    is_stored = any(_is_copied_by(user, old) for user in old.users)
    while is_stored and new.producer and new.producer.operator.aliases and new.producer.inputs:
        new = new.producer.inputs[0]
    others = (user for user in new.users if _is_copied_by(user, new))
    return is_stored and (new.role is Role.BUFFER or any(others))


def _is_copied_by(node: Node, value: Value) -> bool:
    return node.operator.title == "copy_" and node.args.get("src") is value


def _inner_values(program: Program) -> set[Value]:
    inner = program.graph.with_subgraphs()[1:]
    return {value for graph in inner for node in graph for value in node.outputs}


def newly_read(edits: Sequence[Edit]) -> Iterator[Value]:
    for edit in edits:
        match edit:
            case Redirect(_, new):
                yield new
            case Insert(node, _):
                yield from node.inputs
            case SetArgument(node, name, argument):
                yield from set(values_in(argument)).difference(values_in(node.args[name]))


def _touched(edits: Sequence[Edit]) -> Iterator[Value]:
    for edit in edits:
        match edit:
            case Redirect(old, new):
                yield from (old, new)
            case Insert(node, _) | SetArgument(node, _, _) | Remove(node):
                yield from (*node.inputs, *node.outputs)
            case Retype(value, _) | MakeContiguous(value) | Precompute(value):
                yield value
