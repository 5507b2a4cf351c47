from collections.abc import Iterator

from edgelint_passes.editing.edits import PlanAgain, Redirect
from edgelint_passes.ir import Node, Op, Value
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import error

_MESSAGE = "a later branch or loop overwrites the result of a cond, while that is still needed"
_OF_A_VIEW = "a view of the result of a cond reads memory that no branch writes"
_WITH_WHERE = "compute both branches and use torch.where"


class OverwrittenBranch(Rule):
    """The result of a `torch.cond` that a later `cond` or `map` overwrites.

        first = torch.cond(a, f, g, (x,))
        second = torch.cond(b, f, g, (y,))  # it is planned in the memory of `first`
        return first + second

    ExecuTorch plans all branches in the same memory, and does not copy a result out of it. So a
    static view of that result is wrong too, even with one `cond`, and has no fix in a .pte.

    The fix of a .pt2 adds that copy, where nothing is delegated. The fix of a .pte plans the memory
    again, and is the only one that may make an arena larger. It is not verified, since the
    original gives wrong results.
    """

    name = "overwritten-branch"
    usual = Variant(error("the results are wrong, with no error"), outcome=Outcome.WRONG_RESULTS)
    impact = Impact.OTHER
    fix_kind = FixKind.IN_PLACE
    advice = "call .clone() on the result of the cond"

    def check_graph(self, graph: Context) -> Iterator[Match]:
        if graph.program.pte:
            yield from self._in_a_pte(graph) if graph.is_outermost else ()
        elif not graph.program.is_lowered and any(node.subgraphs for node in graph):
            yield from self._before_lowering(graph)

    def _in_a_pte(self, graph: Context) -> Iterator[Match]:
        pte = graph.program.pte
        if pte and not graph.ir.is_edited and any(node.op is Op.MOVE for node in graph):
            from edgelint_passes.lowering.branch_memory import has_elided_view
            from edgelint_passes.memory.planner import as_planned
            from edgelint_passes.memory.replay import overwritten_result

            if fault := overwritten_result(as_planned(graph.ir, pte)):
                moves = (node for node in graph if node.op is Op.MOVE)
                if any(has_elided_view(move.output) for move in moves):
                    yield self.match(fault.reader, _OF_A_VIEW)
                else:
                    yield self.match(fault.reader, _MESSAGE, Fix.safe([PlanAgain()]))

    def _before_lowering(self, graph: Context) -> Iterator[Match]:
        from edgelint_passes.lowering.branch_memory import has_elided_view, overwritten_results

        forecast, here = graph.forecast, set(graph)
        for lowered in forecast.graph.with_subgraphs():
            for call, place in overwritten_results(lowered, forecast.runtime.recipe):
                if (node := forecast.origin_of(call)) in here:
                    # A partitioner may move the copy behind the later branch.
                    fix = None if forecast.delegates else _copy(node, node.outputs[place], graph)
                    if has_elided_view(call.outputs[place]):
                        message, advice = _OF_A_VIEW, _WITH_WHERE
                    else:
                        message, advice = (
                            _MESSAGE,
                            f"run edgelint --fix on the .pte, or {_WITH_WHERE}",
                        )
                    yield self.match(
                        node, message, fix, advice=advice if forecast.delegates else None
                    )


def _copy(cond: Node, result: Value, graph: Context) -> Fix | None:
    if result.must_stay or any(user.op is Op.CLONE for user in result.users):
        return None
    with graph.builder(like=cond) as build:
        copy = build.clone(result)
        # The copy is linked to the result only when it is inserted, so it is not redirected.
        return Fix.safe([Redirect(result, copy), *build.insert(cond.next)])
    return None
