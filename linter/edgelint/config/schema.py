"""The keys of a configuration, and what each accepts."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from edgelint.config.budgets import budget_of
from edgelint_passes.engine import selection
from edgelint_passes.engine.selection import UnknownNameError
from edgelint_passes.targets.costs import Severity

VERSION = 1
Count = Annotated[int, msgspec.Meta(ge=0)]

_TOML_WORDS = {"array": "a list", "bool": "true or false", "str": "a string", "object": "a table"}
_TOML_WORDS |= {"int": "a whole number", "float": "a number", "int | str": "a number or a size"}
_TOML_WORDS |= {"str | array": "a string or a list", "float | str": "a number"}


class _Table(msgspec.Struct, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    """None stands for a key that is left out, since TOML has no null."""


class Budgets(_Table):
    file_size: Count | str | None = None
    arena_size: Count | str | None = None
    delegate_calls: Count | str | None = None
    cpu_operators: Count | str | None = None
    sqnr: float | str | None = None
    agreement: float | str | None = None

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            budget_of(key, getattr(self, key))


class PerModel(_Table):
    target: str | list[str] | None = None
    select: list[str] | None = None
    extend_select: list[str] | None = None
    ignore: list[str] | None = None
    fail_on: str | None = None
    fix: bool | None = None
    rounding_fixes: bool | None = None
    unsafe_fixes: bool | None = None
    relower: bool | None = None
    extend_safe_fixes: list[str] | None = None
    verify: bool | None = None
    as_edge: bool | None = None
    lower: bool | None = None
    profile: bool | None = None
    inputs: str | None = None
    will_quantize: bool | None = None
    since: str | None = None
    executorch: str | float | None = None
    runtime: str | list[str] | None = None
    recipe: str | None = None
    kernel_libraries: list[str] | None = None
    custom_kernels: list[str] | None = None
    budgets: Budgets | None = None
    per_module_ignores: dict[str, list[str]] | None = None

    def __post_init__(self) -> None:
        if self.target is not None:
            selection.targets_named(self.target)
        if self.executorch == 1.1:
            raise ValueError("write executorch in quotes, since TOML reads 1.10 as 1.1")
        if self.executorch is not None:
            selection.release_named(str(self.executorch))
        selection.recipe_named("default" if self.recipe is None else self.recipe)
        selection.libraries_named(self.kernel_libraries or ())
        _check_rules([self.select, self.extend_select, self.ignore, self.extend_safe_fixes])
        _check_rules((self.per_module_ignores or {}).values())
        labels = [severity.label for severity in Severity]
        if self.fail_on is not None and self.fail_on not in labels:
            raise UnknownNameError("severity", self.fail_on, labels)


class Override(PerModel):
    paths: list[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.paths:
            raise ValueError("each one needs `paths`")


class Configuration(PerModel):
    version: int = VERSION
    exclude: list[str] | None = None
    baseline: str | None = None
    python_models: list[str] | None = None
    per_file_ignores: dict[str, list[str]] | None = None
    overrides: list[Override] | None = None

    def __post_init__(self) -> None:
        if self.version != VERSION:
            raise ValueError(f"version: this edgelint reads version {VERSION}; upgrade it")
        super().__post_init__()
        _check_rules((self.per_file_ignores or {}).values())


def validated(table: Any) -> dict[str, Any]:
    """Returns the table once it is checked against the schema. Raises ValueError."""
    try:
        checked: dict[str, Any] = msgspec.to_builtins(msgspec.convert(table, Configuration))
    except msgspec.ValidationError as error:
        raise ValueError(_in_toml_words(str(error))) from None
    return checked


def _check_rules(lists: Iterable[list[str] | None]) -> None:
    selection.expand(selector for selectors in lists for selector in selectors or ())


def _in_toml_words(message: str) -> str:
    cause, _, place = message.removesuffix("`").partition(" - at `$.")
    if match := re.fullmatch(r"Object contains unknown field `(.*)`?", cause, re.DOTALL):
        key = match[1].removesuffix("`")
        table = Budgets if place.endswith("budgets") else Override if place else Configuration
        is_misplaced = key in Configuration.__struct_encode_fields__
        cause = str(UnknownNameError("key", key, table.__struct_encode_fields__))
        cause = f"'{key}' belongs at the top of the configuration" if is_misplaced else cause
    elif match := re.fullmatch(r"Expected `(.*?)(?: \| null)?`, got `(\w+)`?", cause):
        cause = "expected {}, found {}".format(*(_TOML_WORDS.get(n, n) for n in match.groups()))
        if place.endswith("ignores[...]") and match[2] == "object":
            cause += "; put a glob with a dot in quotes"
    return f"{place}: {cause}" if place else cause
