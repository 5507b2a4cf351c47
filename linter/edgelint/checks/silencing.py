"""Decides which of one model's findings the user has silenced, and notes which silences matched."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from edgelint.checks.baseline import Baseline
from edgelint.checks.grouping import fingerprint, origin_of
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.project.comments import EXPECTED
from edgelint.project.repository import Repository
from edgelint.project.source_file import SourceFile
from edgelint.project.traces import trace_of
from edgelint.results import Silence
from edgelint_passes.ir.model import Model
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.match import Match


class Silencer:
    def __init__(
        self, path: str, settings: Settings, repository: Repository, baseline: Baseline | None
    ) -> None:
        self.notices: list[str] = []
        self._repository = repository
        self._active = {rule.name for rule in settings.rules}
        self._ignores = settings.ignores
        self._accepted = {
            (entry.rule, entry.fingerprint): baseline.silence(entry)
            for entry in (baseline.entries_for(path) if baseline else ())
            if baseline
        }
        # A silence for a rule that did not run has had no chance to match.
        self.silences = {each.silence: not each.rules & self._active for each in self._ignores}
        for (rule, _), silence in self._accepted.items():
            self.silences[silence] = self._did_not_run(rule)

    def note_comments(self, model: Model) -> None:
        """Learn of the comments in the files that made this model, to tell which match nothing."""
        traces = {trace_of(node) for program in model.programs for node in program.nodes}
        files = {self._repository.origin(trace).file for trace in traces}
        for file in sorted(filter(None, files), key=lambda file: file.path):
            for line, selectors in file.ignores.items():
                if selectors is None:
                    where = f"{paths.for_display(file.path)}:{line}"
                    self.notices.append(f"the comment at {where} silences nothing; {EXPECTED}")
                for selector in selectors or ():
                    self.silences.setdefault(
                        _comment(file, line, selector), self._did_not_run(selector)
                    )

    def is_silenced(self, match: Match) -> bool:
        matching = list(self._matching(match))
        self.silences.update(dict.fromkeys(matching, True))
        return bool(matching)

    def _did_not_run(self, rule: str) -> bool:
        return rule in RULES and rule not in self._active

    def _matching(self, match: Match) -> Iterator[Silence]:
        origin = origin_of(match, self._repository)
        for ignore in self._ignores:
            modules = (node.module for node in match.nodes)
            if match.rule in ignore.rules and (
                ignore.modules == "*" or any(_is_within(each, ignore.modules) for each in modules)
            ):
                yield ignore.silence
        if origin.file:
            for selector in origin.file.ignores.get(origin.line) or ():
                if selector in ("ALL", match.rule, RULES[match.rule].family):
                    yield _comment(origin.file, origin.line, selector)
        if self._accepted and (
            found := self._accepted.get((match.rule, fingerprint(match, origin)))
        ):
            yield found


def _is_within(module: str, glob: str) -> bool:
    return fnmatchcase(module, glob) or fnmatchcase(module, f"{glob}.*")


def _comment(file: SourceFile, line: int, selector: str) -> Silence:
    return Silence(f"{paths.for_display(file.path)}:{line}", f"edgelint: ignore[{selector}]")
