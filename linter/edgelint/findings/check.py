"""Checks one model that has been read."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle, islice
from typing import TYPE_CHECKING

from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.findings.baseline import Baseline
from edgelint.findings.deployments import deployment
from edgelint.findings.groups import across_targets, group
from edgelint.findings.measurements import with_its_times, with_measurements
from edgelint.findings.recipes import recipes_for
from edgelint.findings.silencer import Silencer
from edgelint.project.repository import Repository
from edgelint.results import Deployment, Outcome
from edgelint_passes.engine.walk import MAX_ROUNDS, Engine, Located
from edgelint_passes.ir import Model
from edgelint_passes.rules.lowered.over_budget import uses
from edgelint_passes.rules.match import Match
from edgelint_passes.rules.options import Budgets
from edgelint_passes.targets.catalogue import GENERIC, target_of
from edgelint_passes.targets.target import Target

if TYPE_CHECKING:
    from edgelint.findings.corrections import LoweringResult

Found = dict[Target, list[Located]]


class Project:
    """What the models of one run share, so that each file is read once."""

    def __init__(self) -> None:
        self.baselines: dict[str, Baseline] = {}
        self._repositories: dict[str, Repository] = {}

    def repository(self, model_path: str) -> Repository:
        root = paths.repository_of(model_path)
        if root not in self._repositories:
            self._repositories[root] = Repository(root)
        return self._repositories[root]

    def baseline(self, file: str | None) -> Baseline | None:
        if file and file not in self.baselines:
            self.baselines[file] = Baseline(file)
        return self.baselines[file] if file else None


class Check:
    """Checks or fixes one model, on each of its targets."""

    def __init__(self, path: str, model: Model, settings: Settings, project: Project) -> None:
        settings = _for_its_own_delegate(model, settings)
        self._path, self._model, self._settings = path, model, settings
        self._repository = project.repository(path)
        baseline = project.baseline(settings.baseline)
        self.silencer = Silencer(path, settings, self._repository, baseline)
        self.silencer.note_comments(model)
        self.engines = {
            run.options.target: Engine(model, run.rules, run.options) for run in settings.by_target
        }
        self.found: Found = {}

    @property
    def fixed(self) -> list[str]:
        """The rule of each fix so far."""
        return [rule for engine in self.engines.values() for rule in engine.fixed]

    @property
    def faults(self) -> list[str]:
        faults = (fault for engine in self.engines.values() for fault in engine.faults.values())
        return [internal_error(fault) for fault in dict.fromkeys(faults)]

    @property
    def build_errors(self) -> list[str]:
        """A notice for each fix that a rule would have offered, and could not build."""
        graphs = (graph for engine in self.engines.values() for graph in engine.graphs.values())
        build_errors = (pair for graph in graphs for pair in reversed(graph.build_errors.items()))
        first = {reason: node for node, reason in build_errors}
        return [f"could not build a fix at {node.name}: {reason}" for reason, node in first.items()]

    def run(self, lowered_results: Mapping[tuple[Target, str], "LoweringResult"] = {}) -> Outcome:
        """Runs the rules. The results of real lowering are by target and program."""
        self.found = {target: engine.analyse() for target, engine in self.engines.items()}
        programs = {program.name: program for program in self._model.programs}
        for (target, name), lowered in lowered_results.items():
            from edgelint.findings.corrections import corrected

            found = corrected(self.found[target], programs[name], lowered)
            self.found[target] = [e for e in found if e.match.rule in self._settings.selected]
        outcome = self.outcome()
        real = {
            (target.name, name): lowered.deployment
            for (target, name), lowered in lowered_results.items()
        }
        outcome.deployments = [
            with_its_times(real[facts[:2]], facts) if facts[:2] in real else facts
            for facts in outcome.deployments
        ]
        return outcome

    def fix(self, wanted: Callable[[Match], bool]) -> None:
        """Applies the wanted fixes that are not silenced."""

        def is_due(target: Target, match: Match) -> bool:
            return wanted(match) and not self.silencer.is_silenced(match, target)

        settled = 0  # how many targets in a row have seen the graph as it is now
        for target, engine in islice(cycle(self.engines.items()), MAX_ROUNDS * len(self.engines)):
            done = len(engine.fixed)
            self.found[target] = engine.fix(partial(is_due, target))
            settled = 1 if len(engine.fixed) > done else settled + 1
            if settled == len(self.engines) or self.faults:
                return
        engine.faults["targets"] = "the fixes for these targets undo each other"

    def outcome(self) -> Outcome:
        outcome = Outcome(self._path, self._settings.fail_on)
        outcome.was_checked, outcome.targets = True, [target.name for target in self.engines]
        findings, silenced = [], []
        for settings in self._settings.by_target:
            target, found = settings.options.target, self.found[settings.options.target]
            outcome.rules[target.name] = [rule.name for rule in settings.active_rules]
            self.silencer.note_counts(found, target)
            kept = [item for item in found if not self.silencer.is_silenced(item.match, target)]
            engine = self.engines[target]
            recipes = None if self.faults else recipes_for(kept, engine.graphs, target, self._path)
            grouped = group(kept, self._path, self._model, settings, self._repository, recipes)
            findings += [self.silencer.with_growth(finding, target) for finding in grouped]
            silenced.append(len(found) - len(kept))
            outcome.deployments += (
                [] if self.faults else _deployments(engine, kept, self._repository)
            )
            if not self.faults and settings.options.budgets != Budgets():
                for program, graph in engine.graphs.items():
                    outcome.figures[target.name, program.name] = uses(graph)
                    if len(engine.graphs) == 1:  # a sole method may be renamed between versions
                        outcome.figures[target.name, ""] = uses(graph)
        outcome.findings, outcome.by_target = across_targets(findings), findings
        outcome.silenced, outcome.silences = max(silenced), self.silencer.silences
        if self._settings.wants_page and not self.faults:
            from edgelint.findings.page_data import page_graph

            graphs = (graph for engine in self.engines.values() for graph in engine.graphs.values())
            drawn = (graph for graph in graphs if not graph.program.is_getter)
            outcome.page_graphs = [page_graph(graph, self._repository) for graph in drawn]
        outcome.getters = [program.name for program in self._model.programs if program.is_getter]
        outcome.sources = {p: self._repository.stamp_of(p) for p in self.silencer.source_paths}
        outcome.project_notices, outcome.problems = self.silencer.notices, self.faults
        budgets, settings = self._settings.options.budgets, self._settings
        idle = ["sqnr counts only with --lower"] * (
            budgets.sqnr is not None and not settings.runs_it
        )
        if budgets.agreement is not None and settings.since and not settings.profile:
            idle.append("agreement counts only with --profile")
        notices = (f"the budget {notice}" for notice in idle)
        outcome.project_notices = [*outcome.project_notices, *notices]
        return outcome


def _deployments(engine: Engine, found: list[Located], repository: Repository) -> list[Deployment]:
    deployments = []
    for program, graph in engine.graphs.items():
        if not program.is_getter:
            matches = (item.match for item in found if item.program in (program, None))
            facts = deployment(graph, (match.variant.outcome for match in matches))
            deployments.append(with_measurements(facts, graph, repository))
    return deployments


def _for_its_own_delegate(model: Model, settings: Settings) -> Settings:
    if settings.targets != (GENERIC,) or not model.is_lowered:
        return settings
    target = target_of(model) or GENERIC
    return settings._replace(options=settings.options._replace(target=target))


def internal_error(cause: str) -> str:
    return f"internal error, which is edgelint's fault and worth reporting: {cause}"
