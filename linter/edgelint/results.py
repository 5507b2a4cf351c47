"""What a run produces: plain data, which the reports render."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from edgelint.page_graph import PageGraph
from edgelint_passes.analysis.signatures import Signature
from edgelint_passes.forecast.needs import Needs
from edgelint_passes.forecast.profile import Profile
from edgelint_passes.lowering import outcomes
from edgelint_passes.rules.options import Fidelity, SideBySide
from edgelint_passes.targets.costs import Severity

_NOTABLE_GAIN = 1.1


class Source(NamedTuple):
    """A line of Python."""

    path: str
    line: int
    text: str


class FixOffer(NamedTuple):
    safety: str  # "safe" or "unsafe"
    risk: str | None
    changes: str | None = None  # "rounding", for a fix that changes nothing else

    @property
    def label(self) -> str:
        return self.safety if self.safety == "safe" else self.changes or self.safety


class Relowering(NamedTuple):
    """How to lower a model again: by a command, or in a script that exports it as `program`."""

    code: tuple[str, ...]
    gain: float | None  # the estimated speedup
    length: int | None  # of the input that the gain is for, if it depends on that
    command: str | None = None  # None where `--relower` cannot do it

    @property
    def in_one_line(self) -> str:
        return self.command or "; ".join(self.code)

    @property
    def pays(self) -> bool:
        return (self.gain or 0) >= _NOTABLE_GAIN

    @property
    def promise(self) -> str:
        if not (self.gain and self.pays):
            return "lower it again"
        size = f" at a length of {self.length}" if self.length else ""
        return f"lower it again, to be about {float(f'{self.gain:.2g}'):g}x as fast{size}"


class Finding(Struct, frozen=True):
    """All that one rule finds on one line of Python in one model."""

    rule: str
    severity: str
    path: str
    message: str
    cost: str
    help: str
    nodes: tuple[str, ...]
    modules: tuple[str, ...]
    programs: tuple[str, ...]
    count: int
    source: Source | None  # the line in this repository, where it is confirmed
    recorded: Source | None  # the line in the model's stack trace, with a shortened path
    fix: FixOffer | None
    fingerprint: str
    targets: tuple[str, ...] = ()
    time_share: float | None = None  # from 0 to 1
    amount: int = 0  # used to detect growth: `count`, or a measured figure such as bytes
    change: str | None = None  # since the compared revision: "new", "grown" or "unchanged"
    is_among_targets: bool = False  # the run has several targets, so reports print `targets`
    is_minor: bool = False  # a note that costs next to nothing
    is_about_size: bool = False  # such a warning sorts as if it took a tenth of the time
    is_a_figure: bool = False  # `amount` is a measured figure, and not `count`
    inner_nodes: tuple[str, ...] = ()  # by `Node.path`, where `nodes` has only their delegate calls
    is_measured: bool = False  # its `time_share`, which is otherwise an estimate
    recipe: Relowering | None = None  # also quoted at the end of `help`

    @property
    def is_old(self) -> bool:
        return self.change == "unchanged"

    @property
    def rank(self) -> Severity:
        return Severity[self.severity.upper()]

    @property
    def order(self) -> tuple[bool, bool, bool, float, int]:
        """The sort key: errors, what a new lowering gains, and then by cost.

        A warning of unknown cost counts as costly.
        """
        leads = bool(self.recipe and self.recipe.pays) and self.rank is not Severity.NOTE
        assumed = (0.1 if self.is_about_size else 1.0) * (self.rank is Severity.WARNING)
        share = assumed if self.time_share is None else self.time_share
        return self.rank is not Severity.ERROR, self.is_minor, not leads, -share, -self.rank


class Timing(NamedTuple):
    shape: tuple[int, ...]  # of the first input
    milliseconds: float


class Runnable(NamedTuple):
    """A method of a .pte: the user's file, or one that lowering has just made."""

    pte: str
    method: str
    samples: str | None = None  # a file of the program's sample inputs


