"""Decides which of one model's findings the user has silenced, and notes which silences matched."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import chain

from msgspec.structs import replace

from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.findings.baseline import Baseline, Entry
from edgelint.findings.groups import extent, fingerprint, origin_of
from edgelint.project.comments import EXPECTED
from edgelint.project.repository import Origin, Repository
from edgelint.project.source_file import SourceFile
from edgelint.project.traces import paths_in, trace_of
from edgelint.results import Finding, Silence
from edgelint_passes.engine.walk import Located
from edgelint_passes.ir import Model
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.match import Match
from edgelint_passes.targets.target import Target


class Silencer:
    def __init__(
        self, path: str, settings: Settings, repository: Repository, baseline: Baseline | None
    ) -> None:
        self.notices: list[str] = []
        self.source_paths: set[str] = set()  # in the stack traces
        self._repository = repository
        self._active = {rule.name for run in settings.by_target for rule in run.active_rules}
        self._ignores, self._baseline = settings.ignores, baseline
        self._accepted: dict[tuple[str, str], list[Entry]] = {}
        self._outgrown: dict[tuple[str, str], str] = {}  # by fingerprint and target
        # A silence for a rule or a target that did not run has had no chance to match.
        self.silences = {item.silence: not item.rules & self._active for item in self._ignores}
        for entry in baseline.entries_for(path) if baseline else ():
            self._accepted.setdefault((entry.rule, entry.fingerprint), []).append(entry)
            is_idle = not any(entry.covers(target.name) for target in settings.targets)
            self.silences[self._silence(entry)] = is_idle or self._did_not_run(entry.rule)

    def note_counts(self, found: Iterable[Located], target: Target) -> None:
        """Records which findings have more nodes, or a larger figure, than the baseline accepts."""
        alike: dict[tuple[str, str], list[Located]] = {}
        for located in found if self._accepted else ():
            match = located.match
            origin = origin_of(match, self._repository)
            if not any(self._ignores_for(match, origin)):
                alike.setdefault((match.rule, fingerprint(match, origin)), []).append(located)
        self._outgrown = {key: n for key, n in self._outgrown.items() if key[1] != target.name}
        for key, members in alike.items():
            count, figure = extent(members)
            entries = [entry for entry in self._accepted.get(key, ()) if entry.covers(target.name)]
            excesses = [entry.excess_of(count, figure) for entry in entries]
            if excesses and all(excesses):
                self._outgrown[key[1], target.name] = excesses[-1] or ""
                self.silences.update(dict.fromkeys(map(self._silence, entries), True))
            if figure and any(entry.amount is None for entry in entries):
                self.notices.append(
                    f"the baseline is too old to hold the figure of {key[0]}, so it accepts any "
                    "growth; write it again"
                )

    def with_growth(self, finding: Finding, target: Target) -> Finding:
        growth = self._outgrown.get((finding.fingerprint, target.name))
        return replace(finding, message=f"{finding.message}; {growth}") if growth else finding

    def _silence(self, entry: Entry) -> Silence:
        assert self._baseline
        return self._baseline.silence(entry)

    def note_comments(self, model: Model) -> None:
        """Registers the ignore comments in the model's source files, to report unused ones."""
        traces = {trace_of(node) for program in model.programs for node in program.nodes}
        self.source_paths = paths_in(traces)
        # Few files have such a comment, and only then does it matter which of them the traces mean.
        candidates = map(self._repository.files_for, self.source_paths)
        has_comments = any(file.ignores for file in chain.from_iterable(candidates))
        files = {self._repository.origin(trace).file for trace in traces} if has_comments else set()
        for file in sorted(filter(None, files), key=lambda file: file.path):
            for line, selectors in file.ignores.items():
                if selectors is None:
                    where = f"{paths.for_display(file.path)}:{line}"
                    self.notices.append(f"the comment at {where} silences nothing; {EXPECTED}")
                for selector in selectors or ():
                    silence = _comment(file, line, selector)
                    self.silences.setdefault(silence, self._did_not_run(selector))

    def is_silenced(self, match: Match, target: Target) -> bool:
        origin = origin_of(match, self._repository)
        matching = list(self._ignores_for(match, origin))
        key = fingerprint(match, origin) if self._accepted else ""
        if (key, target.name) not in self._outgrown:
            entries = self._accepted.get((match.rule, key), ())
            matching += [self._silence(entry) for entry in entries if entry.covers(target.name)]
        self.silences.update(dict.fromkeys(matching, True))
        return bool(matching)

    def _did_not_run(self, rule: str) -> bool:
        return rule in RULES and rule not in self._active

    def _ignores_for(self, match: Match, origin: Origin) -> Iterator[Silence]:
        for ignore in self._ignores:
            is_within = (_is_within(node.module, ignore.modules) for node in match.nodes)
            if match.rule in ignore.rules and (ignore.modules == "*" or any(is_within)):
                yield ignore.silence
        if origin.file:
            for selector in origin.file.ignores.get(origin.line) or ():
                if selector in ("ALL", match.rule, RULES[match.rule].family):
                    yield _comment(origin.file, origin.line, selector)


def _is_within(module: str, glob: str) -> bool:
    return fnmatchcase(module, glob) or fnmatchcase(module, f"{glob}.*")


def _comment(file: SourceFile, line: int, selector: str) -> Silence:
    return Silence(f"{paths.for_display(file.path)}:{line}", f"edgelint: ignore[{selector}]")
