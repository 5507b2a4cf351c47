"""Checks one model that has been read."""

from edgelint.checks.baseline import Baseline
from edgelint.checks.grouping import group
from edgelint.checks.silencing import Silencer
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.project.repository import Repository
from edgelint.results import Outcome
from edgelint_passes.engine.walk import Engine, Located
from edgelint_passes.ir.model import Model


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
        self._path, self._model, self._settings = path, model, settings
        self._repository = project.repository(path)
        self.silencer = Silencer(
            path, settings, self._repository, project.baseline(settings.baseline)
        )
        self.silencer.note_comments(model)
        self.engine = Engine(model, settings.rules, settings.options)

    def run(self) -> Outcome:
        return self.outcome(self.engine.analyse())

    def outcome(self, found: list[Located]) -> Outcome:
        heard = [each for each in found if not self.silencer.is_silenced(each.match)]
        outcome = Outcome(self._path, self._settings.fail_on)
        outcome.was_checked = True
        outcome.findings = group(heard, self._path, self._model, self._settings, self._repository)
        outcome.silenced, outcome.silences = len(found) - len(heard), self.silencer.silences
        outcome.notices = self.silencer.notices
        outcome.problems = [own_fault(fault) for fault in self.engine.faults.values()]
        return outcome


def own_fault(cause: str) -> str:
    return f"internal error, which is edgelint's fault and worth reporting: {cause}"