class NodeTime(NamedTuple):
    """A node's part of a measured call."""

    node: str
    operator: str
    backend: str | None  # None on the CPU
    module: str
    source: Source | None  # in this repository, or else as the model recorded it
    share: float


class Deployment(NamedTuple):
    """The forecast for one program on one target, or what lowering it showed."""

    target: str
    program: str
    basis: str  # "predicted" or "lowered"
    outcome: str
    release: str | None  # of ExecuTorch; None for a file that is lowered already
    delegate_calls: int | None = None
    cpu_operators: Mapping[str, int] = {}
    file_bytes: int | None = None
    arena_bytes: int | None = None
    milliseconds: float | None = None  # estimated or measured, on one core
    recipe: str | None = None  # None for a file that is lowered already
    delegate_scratch_bytes: int | None = None  # beside the arena, where a blob states it
    delegate_persistent_bytes: int | None = None  # the same, for state
    delegate_workspace_bytes: int | None = None  # what XNNPACK is estimated to allocate for itself
    method_pool_bytes: int | None = None  # of a .pte
    signature: Signature | None = None
    needs: Needs | None = None
    unknown: str | None = None  # what is not known, if the outcome is "unknown"
    timings: Sequence[Timing] = ()  # estimated, for the sample's shape and then for other sizes
    is_a_decoder: bool = False  # so one token is a step, and more are a prefill
    fidelity: Fidelity | None = None  # with --lower, of a quantized program
    is_measured: bool = False  # its `milliseconds`
    time_shares: Mapping[str, float] = {}  # by kernel and backend
    timed_shapes: Sequence[Sequence[int]] = ()  # the inputs that times are for, if sizes may vary
    profile: Profile | None = None
    node_times: Sequence[NodeTime] = ()  # from the profile, the largest first
    side_by_side: SideBySide | None = None
    nearest: "Deployment | None" = None  # another target's forecast, for when this one is unknown

    @property
    def shown(self) -> "Deployment":
        return self.nearest if self.nearest and self.outcome == "unknown" else self


class Marks(NamedTuple):
    """Where a program differs from its earlier version."""

    nodes: Mapping[str, Sequence[str]]  # the new or changed ones, by their operator's full name
    modules: Mapping[str, Sequence[str]]  # those that lost a node, by its operator's full name


class Deleted(NamedTuple):
    path: str
    base: str


class Comparison(NamedTuple):
    """How a model differs from an earlier version."""

    base: str  # a revision, or a file
    status: str  # "added", "changed", "renamed" or "unchanged"
    old_path: str | None = None
    forecasts: Sequence[tuple[Deployment, Deployment]] = ()  # before and after
    changes: Sequence[str] = ()  # in its inputs, outputs, operators, weights and scales
    gone: Sequence[Finding] = ()
    counts: Sequence[tuple[Finding, int]] = ()  # by how many nodes each finding changed
    marks: Mapping[str, Marks] = {}  # by program, for the page

    @property
    def is_news(self) -> bool:
        """Whether there is a change to report. An unchanged file may have other settings."""
        return self.status != "unchanged" or bool(self.changes)

    @property
    def is_worse(self) -> bool:
        """Whether it fails where it did not, or at an earlier stage."""
        stages = [stage.value for stage in outcomes.Outcome]
        limit = stages.index(outcomes.Outcome.UNKNOWN.value)
        return any(
            min(stages.index(after.outcome), limit) < min(stages.index(before.outcome), limit)
            for before, after in self.forecasts
        )


class Attempt(NamedTuple):
    """The result of really lowering, loading and running a program."""

    outcome: outcomes.Outcome
    message: str = ""  # ExecuTorch's own
    node: str | None = None  # the one at fault, where that could be told
    milliseconds: float | None = None
    errors: Sequence[float] = ()  # the numerical error, for each input that it ran on
    compared: tuple[int, int] = (0, 0)  # how many outputs those errors cover, of how many


class Problem(NamedTuple):
    path: str
    message: str


class Silence(NamedTuple):
    """One way in which the user has silenced a rule."""

    where: str
    what: str


