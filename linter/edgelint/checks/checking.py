"""Checks one model that has been read."""

from collections.abc import Mapping

from edgelint.checks.baseline import Baseline
from edgelint.checks.deployments import deployment
from edgelint.checks.grouping import group
from edgelint.checks.reconciling import Truth, reconciled
from edgelint.checks.silencing import Silencer
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.project.repository import Repository
from edgelint.results import Deployment, Outcome
from edgelint_passes.engine.walk import Engine, Located
from edgelint_passes.ir.model import Model
from edgelint_passes.targets.catalogue import GENERIC, target_of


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
    def __init__(self, path: str, model: Model, settings: Settings, project: Project) -> None:
        settings = _for_its_own_delegate(model, settings)
        self._path, self._model, self._settings = path, model, settings
        self._repository = project.repository(path)
        self.silencer = Silencer(
            path, settings, self._repository, project.baseline(settings.baseline)
        )
        self.silencer.note_comments(model)
        self.engine = Engine(model, settings.rules, settings.options)

    def run(self, truths: Mapping[str, Truth] = {}) -> Outcome:
        """`truths` are by program, for those that were really lowered."""
        found = self.engine.analyse()
        for program in (each for each in self._model.programs if each.name in truths):
            found = reconciled(found, program, truths[program.name])
        outcome = self.outcome([e for e in found if e.match.rule in self._settings.selected])
        outcome.deployments = [
            truths[each.program].deployment if each.program in truths else each
            for each in outcome.deployments
        ]
        return outcome

    def outcome(self, found: list[Located]) -> Outcome:
        heard = [each for each in found if not self.silencer.is_silenced(each.match)]
        outcome = Outcome(self._path, self._settings.fail_on)
        outcome.was_checked = True
        outcome.findings = group(heard, self._path, self._model, self._settings, self._repository)
        outcome.silenced, outcome.silences = len(found) - len(heard), self.silencer.silences
        outcome.deployments = [] if self.engine.faults else self._deployments(heard)
        outcome.notices = self.silencer.notices
        outcome.problems = [own_fault(fault) for fault in self.engine.faults.values()]
        return outcome

    def _deployments(self, found: list[Located]) -> list[Deployment]:
        return [
            deployment(
                graph,
                (each.match.variant.outcome for each in found if each.program in (program, None)),
            )
            for program, graph in self.engine.graphs.items()
            if not program.is_getter
        ]


def _for_its_own_delegate(model: Model, settings: Settings) -> Settings:
    if settings.options.target is not GENERIC or not model.is_lowered:
        return settings
    calls = (node for program in model.programs for node in program.delegate_calls)
    target = target_of({node.args["delegate"].backend for node in calls}) or GENERIC
    return settings._replace(options=settings.options._replace(target=target))


def own_fault(cause: str) -> str:
    return f"internal error, which is edgelint's fault and worth reporting: {cause}"
