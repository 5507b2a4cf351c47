from collections.abc import Iterator

from edgelint_passes.analysis.softmax_guards import guard_nodes
from edgelint_passes.analysis.splits import Split, splits_in
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import CONVERSIONS, Node, Op
from edgelint_passes.phrases import counted
from edgelint_passes.rules.lowered.removable import removable_nodes
from edgelint_passes.rules.rule import Context, Match, Rule, Variant
from edgelint_passes.targets.costs import note, warning

_COST = "each split is one more delegate call, and its tensors go through the arena"
_NO_WAY = "and edgelint has no rewrite for it: leave it, unless the model can do without it"


class DelegateSplit(Rule):
    """Operators that run on the CPU between two calls of one backend.

    Each split ends one delegate call and starts another, so tensors go through the arena and the
    backend cannot fuse across it. There is one finding for each kind of operator, and what has
    another finding is left out. Where a rule that is not selected would remove them, it names that
    rule. It is a note where edgelint knows of no remedy. Before lowering it reads the forecast.

        x.mean((2, 3))  # x.mean((2, 3), keepdim=True).flatten(1) stays inside XNNPACK
    """

    name = "delegate-split"
    usual = Variant(warning(_COST), "Another rule's fix closes it")
    without_a_fix = Variant(note(_COST), "No fix is known")
    advice = f"the backend lacks this operator for these dtypes, {_NO_WAY}"

    def check_program(self, graph: Context) -> Iterator[Match]:
        forecast = graph.forecast
        splits = list(splits_in(forecast.graph))
        if not splits:
            return
        gone = removable_nodes(graph, list(graph)) if forecast.is_lowered else {}
        explained = _explained(splits, gone, graph)
        by_kind: dict[tuple[str, str], list[tuple[Node, int]]] = {}
        for number, split in enumerate(splits):
            for node in split.operators:
                if node not in explained:
                    kind = (split.backend, node.operator.title)
                    by_kind.setdefault(kind, []).append((node, number))
        for (backend, title), members in by_kind.items():
            involved = [splits[number] for number in dict.fromkeys(number for _, number in members)]
            share = f"{len(involved)} of the {len(splits)} splits" if splits[1:] else "the split"
            message = f"{len(members)} {title} on the CPU, in {share} between calls of {backend}"
            message += f", in {graph.program.name}" if graph.model.programs[1:] else ""
            yield self._describe([node for node, _ in members], message, involved, gone, graph)

    def _describe(
        self,
        nodes: list[Node],
        message: str,
        involved: list[Split],
        gone: dict[Node, Match],
        graph: Context,
    ) -> Match:
        title = nodes[0].operator.title
        rules = sorted({gone[node].rule for node in nodes if node in gone})
        if not rules:
            refusal = graph.forecast.refusal_of(nodes[0])
            advice = refusal and (refusal.advice or f"{refusal.reason}, {_NO_WAY}")
            origins = list(dict.fromkeys(map(graph.forecast.origin_of, nodes)))
            variant = self.without_a_fix
            return self.match(origins, message, variant=variant, advice=advice, topic=title)
        blockers = (split.blockers or split.operators for split in involved)
        closed = sum(all(node in gone for node in group) for group in blockers)
        removed = sum(node in gone for node in nodes)
        them = "them" if removed == len(nodes) else f"{removed} of them"
        message += f"; the fix of {' and '.join(rules)} removes {them}"
        if closed:
            message += f", which with the other fixes closes {counted(closed, 'split')}"
        needs_lowering = any(gone[node].needs_lowering for node in nodes if node in gone)
        match = self.match(nodes, message, advice=f"fix {' and '.join(rules)}", topic=title)
        return match._replace(needs_lowering=needs_lowering)

    def time_lost(self, match: Match, graph: Context) -> float:
        forecast = graph.forecast
        kernels = (kernel for node in match.nodes for kernel in forecast.on_cpu(node))
        return sum(forecast.kernel_time(n) for n in kernels if n.operator.title == match.topic)


def _explained(splits: list[Split], gone: dict[Node, Match], graph: Context) -> set[Node]:
    """The kernels that another rule reports, even a rule that the user has turned off."""
    forecast = graph.forecast
    kernels = [node for split in splits for node in split.operators]
    covered = {step for node in kernels if node.op is Op.WHERE for step in guard_nodes(node)}
    covered.update(node for node in kernels if node.op in HEAVY and graph.target.has_a_forecast)
    intended = (split for split in splits if any(n.operator.is_llm_kernel for n in split.operators))
    covered.update(node for split in intended for node in split.operators)
    if forecast.is_lowered:
        # A fix also takes away what only its nodes read.
        causes = {node: gone[node].nodes[0] if node in gone else node for node in kernels}
        fixed = {n for n in kernels if graph.is_rewritten(n) or graph.is_rewritten(causes[n])}
        slow = {n for n in kernels if n in graph.reported and graph.reported[n].needs_lowering}
        return covered | fixed | slow
    origins = {forecast.origin_of(node) for node in kernels if node not in covered}
    reported = {node for node in origins if _is_reported(node, graph)}
    near = {n for node in origins - reported for out in node.outputs for n in (node, *out.readers)}
    reported.update(removable_nodes(graph, [node for node in graph if node in near]))
    return covered | {node for node in kernels if forecast.origin_of(node) in reported}


def _is_reported(node: Node, graph: Context) -> bool:
    is_constant = bool(node.outputs) and node.output in graph.constants
    if graph.target.is_integer_only and node.op in CONVERSIONS:
        return True  # it is there for a float operator, which has its own finding
    return node in graph.reported or node.removed or is_constant
