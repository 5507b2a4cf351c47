"""Finds the configuration that governs a path, and gives the settings for it."""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from edgelint.config.settings import Ignore, Layer, Reader, Settings, combine
from edgelint.disk import paths
from edgelint.disk.paths import Globs
from edgelint.errors import EdgelintError
from edgelint.results import Silence
from edgelint_passes.engine import selection

FILE_NAMES = (".edgelint.toml", "edgelint.toml", "pyproject.toml")
_OUR_TABLE = re.compile(r"""tool["'\s]*(\.["'\s]*|[]=][\s\S]*)edgelint""")


class Config:
    """One file's options. Paths and globs in it are relative to its folder."""

    def __init__(self, path: str, table: dict[str, Any]) -> None:
        self.path, self.folder, self._table = path, os.path.dirname(path), table
        self.python_models: list[str] = table.get("python-models", [])
        self._excluded = self._globs(table["exclude"]) if table.get("exclude") else None
        overrides = table.get("overrides", ())
        self._overrides = [(self._globs(override["paths"]), override) for override in overrides]
        self._file_ignores = [
            (self._globs([glob]), self._ignores("per-file-ignores", glob, rules))
            for glob, rules in table.get("per-file-ignores", {}).items()
        ]

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        return bool(self._excluded and self._excluded.verdict(path, is_folder))

    def layers(self, path: str) -> Iterator[Layer]:
        overrides = [override for globs, override in self._overrides if globs.verdict(path)]
        for table in (self._table, *overrides):
            ignores = []
            for glob, rules in table.get("per-module-ignores", {}).items():
                ignores += self._ignores("per-module-ignores", glob, rules, modules=glob)
            yield {**table, "ignores": ignores}
            if inputs := table.get("inputs"):
                yield {"inputs": self._resolved(inputs)}
            if files := table.get("runtime"):
                listed = [files] if isinstance(files, str) else files
                yield {"runtime": list(map(self._resolved, listed))}
        if baseline := self._table.get("baseline"):
            yield {"baseline": self._resolved(baseline)}
        for globs, ignores in self._file_ignores:
            if globs.verdict(path):
                yield {"ignores": ignores}

    @property
    def file_silences(self) -> list[Silence]:
        return [ignore.silence for _, ignores in self._file_ignores for ignore in ignores]

    def _resolved(self, path: str) -> str:
        return os.path.join(self.folder, path.replace("\\", "/"))

    def _ignores(self, key: str, glob: str, rules: list[str], modules: str = "*") -> list[Ignore]:
        where = paths.for_display(self.path)
        silences = ((name, Silence(where, f'{key} of {name} for "{glob}"')) for name in rules)
        return [Ignore(silence, selection.expand([name]), modules) for name, silence in silences]

    def _globs(self, patterns: list[str]) -> Globs:
        # "./models" and "models\old" are what people type for "/models" and "models/old".
        slashed = (pattern.replace("\\", "/") for pattern in patterns)
        try:
            return Globs((p[1:] if p.startswith("./") else p for p in slashed), self.folder)
        except ValueError as error:
            raise EdgelintError(f"{paths.for_display(self.path)}: {error}") from None


class Configs:
    """Finds each path's configuration: the nearest file above it. Files are never merged."""

    def __init__(
        self,
        command_line: Layer,
        file: str | None = None,
        isolated: bool = False,
        read: Reader | None = None,
    ) -> None:
        combine([command_line])  # a wrong name is an error even where there is no model
        self._command_line, self._file = command_line, file
        self._isolated, self._read = isolated, read
        self._empty = Config(os.path.join(os.getcwd(), FILE_NAMES[1]), {})
        self._chosen = self._empty if isolated else None
        self._by_folder: dict[str, Config] = {}
        if file is not None:
            text = self._text_of(os.path.abspath(file)) if read else paths.read_text(file)
            self._chosen = self._empty
            if text is not None:
                self._chosen = _load(os.path.abspath(file), text, is_named=True)

    def read_by(self, read: Reader) -> "Configs":
        """Returns a copy that reads its files through `read`, as from an earlier revision."""
        return Configs(self._command_line, self._file, self._isolated, read)

    def _text_of(self, path: str) -> str | None:
        if self._read is None:
            return paths.read_text(path) if os.path.isfile(path) else None
        data = self._read(path)
        return None if data is None else paths.decoded(data, path)

    def _config_in(self, folder: str) -> Config | None:
        for name in FILE_NAMES:
            path = os.path.join(folder, name)
            text = self._text_of(path)
            if text is not None and (config := _load(path, text)):
                return config
        return None

    def governing(self, folder: str) -> Config:
        if self._chosen:
            return self._chosen
        found, passed = self._empty, []
        for parent in paths.ancestors(os.path.abspath(folder)):
            passed.append(parent)
            if config := self._by_folder.get(parent) or self._config_in(parent):
                found = config
                break
        self._by_folder.update(dict.fromkeys(passed, found))
        return found

    def for_file(self, path: str) -> Config:
        """As in ruff, a file with no configuration above it gets the working directory's."""
        found = self.governing(os.path.dirname(os.path.abspath(path)))
        return self.governing(os.getcwd()) if found is self._empty else found

    def settings(self, path: str) -> Settings:
        layers = self.for_file(path).layers(os.path.abspath(path))
        return combine([*layers, self._command_line], self._read)


def _load(path: str, text: str, is_named: bool = False) -> Config | None:
    is_shared = os.path.basename(path) == "pyproject.toml"
    if is_shared and not is_named and not _OUR_TABLE.search(text):
        return None  # the errors of a pyproject.toml that is not about edgelint are not ours
    from edgelint.config.schema import validated

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(text)
        tools = document.get("tool")
        has_our_table = isinstance(tools, dict) and "edgelint" in tools
        if has_our_table and (is_shared or is_named or len(document) == 1):
            document = document["tool"]["edgelint"]
        elif is_shared and is_named:
            raise ValueError("it has no [tool.edgelint] table")
        elif is_shared:
            return None
        return Config(path, validated(document))
    except (ValueError, RecursionError) as error:
        raise EdgelintError(f"{paths.for_display(path)}: {error}") from None
