"""Decides which of one model's findings the user has silenced, and notes which silences matched."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from edgelint import paths
from edgelint.baseline import Baseline
from edgelint.grouping import fingerprint, origin_of
from edgelint.results import Silence
from edgelint.settings import Settings
from edgelint.sources.comments import EXPECTED
from edgelint.sources.files import SourceFile
from edgelint.sources.repository import Repository
from edgelint.sources.traces import module_of, trace_of
from edgelint_passes.findings import Finding
from edgelint_passes.model import Model
from edgelint_passes.rules import RULES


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

    def is_silenced(self, finding: Finding) -> bool:
        matching = list(self._matching(finding))
        self.silences.update(dict.fromkeys(matching, True))
        return bool(matching)

    def _did_not_run(self, rule: str) -> bool:
        return rule in RULES and rule not in self._active

    def _matching(self, finding: Finding) -> Iterator[Silence]:
        origin = origin_of(finding, self._repository)
        for ignore in self._ignores:
            modules = (module_of(node) for node in finding.nodes)
            if finding.rule in ignore.rules and (
                ignore.modules == "*" or any(_is_within(each, ignore.modules) for each in modules)
            ):
                yield ignore.silence
        if origin.file:
            for selector in origin.file.ignores.get(origin.line) or ():
                if selector in ("ALL", finding.rule, RULES[finding.rule].family):
                    yield _comment(origin.file, origin.line, selector)
        if self._accepted and (
            found := self._accepted.get((finding.rule, fingerprint(finding, origin)))
        ):
            yield found


def _is_within(module: str, glob: str) -> bool:
    return fnmatchcase(module, glob) or fnmatchcase(module, f"{glob}.*")


def _comment(file: SourceFile, line: int, selector: str) -> Silence:
    return Silence(f"{paths.for_display(file.path)}:{line}", f"edgelint: ignore[{selector}]")
