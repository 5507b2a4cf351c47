"""Every branch and loop body of a method is planned from offset 0, in the same memory.

A `cond` gives a pointer to its result there, so the next one may overwrite what is still needed.
"""

from collections.abc import Iterator

from edgelint_passes.ir import Graph, Node, Op, Value
from edgelint_passes.ir.pte_method import Place
from edgelint_passes.lowering.runtime import Recipe
from edgelint_passes.lowering.to_executorch import planned_values
from edgelint_passes.memory.planner import Memory, as_executorch_plans

COND = "higher_order.cond"
_VIEWS = (Op.ELIDED_VIEW, Op.POINTING_VIEW)


def overwritten_results(graph: Graph, recipe: Recipe) -> Iterator[tuple[Node, int]]:
    """Each `cond` of a lowered graph that loses a result, with that result's place."""
    with_branches = [node for node in graph if node.subgraphs]
    plans = {
        body: as_executorch_plans(body, planned_values(body, recipe, is_outermost=False))
        for node in (with_branches if with_branches[1:] else ())
        for body in node.subgraphs
    }
    order = {node: place for place, node in enumerate([*graph, graph.output] if plans else ())}
    for index, node in enumerate(with_branches):
        for place, result in enumerate(node.outputs if node.operator.full_name == COND else ()):
            if has_elided_view(result):
                yield node, place
                continue
            if node is with_branches[-1]:
                continue
            returned = (plans[body].place_of(body.outputs[place]) for body in node.subgraphs)
            held, forms = list(filter(None, returned)), _with_its_views(result)
            last_use = max((order[user] for form in forms for user in form.users), default=0)
            later = (other for other in with_branches[index + 1 :] if order[other] <= last_use)
            if any(
                _overwrites(
                    body,
                    plans[body],
                    held,
                    _stand_ins(other, body, forms, order[other] == last_use),
                )
                for other in later
                for body in other.subgraphs
            ):
                yield node, place


def has_elided_view(result: Value) -> bool:
    """Such a view has the place that was planned for the result, and not the branch's."""
    return any(user.op is Op.ELIDED_VIEW for user in result.users)


def _with_its_views(value: Value) -> list[Value]:
    forms = [value]
    for form in forms:
        forms += [user.output for user in form.users if user.op in _VIEWS]
    return forms


def _stand_ins(call: Node, body: Graph, forms: list[Value], is_last: bool) -> list[Value] | None:
    """The body's own names for the result, or None if that is needed after the body too."""
    pairs = zip(reversed(body.inputs), reversed(call.inputs), strict=False)
    own = (inner for inner, outer in pairs if outer in forms)
    return [form for inner in own for form in _with_its_views(inner)] if is_last else None


def _overwrites(body: Graph, plan: Memory, held: list[Place], given: list[Value] | None) -> bool:
    readers = {user for value in given or () for user in value.users}
    for node in body:
        was_needed = given is None or bool(readers)
        readers.discard(node)
        is_in_place = given is not None and not readers and "pointwise" in node.operator.flags
        places = filter(None, map(plan.place_of, () if node.op in _VIEWS else node.outputs))
        if was_needed and not is_in_place and any(p.overlaps(own) for p in places for own in held):
            return True
    return False
