"""The choices that hold for one model, and how layers of them combine."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from edgelint.results import Silence
from edgelint_passes import selection
from edgelint_passes.findings import Finding, Severity
from edgelint_passes.options import Options
from edgelint_passes.rule import Rule
from edgelint_passes.rules import RULES

# Options by their names in the configuration. The command line makes the last layer.
Layer = Mapping[str, Any]


class Ignore(NamedTuple):
    """Rules that are silenced in the modules that match a glob."""

    silence: Silence
    rules: frozenset[str]
    modules: str = "*"


class Settings(NamedTuple):
    options: Options = Options()
    selected: frozenset[str] = frozenset(RULES)
    fail_on: Severity = Severity.WARNING
    fix: bool = False
    diff: bool = False
    unsafe_fixes: bool = False
    trusted_fixes: frozenset[str] = frozenset()
    verify: bool | None = None  # None verifies where torch is installed
    as_edge: bool = False
    baseline: str | None = None
    ignores: tuple[Ignore, ...] = ()

    @property
    def rules(self) -> list[Rule]:
        return selection.rules_for(self.options.target, self.selected)

    def counts_as_safe(self, finding: Finding) -> bool:
        return bool(finding.fix and (not finding.fix.risk or finding.rule in self.trusted_fixes))

    def allows_fix(self, finding: Finding) -> bool:
        return self.counts_as_safe(finding) or bool(finding.fix and self.unsafe_fixes)


def combine(layers: Iterable[Layer]) -> Settings:
    settings = Settings()
    for layer in layers:
        settings = _apply(settings, layer)
    return settings


def layer_of(**options: Any) -> Layer:
    """From keyword arguments, of which None means "not given". A string may stand for a list."""
    layer = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    for key in ("select", "extend-select", "ignore", "extend-safe-fixes", "custom-kernels"):
        if key in layer:
            layer[key] = layer[key].split(",") if isinstance(layer[key], str) else list(layer[key])
    return layer


def _apply(settings: Settings, layer: Layer) -> Settings:
    options = settings.options
    options = Options(
        target=selection.check_target(layer.get("target", options.target)),
        budgets=options.budgets._replace(**layer.get("budgets", {})),
        custom_kernels=(*options.custom_kernels, *layer.get("custom-kernels", ())),
    )
    selected = selection.refine(
        frozenset() if "select" in layer else settings.selected,
        [*layer.get("select", ()), *layer.get("extend-select", ())],
        layer.get("ignore", ()),
    )
    return Settings(
        options=options,
        selected=selected,
        fail_on=Severity[layer.get("fail-on", settings.fail_on.name).upper()],
        fix=layer.get("fix", settings.fix),
        diff=layer.get("diff", settings.diff),
        unsafe_fixes=layer.get("unsafe-fixes", settings.unsafe_fixes),
        trusted_fixes=settings.trusted_fixes | selection.expand(layer.get("extend-safe-fixes", ())),
        verify=layer.get("verify", settings.verify),
        as_edge=layer.get("as-edge", settings.as_edge),
        baseline=layer.get("baseline", settings.baseline) or None,
        ignores=(*settings.ignores, *layer.get("ignores", ())),
    )
