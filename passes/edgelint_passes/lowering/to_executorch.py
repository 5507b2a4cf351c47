"""What `to_executorch` does to a graph, which then looks as if it were read from a .pte."""

from edgelint_passes.ir import Graph, Node, Op, Role, Value, operators
from edgelint_passes.ir.pte_method import ELIDED_VIEW, POINTING_VIEW
from edgelint_passes.lowering.edge import EdgeGraph
from edgelint_passes.lowering.edge_node import EdgeNode, drop_unused, edge_nodes_of, redirect
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Recipe, Runtime
from edgelint_passes.patterns.expressions import Expression, Var, call, dequantize
from edgelint_passes.patterns.matcher import pattern


def emit(graph: EdgeGraph, runtime: Runtime) -> None:
    recipe = runtime.recipe
    if recipe is Recipe.LLM:
        _fuse_quantized_lookups(graph)
        _compute_constants(graph)
    places = {node: place for place, node in enumerate(graph if graph.written else ())}
    for target, value in graph.written:
        # From 1.6 on, state is written back as soon as nothing needs its old contents.
        earlier = [user for user in (value.producer, *target.users) if user and user in places]
        is_early = earlier and runtime.release >= Release(1, 6)
        before = max(earlier, key=places.__getitem__).next if is_early else graph.output
        _write_back(graph, target, value, before)
    for edge_node in edge_nodes_of(graph):
        if edge_node.op is Op.VIEW:
            _share_memory(edge_node, recipe)
    drop_unused(graph)


def _write_back(graph: Graph, target: Value, value: Value, before: Node) -> None:
    args = {"self": target, "src": value, "non_blocking": False}
    origin = getattr(value.producer, "origin", graph.output)
    copy = EdgeNode(operators.lookup("aten.copy_.default"), args, [Value("", target.type)], origin)
    graph.insert(copy, before)
    if value.is_output:
        graph.output.replace_input(value, copy.output)


def planned_values(graph: Graph, recipe: Recipe, is_outermost: bool = True) -> set[Value]:
    """The tensors that get a place in the arena."""
    given = [value for value in graph.inputs if is_outermost and _is_planned(value, recipe)]
    computed = (value for node in graph for value in node.outputs)
    return {value for value in (*given, *computed) if value.is_tensor}


def _is_planned(given: Value, recipe: Recipe) -> bool:
    return recipe is not Recipe.LLM if given.role is Role.USER else given.is_mutated


def _share_memory(view: EdgeNode, recipe: Recipe) -> None:
    """Makes a view share the memory of its chain's first tensor. A returned view still copies."""
    if earlier := view.input.made_by(Op.VIEW, Op.ELIDED_VIEW, Op.POINTING_VIEW):
        view.replace_input(view.input, earlier.input)
    if view.output.is_output:
        return
    has_a_place = view.input.role is not Role.USER or recipe is not Recipe.LLM
    if view.output.type.is_static and has_a_place:
        view.set_argument("size", None)
        view.become(ELIDED_VIEW)
    else:
        view.become(POINTING_VIEW)


@pattern
def _quantized_lookup(table: Var) -> Expression:
    return call(Op.EMBEDDING)(dequantize(table.where(lambda value: value.is_stored)))


def _fuse_quantized_lookups(graph: Graph) -> None:
    for node in edge_nodes_of(graph):
        if match := _quantized_lookup.at(node):
            node.replace_input(node.input, match["table"])
            node.become(operators.lookup("quantized_decomposed.embedding_byte.default"))
    drop_unused(graph)


def _compute_constants(graph: Graph) -> None:
    for node in edge_nodes_of(graph):
        is_left = node.op in (Op.FULL, Op.QUANTIZE, Op.DEQUANTIZE) or not node.operator.is_pure
        if not is_left and all(value.is_stored and not value.is_mutated for value in node.inputs):
            for old in (value for value in node.outputs if value.is_tensor and not value.is_output):
                graph.inputs.append(constant := Value("", old.type))
                constant.role = Role.CONSTANT
                redirect(old, constant)
