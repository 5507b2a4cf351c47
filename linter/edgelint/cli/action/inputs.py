"""The action's inputs, which arrive as EDGELINT_* variables."""

import glob
import os
import shlex
from collections.abc import Mapping

from edgelint.config.lookup import Configs
from edgelint.config.settings import layer_of
from edgelint_passes.targets.costs import Severity


class Inputs:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment

    def text(self, name: str) -> str | None:
        return self._environment.get(f"EDGELINT_{name}", "").strip() or None

    def _lines(self, name: str) -> list[str]:
        return list(filter(None, map(str.strip, (self.text(name) or "").splitlines())))

    def flag(self, name: str) -> bool | None:
        value = self.text(name)
        if value and value.lower() not in ("true", "false"):
            shown = name.lower().replace("_", "-")
            raise ValueError(f"the input {shown} takes true or false, and not '{value}'")
        return value.lower() == "true" if value else None

    def configs(self) -> Configs:
        """Builds the configuration from the inputs. Raises ValueError or EdgelintError."""
        text, flag = self.text, self.flag
        if text("FAIL_ON") not in (None, *(severity.label for severity in Severity)):
            raise ValueError("the input fail-on takes note, warning or error")
        flag("UPLOAD_SARIF")
        flag("COMMENT")
        # A pull request can edit the configuration, so it has no say in writing or running a model.
        layer = layer_of(
            target=text("TARGET"),
            baseline=text("BASELINE"),
            fail_on=text("FAIL_ON"),
            fix=bool(flag("FIX")),
            rounding_fixes=flag("ROUNDING_FIXES"),
            unsafe_fixes=flag("UNSAFE_FIXES"),
            relower=bool(flag("RELOWER")),
            verify=bool(flag("VERIFY")),
            lower=bool(flag("LOWER")),
            profile=bool(flag("PROFILE")),
            inputs=text("INPUTS"),
            will_quantize=flag("WILL_QUANTIZE"),
            as_edge=flag("AS_EDGE"),
            since=text("SINCE") or "",
            wants_page=bool(text("HTML_ARTIFACT")),
            executorch=text("EXECUTORCH"),
            runtime=self._lines("RUNTIME") or None,
            recipe=text("RECIPE"),
            kernel_libraries=text("KERNEL_LIBRARIES"),
        )
        return Configs(layer, text("CONFIG"))

    def paths(self) -> list[str]:
        """The paths to check, one a line. A line that names no file holds several, or globs."""
        named = []
        for line in self._lines("PATHS") or ["."]:
            try:
                words = [line] if os.path.lexists(line) else shlex.split(line.replace("\\", "/"))
            except ValueError:
                words = [line]
            for word in words:
                matches = [] if os.path.lexists(word) else sorted(glob.glob(word, recursive=True))
                named += matches or [word]
        return named
