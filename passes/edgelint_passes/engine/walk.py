"""Runs rules over a model: once to report, or until no fix is left."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from edgelint_passes.editing.editor import Editor
from edgelint_passes.editing.edits import Edit
from edgelint_passes.editing.fix import Fix, Grade
from edgelint_passes.editing.forbidden_edits import is_allowed
from edgelint_passes.engine.other_targets import blocker_for_another_target
from edgelint_passes.ir import Medium, Model, Node, Op, Program
from edgelint_passes.lowering.work.xnnpack import is_a_view
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.kinds import Impact
from edgelint_passes.rules.lowered.removable import is_fixable_in_place
from edgelint_passes.rules.match import Match
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import Pattern, Severity

# One walk fixes a whole chain, so real models need three or four. More means that fixes cycle.
MAX_ROUNDS = 24


class Located(NamedTuple):
    match: Match
    program: Program | None  # None for a fact about the file
    share: float | None = None  # of the program's time
    nanoseconds: float = 0  # the same share, as a time
    is_measured: bool = False


class Engine:
    """Runs the rules. One that raises is recorded in `faults`, and the others go on."""

    def __init__(self, model: Model, rules: Sequence[Rule], options: Options) -> None:
        self.faults: dict[str, str] = {}
        self.fixed: list[str] = []  # the rule of each fix, in order
        self.graphs: dict[Program, Context] = {}  # as the last walk left them
        self._model, self._rules, self._options = model, rules, options
        self._by_root: dict[Op, list[Rule]] = {}
        for rule in sorted(rules, key=lambda rule: Op.OTHER in rule.roots):
            for root in rule.roots:
                self._by_root.setdefault(root, []).append(rule)

    def analyse(self) -> list[Located]:
        return self.fix(_never)

    def fix(self, wanted: Callable[[Match], bool]) -> list[Located]:
        """Apply the fix of each wanted match, to a fixed point. Returns what remains."""
        remaining: list[Located] = []
        for program in self._model.programs:
            remaining += self._to_fixed_point(program, wanted)
        for rule in self._rules:
            matches = self._guarded(rule, partial(rule.check_model, self._model, self._options))
            remaining += [Located(match, None) for match in matches]
        return remaining

    def _to_fixed_point(self, program: Program, wanted: Callable[[Match], bool]) -> list[Located]:
        for _ in range(MAX_ROUNDS):
            remaining, fixed_before = list[Match](), len(self.fixed)
            graphs = [Context(program.graph, program, self._model, self._options, RULES.values())]
            for graph in graphs:
                graphs += map(graph.inner, graph.ir.subgraphs)
                graphs += map(graph.inner, graph.ir.delegated_graphs if program.is_lowered else ())
                graph.only_reports, editor = wanted is _never, Editor(graph)
                for match in self._walk(graph):
                    if match.fix and not self.faults and wanted(match):
                        self._apply(match, match.fix.edits, editor)
                        self.fixed.append(match.rule)
                    else:
                        remaining.append(match)
                        graph.reported.update(dict.fromkeys(match.nodes, match))
            self.graphs[program] = outer = graphs[0]
            if len(self.fixed) == fixed_before:
                return [Located(match, program, *self._time(match, outer)) for match in remaining]
        rule = self.fixed[-1]
        self.faults[rule] = f"the fixes of {rule} do not settle"
        return [Located(match, program) for match in remaining]

    def _time(self, match: Match, graph: Context) -> tuple[float | None, float, bool]:
        rule = RULES[match.rule]
        is_timed = graph.has_own_forecast or graph.target is GENERIC
        if not (is_timed and rule.impact.is_time) or match.variant.outcome or self.faults:
            return None, 0, False
        try:
            total = graph.forecast.nanoseconds
            lost = 0 if total is None else rule.time_lost(match, graph)
        except Exception as error:
            self._record(rule.name, None, error)
            return None, 0, False
        is_measured = bool((profile := graph.forecast.profile) and profile.instructions)
        return None if total is None else min(lost / max(total, 1), 1), lost, is_measured

    def _apply(self, match: Match, edits: Iterable[Edit], editor: Editor) -> None:
        try:
            editor.apply(edits)
        except Exception as error:
            self._record(match.rule, next(iter(match.nodes), None), error)

    def _walk(self, graph: Context) -> Iterator[Match]:
        """Yields matches lazily, so that each check sees the graph as earlier fixes left it."""
        for node in list(graph):
            for rule in self._by_root.get(node.op, ()):
                if node.removed:
                    break
                try:
                    match = rule.check(node, graph)
                    match = match and _vetted(match, graph)
                except Exception as error:
                    self._record(rule.name, node, error)
                    continue
                if match:
                    yield match
        for rule in self._rules:
            yield from self._guarded(rule, partial(_check_graph, rule, graph))

    def _guarded(self, rule: Rule, check: Callable[[], Iterable[Match]]) -> Iterator[Match]:
        try:
            yield from check()
        except Exception as error:
            self._record(rule.name, None, error)

    def _record(self, rule: str, node: Node | None, error: Exception) -> None:
        if isinstance(error, MemoryError):
            raise error
        place = f" at node {node.name}" if node else ""
        self.faults.setdefault(rule, f"rule {rule} failed{place}: {type(error).__name__}: {error}")


def _never(match: Match) -> bool:
    return False


def _check_graph(rule: Rule, graph: Context) -> Iterator[Match]:
    matches = (match for match in rule.check_graph(graph) if match.variant.cost_on(graph.target))
    return filter(None, (_vetted(match, graph) for match in matches))


def _vetted(match: Match, graph: Context) -> Match | None:
    """The match with its fix checked. None if its node has to stay, and so is not wasted work."""
    if graph.ir.output.delegate_call:
        return _inside_a_delegate(match, graph)
    if match.fix is None:
        return match
    own, basis = match.fix, match.variant.basis
    if graph.program.is_lowered and graph.model.medium is not Medium.LIVE:
        if is_fixable_in_place(match, RULES[match.rule], graph):
            return match  # no backend will see it again, so none can block it
        match = match._replace(needs_lowering=True)
    pattern = basis if isinstance(basis, Pattern) else None
    blocker = graph.target.blocker_of(pattern, own.edits, graph)
    if is_allowed(own.edits, graph) and (blocker is None or blocker.is_only_slower):
        fix = Fix.unsafe(own.edits, blocker.reason) if blocker else own
        others = graph.options.other_targets
        reasons = (blocker_for_another_target(match, fix, other, graph) for other in others)
        reason = next(filter(None, reasons), None)
        return match._replace(fix=None if reason else fix, held_back=reason)
    cost = match.variant.cost_on(graph.target)
    is_an_error = cost and cost.severity is Severity.ERROR
    return match._replace(fix=None) if is_an_error or own.grade is Grade.ROUNDING else None


def _inside_a_delegate(match: Match, graph: Context) -> Match | None:
    """The match with no fix, as a blob cannot be edited. None if it is free, as a view is."""
    rule = RULES[match.rule]
    if match.needs_lowering:  # the rule knows that it is in a .pte
        return match
    working = (node for node in match.nodes if not is_a_view(node))
    if rule.impact is Impact.TIME and not graph.forecast.time_of(working):
        return None
    advice = f"a delegate has no fix in place: {match.advice or rule.advice}"
    is_fixed_by_lowering = bool(match.fix and match.fix.grade is not Grade.UNSAFE)
    return match._replace(
        message=f"{match.message}, inside {graph.ir.name}",
        advice=advice if is_fixed_by_lowering else f"{advice}, and lower again",
        needs_lowering=is_fixed_by_lowering,
        topic=f"{match.topic} in a delegate",
        fix=None,
    )
