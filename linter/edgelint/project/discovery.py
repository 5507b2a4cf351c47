"""Turns the paths that a user names into the models to check."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from edgelint.config.lookup import Config, Configs
from edgelint.config.settings import Settings
from edgelint.disk import paths
from edgelint.disk.paths import Globs
from edgelint.errors import describe

if TYPE_CHECKING:
    from edgelint.project.versions import Earlier

_PYTHON_MODEL = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<function>[^\W\d][\w.]*)")


class PythonModel(NamedTuple):
    module: str  # a file, or a dotted name
    function: str
    folder: str  # where it is imported from


class Job(NamedTuple):
    path: str
    settings: Settings
    python: PythonModel | None = None
    problem: str | None = None
    earlier: "Earlier | None" = None  # set with `since`, unless the model is new


class Discovery:
    def __init__(self, configs: Configs) -> None:
        self.jobs: list[Job] = []
        self.skipped: list[str] = []  # models that an exclude or a .gitignore hides
        self.covered: list[Config] = []  # the configurations whose every model is in the run
        self._configs = configs
        self._seen: set[str] = set()

    def add(self, named: Sequence[str], python_models: bool | None = None) -> None:
        """Adds a job for each model in `named`.

        `python_models` says whether to add the configuration's Python models. None adds them if
        `named` covers the whole project.
        """
        here = self._configs.governing(os.getcwd())
        for path in named or ([] if python_models else ["."]):
            if not os.path.lexists(path) and _PYTHON_MODEL.fullmatch(path):
                self._add_python(path, os.getcwd())
            elif os.path.isdir(path):
                self._walk(path)
            else:
                self._add_file(path)
        is_whole_project = not named or here in self.covered
        if python_models or (python_models is None and is_whole_project):
            for spec in here.python_models:
                self._add_python(spec, here.folder)

    def _add_file(self, path: str) -> None:
        identity = os.path.realpath(path)
        is_data = path.lower().endswith(paths.DATA_SUFFIX) and os.path.isfile(path)
        if is_data and (programs := paths.files_beside(path, paths.PROGRAM_SUFFIXES)):
            ignores = _ignores_above(os.path.abspath(path))
            for program in programs:  # a .ptd is checked through the programs beside it
                if not _is_ignored(os.path.abspath(program), ignores, False):
                    self._add_file(program)
        elif self._configs.for_file(path).excludes(os.path.abspath(path)):
            self.skipped.append(path)
        elif identity not in self._seen:
            self._seen.add(identity)
            self.jobs.append(Job(path, self._configs.settings(path)))

    def _add_python(self, spec: str, folder: str) -> None:
        match = _PYTHON_MODEL.fullmatch(spec)
        if match is None:
            problem = "expected FILE.py:FUNCTION or MODULE:FUNCTION"
            self.jobs.append(Job(spec, Settings(), problem=problem))
            return
        module, function = match["module"], match["function"]
        is_file = module.endswith(".py")
        file = os.path.join(folder, module if is_file else module.replace(".", "/") + ".py")
        shown = f"{paths.for_display(file) if is_file else module}:{function}"
        if shown not in self._seen:
            self._seen.add(shown)
            model = PythonModel(file if is_file else module, function, folder)
            self.jobs.append(Job(shown, self._configs.settings(file), model))

    def _walk(self, top: str) -> None:
        pending = [(top, _ignores_above(os.path.abspath(top)))]
        while pending:
            folder, ignores = pending.pop()
            config = self._configs.governing(folder)
            if config.folder == os.path.abspath(folder):
                self.covered.append(config)
            ignores = [*ignores, *_ignore_files(os.path.abspath(folder), ".gitignore")]
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError as error:
                self.jobs.append(Job(folder, Settings(), problem=describe(error)))
                continue
            inner = []
            for entry in () if folder != top and paths.is_environment(entries) else entries:
                path, full = os.path.normpath(entry.path), os.path.abspath(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    is_hidden = entry.name in paths.NEVER_ENTERED or config.excludes(full, True)
                    if not is_hidden and not _is_ignored(full, ignores, True):
                        inner.append((path, ignores))
                elif paths.is_model_name(entry.name):
                    if _is_ignored(full, ignores, False):
                        self.skipped.append(path)
                    else:
                        self._add_file(path)
            pending += reversed(inner)


def _is_ignored(path: str, ignores: list[Globs], is_folder: bool) -> bool:
    verdicts = (globs.verdict(path, is_folder) for globs in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _ignores_above(folder: str) -> list[Globs]:
    root = paths.git_root(folder)
    if root is None:
        return []
    parents = [parent for parent in paths.ancestors(folder) if paths.relative(parent, root)][1:]
    ignores = list(_ignore_files(root, ".git/info/exclude"))
    for parent in reversed(parents):
        ignores += _ignore_files(parent, ".gitignore")
    # Whoever names an ignored folder wants what is in it.
    return [] if folder != root and _is_ignored(folder, ignores, True) else ignores


def _ignore_files(folder: str, name: str) -> Iterator[Globs]:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = file.read().splitlines()
        try:
            yield Globs(lines, folder)
        except ValueError:  # git passes over a pattern that it cannot read
            yield Globs((line for line in lines if _is_valid(line)), folder)


def _is_valid(pattern: str) -> bool:
    try:
        Globs([pattern], ".")
    except ValueError:
        return False
    return True
