"""The choices that hold for one model, and how layers of them combine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from edgelint.config.budgets import budget_of
from edgelint.results import Runnable, Silence
from edgelint_passes.editing.fix import Grade
from edgelint_passes.engine import selection
from edgelint_passes.lowering.releases import RELEASES
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.rules.catalogue import OPT_IN, RULES
from edgelint_passes.rules.match import Match
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.catalogue import TARGETS
from edgelint_passes.targets.costs import Severity
from edgelint_passes.targets.target import Target

# Options by their names in the configuration. The command line makes the last layer.
Layer = Mapping[str, Any]
Reader = Callable[[str], bytes | None]  # None for a file that is not there
_RULE_LISTS = ("select", "extend-select", "ignore", "extend-safe-fixes")


class Ignore(NamedTuple):
    """Rules that are silenced in the modules that match a glob."""

    silence: Silence
    rules: frozenset[str]
    modules: str = "*"


class Settings(NamedTuple):
    options: Options = Options(runtime=Runtime(is_release_assumed=True))
    selected: frozenset[str] = frozenset(RULES)
    named: frozenset[str] = frozenset()  # selected by their own names, and not by a family
    fail_on: Severity = Severity.WARNING
    fix: bool = False
    diff: bool = False
    rounding_fixes: bool = False
    unsafe_fixes: bool = False
    relower: bool = False
    trusted_fixes: frozenset[str] = frozenset()
    verify: bool | None = None  # None verifies where torch is installed
    as_edge: bool = False
    lower: bool = False
    profile: bool = False
    profile_from: str | None = None  # an ETDump
    earlier_runnables: Mapping[tuple[str, str], Runnable] = {}  # by target and program
    named_release: str | None = None  # of ExecuTorch, as the user wrote it
    inputs: str | None = None  # a file of real inputs
    since: str | None = None
    wants_page: bool = False  # the report is a page, which needs the graphs
    baseline: str | None = None
    ignores: tuple[Ignore, ...] = ()

    @property
    def rules(self) -> list[Rule]:
        chosen = selection.rules_for(self.options.target, self.selected)
        return [rule for rule in chosen if rule.name not in OPT_IN or rule.name in self.named]

    @property
    def active_rules(self) -> list[Rule]:
        """The selected rules that could fire in this run."""
        return [
            rule for rule in self.rules if rule.could_have_fired(self.runs_it, bool(self.since))
        ]

    @property
    def runs_it(self) -> bool:
        """Whether the check lowers or runs the model, and so needs torch."""
        return self.lower or (self.profile and not self.profile_from)

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.options.target, *self.options.other_targets

    @property
    def by_target(self) -> list["Settings"]:
        return [self._for_target(target) for target in self.targets]

    def _for_target(self, target: Target) -> "Settings":
        others = tuple(other for other in self.targets if other is not target)
        return self._replace(options=self.options._replace(target=target, other_targets=others))

    def counts_as_safe(self, match: Match) -> bool:
        return bool(match.fix and (not match.fix.risk or match.rule in self.trusted_fixes))

    def allows_fix(self, match: Match) -> bool:
        return self.counts_as_safe(match) or bool(match.fix and match.fix.grade <= self._max_grade)

    @property
    def grades(self) -> list[Grade]:
        """The grades in which at least one fix is allowed."""
        return [grade for grade in Grade if self.trusted_fixes or grade <= self._max_grade]

    @property
    def _max_grade(self) -> Grade:
        if self.unsafe_fixes:
            return Grade.UNSAFE
        return Grade.ROUNDING if self.rounding_fixes else Grade.SAFE


def idle_rules(runs: Sequence[Settings]) -> list[str]:
    """A notice for each rule that was selected by name, and that none of the targets has."""
    runs = [single for run in runs for single in run.by_target]
    idle = {name for run in runs for name in run.named}
    idle -= {rule.name for run in runs if run.named for rule in run.rules}
    targets = " or ".join(dict.fromkeys(run.options.target.name for run in runs))
    return [
        f"{name} was not run, because it does not apply to {targets}; it runs on the targets "
        + ", ".join(target.name for target in TARGETS.values() if RULES[name].runs_on(target))
        for name in sorted(idle)
    ]


def combine(layers: Iterable[Layer], earlier: Reader | None = None) -> Settings:
    """`earlier` reads the files of another revision, if the layers are of one."""
    settings, files = Settings(), list[str]()
    for layer in layers:
        settings, files = _apply(settings, layer), layer.get("runtime", files)
    return _with_the_app(settings, files, earlier) if files else settings


def _with_the_app(settings: Settings, files: list[str], earlier: Reader | None) -> Settings:
    from edgelint.runtimes.files import builds_in

    builds = tuple(builds_in(files, earlier))
    release = min(filter(None, (build.release for build in builds)), default=None)
    if release and not settings.named_release:
        settings = _apply(settings, {"executorch": str(release)})
    runtime = settings.options.runtime._replace(builds=builds)
    return settings._replace(options=settings.options._replace(runtime=runtime))


def layer_of(**options: Any) -> Layer:
    """Builds a layer from keyword arguments. None means "not given", and a list may be "a,b"."""
    layer = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    for key in (*_RULE_LISTS, "custom-kernels", "kernel-libraries"):
        if key in layer:
            layer[key] = layer[key].split(",") if isinstance(layer[key], str) else list(layer[key])
    return layer


def _apply(settings: Settings, layer: Layer) -> Settings:
    options = settings.options
    limits = layer.get("budgets", {})
    budgets = {key.replace("-", "_"): budget_of(key, limit) for key, limit in limits.items()}
    targets = selection.targets_named(layer["target"]) if "target" in layer else settings.targets
    options = Options(
        target=targets[0],
        other_targets=tuple(targets[1:]),
        budgets=options.budgets._replace(**budgets),
        runtime=_runtime(options.runtime, layer),
        will_quantize=layer.get("will-quantize", options.will_quantize),
    )
    chosen = [*layer.get("select", ()), *layer.get("extend-select", ())]
    inherited = frozenset() if "select" in layer else settings.selected
    selected = selection.refine(inherited, chosen, layer.get("ignore", ()))
    return Settings(
        options=options,
        selected=selected,
        named=selected & settings.named.union(chosen),
        fail_on=Severity[layer.get("fail-on", settings.fail_on.name).upper()],
        fix=layer.get("fix", settings.fix),
        diff=layer.get("diff", settings.diff),
        rounding_fixes=layer.get("rounding-fixes", settings.rounding_fixes),
        unsafe_fixes=layer.get("unsafe-fixes", settings.unsafe_fixes),
        relower=layer.get("relower", settings.relower),
        trusted_fixes=settings.trusted_fixes | selection.expand(layer.get("extend-safe-fixes", ())),
        verify=layer.get("verify", settings.verify),
        as_edge=layer.get("as-edge", settings.as_edge),
        since=layer.get("since", settings.since) or None,
        wants_page=layer.get("wants-page", settings.wants_page),
        lower=layer.get("lower", settings.lower),
        profile=layer.get("profile", settings.profile),
        profile_from=layer.get("profile-from", settings.profile_from),
        named_release=str(layer["executorch"]) if "executorch" in layer else settings.named_release,
        inputs=layer.get("inputs", settings.inputs) or None,
        baseline=layer.get("baseline", settings.baseline) or None,
        ignores=(*settings.ignores, *layer.get("ignores", ())),
    )


def _runtime(runtime: Runtime, layer: Layer) -> Runtime:
    release = selection.release_named(str(layer.get("executorch", runtime.release_of_the_app)))
    return Runtime(
        max(release, RELEASES[0]),
        selection.libraries_named(layer.get("kernel-libraries", runtime.libraries)),
        (*runtime.custom_kernels, *layer.get("custom-kernels", ())),
        selection.recipe_named(layer.get("recipe", runtime.recipe.value)),
        runtime.is_release_assumed and "executorch" not in layer,
        older_release=release if release < RELEASES[0] else None,
    )
