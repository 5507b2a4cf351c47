from collections.abc import Iterator

from edgelint_passes.analysis.guards import guard_nodes
from edgelint_passes.analysis.splits import Split, splits_in
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir.graph import Node
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.lowered.removable import removable_nodes
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import note, warning
from edgelint_passes.wording import counted

_COST = "each split is one more delegate call, and its tensors go through the arena"


class DelegateSplit(Rule):
    """Operators that run on the CPU between two calls of one backend.

    Each split ends one delegate call and starts another, so tensors go through the arena and the
    backend cannot fuse across it. There is one finding for each kind of operator. It says how many
    of them another rule's fix removes, and how many splits then close. It is a note
    where edgelint knows of no remedy. What `softmax-guard` and `cpu-fallback` report is left out.
    """

    name = "delegate-split"
    usual = Variant(warning(_COST), "Another rule's fix closes it")
    without_a_fix = Variant(note(_COST), "No fix is known")
    advice = "the backend lacks this operator for these dtypes; another spelling may be delegated"

    def check_program(self, graph: Context) -> Iterator[Match]:
        splits = list(splits_in(graph.ir)) if graph.program.is_lowered else []
        if not splits:
            return
        gone = removable_nodes(graph)
        explained = {each for node in graph for each in guard_nodes(node)}
        explained.update(node for node in graph if node.op in HEAVY and graph.target.table)
        by_kind: dict[tuple[str, str], list[tuple[Node, int]]] = {}
        for number, split in enumerate(splits):
            for node in (each for each in split.operators if each not in explained):
                by_kind.setdefault((split.backend, node.operator.title), []).append((node, number))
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
            refusal = graph.forecast.refusals.get(nodes[0])
            advice = refusal and (refusal.advice or f"write it another way: {refusal.reason}")
            return self.match(
                nodes, message, variant=self.without_a_fix, advice=advice, topic=title
            )
        removed = sum(node.operator.title == title for node in gone)
        closed = sum(
            all(node in gone for node in split.blockers or split.operators) for split in involved
        )
        message += f"; fixing {' and '.join(rules)} removes {removed} {title} in all"
        message += f", and all fixes together close {counted(closed, 'such split')}"
        needs_lowering = any(gone[node].needs_lowering for node in nodes if node in gone)
        match = self.match(nodes, message, advice=f"fix {' and '.join(rules)}", topic=title)
        return match._replace(needs_lowering=needs_lowering)