class Verification(NamedTuple):
    """The result of running a model before and after its fix.

    `outcome` is "changed" if an unsafe fix changed the results, and "replayed" for a .pte that
    could not be run.
    """

    outcome: str  # or "matched", "close", "differed" or "unchecked"
    detail: str
    outputs_compared: int = 0


class Relowered(NamedTuple):
    """What `--relower` did to a file. Each pair is the old file's figure, and the new one's."""

    target: str
    release: str  # of the ExecuTorch that lowered it
    fixed: dict[str, int]  # by rule, in the recovered program
    verification: Verification
    milliseconds: tuple[float, float] | None  # None where the new file cannot run here
    speedup: float | None
    shape: Sequence[int]  # of the timed input, if its size is dynamic
    delegate_calls: tuple[int, int]
    cpu_operators: tuple[int, int]
    arena_bytes: tuple[int, int]
    file_bytes: tuple[int, int]
    workspace_bytes: tuple[int, int]
    new_backends: Sequence[str]
    new_kernels: Sequence[str]


class Outcome(Struct):
    """The result for one model. Unless there are `problems`, the fixes in `fixed` were written."""

    path: str
    fail_on: Severity
    was_checked: bool = False
    targets: list[str] = []
    rules: dict[str, list[str]] = {}  # those that ran, by target
    findings: list[Finding] = []
    by_target: list[Finding] = []  # the same, once for each target
    deployments: list[Deployment] = []
    before: list[Deployment] = []  # the forecasts before and after a fix
    after: list[Deployment] = []
    problems: list[str] = []
    fixed: dict[str, int] = {}
    verification: Verification | None = None
    relowered: Relowered | None = None  # which came before the fixes in `fixed`
    notices: list[str] = []
    project_notices: list[str] = []  # printed once for the whole run
    comparison: Comparison | None = None
    figures: dict[tuple[str, str], Sequence[int | None]] = {}  # budgeted
    runnables: dict[tuple[str, str], Runnable] = {}  # by target and program, with --profile
    page_graphs: list[PageGraph] = []
    getters: list[str] = []  # the methods that only return constants
    diff: list[str] = []
    silenced: int = 0
    silences: dict[Silence, bool] = {}  # and whether each matched
    sources: dict[str, int] = {}  # see `Repository.stamp_of`

    @property
    def new_findings(self) -> list[Finding]:
        """The findings, without those that the compared revision has too."""
        return [finding for finding in self.findings if not finding.is_old]

    @property
    def all_fixed(self) -> dict[str, int]:
        return dict(Counter(self.relowered.fixed if self.relowered else {}) + Counter(self.fixed))

    @property
    def has_several_programs(self) -> bool:
        return len({deployment.program for deployment in self.deployments}) > 1

    def with_method(self, name: str, deployment: Deployment) -> str:
        """Adds the method to a name, if the model has several."""
        return f"{name} ({deployment.program})" if self.has_several_programs else name

    @property
    def fails(self) -> bool:
        is_worse = self.comparison is not None and self.comparison.is_worse
        return is_worse or any(finding.rank >= self.fail_on for finding in self.new_findings)


class Report(Struct):
    """The result for all the models of a run."""

    outcomes: list[Outcome] = []
    notices: list[str] = []
    deleted: list[Deleted] = []  # since the compared revision
    unused_silences: list[Silence] = []
    is_verbose: bool = False

    @property
    def findings(self) -> list[Finding]:
        return [finding for outcome in self.outcomes for finding in outcome.findings]

    @property
    def new_findings(self) -> list[Finding]:
        """The findings to show: the new or grown ones, or all of them if verbose."""
        if self.is_verbose:
            return self.findings
        return [finding for outcome in self.outcomes for finding in outcome.new_findings]

    @property
    def problems(self) -> list[Problem]:
        return [Problem(model.path, text) for model in self.outcomes for text in model.problems]

    @property
    def fixed_count(self) -> int:
        return sum(sum(outcome.all_fixed.values()) for outcome in self.outcomes)

    @property
    def exit_code(self) -> int:
        if self.problems:
            return 2
        return int(any(outcome.fails for outcome in self.outcomes))
