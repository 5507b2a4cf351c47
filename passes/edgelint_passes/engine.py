"""Runs rules over a model: once to report, or until no fix is left."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.edits import Edit, Editor
from edgelint_passes.findings import Finding
from edgelint_passes.graph import Node
from edgelint_passes.model import Model, Program
from edgelint_passes.operators import EVERY_OPERATOR
from edgelint_passes.options import Options
from edgelint_passes.rule import Rule
from edgelint_passes.vetting import is_allowed

# One walk mends a whole chain, so real models settle in three or four. More means a cycle.
MAX_ROUNDS = 24


class Found(NamedTuple):
    finding: Finding
    program: Program | None


class Engine:
    """A rule that raises is recorded in `faults`, and the others go on."""

    def __init__(self, model: Model, rules: Sequence[Rule], options: Options) -> None:
        self.faults: dict[str, str] = {}
        self.fixed: list[str] = []  # the rule of each fix, in order
        self._model, self._rules, self._options = model, rules, options
        self._by_root: dict[str, list[Rule]] = {}
        for rule in rules:
            for root in rule.roots:
                self._by_root.setdefault(root, []).append(rule)
        self._everywhere = self._by_root.pop(EVERY_OPERATOR, [])
        for matching in self._by_root.values():
            matching += self._everywhere

    def analyse(self) -> list[Found]:
        return self.fix(lambda finding: False)

    def fix(self, wanted: Callable[[Finding], bool]) -> list[Found]:
        """Apply the fix of each wanted finding, to a fixed point. Returns what remains."""
        remaining: list[Found] = []
        for program in self._model.programs:
            remaining += self._settle(program, wanted)
        for rule in self._rules:
            findings = self._guarded(rule, partial(rule.check_model, self._model, self._options))
            remaining += [Found(finding, None) for finding in findings]
        return remaining

    def _settle(self, program: Program, wanted: Callable[[Finding], bool]) -> list[Found]:
        for _ in range(MAX_ROUNDS):
            remaining, already = [], len(self.fixed)
            graphs = [Analysed(program.graph, program, self._model, self._options)]
            for analysed in graphs:
                graphs += [
                    Analysed(inner, program, self._model, self._options, analysed)
                    for inner in analysed.graph.subgraphs
                ]
                editor = Editor(analysed)
                for finding in self._walk(analysed):
                    if finding.fix and not is_allowed(finding.fix.edits, analysed):
                        if finding.variant == "crash":
                            remaining.append(Found(finding._replace(fix=None), program))
                        continue
                    if finding.fix and not self.faults and wanted(finding):
                        self._apply(finding, finding.fix.edits, editor)
                        self.fixed.append(finding.rule)
                    else:
                        remaining.append(Found(finding, program))
            if len(self.fixed) == already:
                return remaining
        rule = self.fixed[-1]
        self.faults[rule] = f"the fixes of {rule} do not settle"
        return remaining

    def _apply(self, finding: Finding, edits: Iterable[Edit], editor: Editor) -> None:
        try:
            editor.apply(edits)
        except Exception as error:
            self._record(finding.rule, next(iter(finding.nodes), None), error)

    def _walk(self, graph: Analysed) -> Iterator[Finding]:
        """Lazy, so that each check sees the graph as the fixes before it have left it."""
        for node in list(graph.graph):
            for rule in self._by_root.get(node.op, self._everywhere):
                if node.removed:
                    break
                try:
                    finding = rule.check(node, graph)
                except Exception as error:
                    self._record(rule.name, node, error)
                    continue
                if finding:
                    yield finding
        if graph.graph is graph.program.graph:
            for rule in self._rules:
                yield from self._guarded(rule, partial(rule.check_program, graph))

    def _guarded(self, rule: Rule, check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
        try:
            yield from check()
        except Exception as error:
            self._record(rule.name, None, error)

    def _record(self, rule: str, node: Node | None, error: Exception) -> None:
        if isinstance(error, MemoryError):
            raise error
        place = f" at node {node.name}" if node else ""
        self.faults.setdefault(rule, f"rule {rule} failed{place}: {type(error).__name__}: {error}")
