"""Finds the configuration that governs a path, and gives the settings for it."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from edgelint.config.settings import Ignore, Layer, Settings, combine
from edgelint.disk import paths
from edgelint.disk.paths import Globs
from edgelint.errors import EdgelintError
from edgelint.results import Silence
from edgelint_passes.engine import selection

FILE_NAMES = (".edgelint.toml", "edgelint.toml", "pyproject.toml")
_OUR_TABLE = re.compile(r"""tool["'\s]*(\.["'\s]*|[]=][\s\S]*)edgelint""")
Reader = Callable[[str], bytes | None]  # None for a file that is not there


class Config:
    """One file's options. Paths and globs in it are relative to its folder."""

    def __init__(self, path: str, table: dict[str, Any]) -> None:
        self.path, self.folder, self._table = path, os.path.dirname(path), table
        self.python_models: list[str] = table.get("python-models", [])
        self._excluded = self._globs(table["exclude"]) if table.get("exclude") else None
        self._overrides = [
            (self._globs(each["paths"]), each) for each in table.get("overrides", ())
        ]
        self._file_ignores = [
            (self._globs([glob]), self._ignores("per-file-ignores", glob, rules))
            for glob, rules in table.get("per-file-ignores", {}).items()
        ]

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        return bool(self._excluded and self._excluded.verdict(path, is_folder))

    def layers(self, path: str) -> Iterator[Layer]:
        for table in (
            self._table,
            *(each for globs, each in self._overrides if globs.verdict(path)),
        ):
            by_module = table.get("per-module-ignores", {}).items()
            ignores = [
                ignore._replace(modules=glob)
                for glob, rules in by_module
                for ignore in self._ignores("per-module-ignores", glob, rules)
            ]
            yield {**table, "ignores": ignores}
            if inputs := table.get("inputs"):
                yield {"inputs": os.path.join(self.folder, inputs.replace("\\", "/"))}
        if baseline := self._table.get("baseline"):
            yield {"baseline": os.path.join(self.folder, baseline.replace("\\", "/"))}
        yield from ({"ignores": each} for globs, each in self._file_ignores if globs.verdict(path))

    @property
    def file_silences(self) -> list[Silence]:
        return [ignore.silence for _, ignores in self._file_ignores for ignore in ignores]

    def _ignores(self, key: str, glob: str, selectors: list[str]) -> list[Ignore]:
        where = paths.for_display(self.path)
        return [
            Ignore(Silence(where, f'{key} of {each} for "{glob}"'), selection.expand([each]))
            for each in selectors
        ]

    def _globs(self, patterns: list[str]) -> Globs:
        # "./models" and "models\old" are what people type for "/models" and "models/old".
        spelled = (pattern.replace("\\", "/") for pattern in patterns)
        try:
            return Globs((p[1:] if p.startswith("./") else p for p in spelled), self.folder)
        except ValueError as error:
            raise EdgelintError(f"{paths.for_display(self.path)}: {error}") from None


class Configs:
    """The nearest file above a path governs it, and files are never merged."""

    def __init__(
        self,
        command_line: Layer,
        file: str | None = None,
        isolated: bool = False,
        read: Reader | None = None,
    ) -> None:
        combine([command_line])  # a wrong name is an error even where there is no model
        self._command_line, self._file, self._isolated, self._read = (
            command_line,
            file,
            isolated,
            read,
        )
        self._nothing = Config(os.path.join(os.getcwd(), FILE_NAMES[1]), {})
        self._chosen = self._nothing if isolated else None
        self._by_folder: dict[str, Config] = {}
        if file is not None:
            text = self._text_of(os.path.abspath(file)) if read else paths.read_text(file)
            self._chosen = (
                _load(os.path.abspath(file), text, is_named=True)
                if text is not None
                else self._nothing
            )

    def read_by(self, read: Reader) -> "Configs":
        """The same choices, over the files of another time."""
        return Configs(self._command_line, self._file, self._isolated, read)

    def _text_of(self, path: str) -> str | None:
        if self._read is None:
            return paths.read_text(path) if os.path.isfile(path) else None
        data = self._read(path)
        return None if data is None else paths.decoded(data, path)

    def _config_in(self, folder: str) -> Config | None:
        texts = (
            (path, self._text_of(path)) for path in (os.path.join(folder, n) for n in FILE_NAMES)
        )
        return next(
            filter(None, (_load(path, text) for path, text in texts if text is not None)), None
        )

    def governing(self, folder: str) -> Config:
        if self._chosen:
            return self._chosen
        found, passed = self._nothing, []
        for each in paths.ancestors(os.path.abspath(folder)):
            passed.append(each)
            if config := self._by_folder.get(each) or self._config_in(each):
                found = config
                break
        self._by_folder.update(dict.fromkeys(passed, found))
        return found

    def for_file(self, path: str) -> Config:
        """As in ruff, a file with no configuration above it gets the working directory's."""
        found = self.governing(os.path.dirname(os.path.abspath(path)))
        return self.governing(os.getcwd()) if found is self._nothing else found

    def settings(self, path: str) -> Settings:
        return combine([*self.for_file(path).layers(os.path.abspath(path)), self._command_line])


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
        if (
            isinstance(tools, dict)
            and "edgelint" in tools
            and (is_shared or is_named or len(document) == 1)
        ):
            document = tools["edgelint"]
        elif is_shared and is_named:
            raise ValueError("it has no [tool.edgelint] table")
        elif is_shared:
            return None
        return Config(path, validated(document))
    except (ValueError, RecursionError) as error:
        raise EdgelintError(f"{paths.for_display(path)}: {error}") from None
