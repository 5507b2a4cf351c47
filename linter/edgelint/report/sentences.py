"""Sentences that several formats share. Callers escape them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from edgelint.report import times
from edgelint.report.escapes import printable
from edgelint.results import Deployment, Finding, Outcome, Report
from edgelint_passes.engine.severity import TRIVIAL
from edgelint_passes.forecast.needs import Needs, together
from edgelint_passes.lowering.build_lines import title_of
from edgelint_passes.phrases import counted, in_bytes
from edgelint_passes.targets.catalogue import GENERIC, target_for
from edgelint_passes.targets.costs import FREE, Severity

_HOW_TO_FIX = {
    "safe": "with --fix",
    "rounding": "with --fix --rounding-fixes",
    "unsafe": "with --fix --unsafe-fixes",
}
_WORST_LAYERS, _NOTABLE_WORKSPACE = 3, 10**5
MINOR = "Minor, at under 1% each (--verbose shows them)"


def tally(report: Report) -> str:
    checked = counted(sum(outcome.was_checked for outcome in report.outcomes), "model")
    new_findings = [finding for outcome in report.outcomes for finding in outcome.new_findings]
    bases = {model.comparison.base: None for model in report.outcomes if model.comparison}
    since = f" new or grown since {' and '.join(bases)}" if bases else ""
    sentence = f"Checked {checked}: {by_severity(new_findings)}{printable(since)}."
    old = len(report.findings) - len(new_findings)
    sentence += f" As before: {counted(old, 'finding')}." if old else ""
    by_safety = Counter(finding.fix.label for finding in new_findings if finding.fix)
    ways = [f"{by_safety[kind]} {flags}" for kind, flags in _HOW_TO_FIX.items() if by_safety[kind]]
    relowered = sum(bool(finding.recipe and finding.recipe.command) for finding in new_findings)
    ways += [f"{relowered} with --fix --relower"] if relowered else []
    sentence += f" Fixable: {', '.join(ways)}." if ways else ""
    silenced = sum(outcome.silenced for outcome in report.outcomes)
    sentence += f" Silenced: {counted(silenced, 'node')}." if silenced else ""
    failed = sum(bool(outcome.problems) for outcome in report.outcomes)
    return sentence + (f" {counted(failed, 'file')} failed." if failed else "")


def by_severity(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.rank for finding in findings)
    kinds = [counted(counts[rank], rank.label) for rank in reversed(Severity) if counts[rank]]
    return ", ".join(kinds) or "no findings"


def headlines(outcome: Outcome, has_figures: bool = True) -> Iterator[str]:
    """One line for each program: will it deploy?"""
    return (headline(outcome, deployment, has_figures) for deployment in outcome.deployments)


def headline(outcome: Outcome, deployment: Deployment, has_figures: bool = True) -> str:
    # In an Actions log, a line that starts with two colons is a command.
    path = f"./{outcome.path}" if outcome.path.lstrip().startswith("::") else outcome.path
    subject = outcome.with_method(path, deployment)
    if deployment.nearest and deployment.outcome == "unknown":
        deployment, subject = deployment.nearest, f"{subject} has no target;"
    size = times.size_of_the_shares(deployment)
    parts = [_figures(deployment) if has_figures else outcome_in_words(deployment)]
    parts += [f"Not known is {deployment.unknown}"] if deployment.unknown else []
    parts += ["Only a device can run it"] if deployment.outcome == "lowers" else []
    parts += [f"Shares of time are {size}"] if size else []
    return f"{subject} on {deployment.target} ({_basis(deployment)}): {'. '.join(parts)}"


def outcome_in_words(deployment: Deployment) -> str:
    """That a file lowers says nothing, once it is lowered."""
    is_lowered = deployment.outcome == "lowers" and deployment.release is None
    return "no failure found" if is_lowered else deployment.outcome


def needs_lines(outcome: Outcome) -> Iterator[str]:
    """What an app has to link for a .pte, and the pool that its loader needs."""
    methods = [method for method in outcome.deployments if method.method_pool_bytes]
    if not methods:
        return
    needs = together(filter(None, (method.needs for method in methods)))
    pool = in_bytes(max(method.method_pool_bytes or 0 for method in methods))
    yield f"It needs {in_a_few_words(needs)}. Loading takes {pool} from the method allocator."


def in_a_few_words(needs: Needs) -> str:
    parts = list(map(title_of, needs.backends))
    parts += (
        [f"the {' and '.join(map(title_of, needs.libraries))} kernels"] if needs.libraries else []
    )
    parts += [counted(len(needs.custom_kernels), "custom kernel")] if needs.custom_kernels else []
    release = (
        f"ExecuTorch {needs.oldest_release} or later" if needs.oldest_release else "ExecuTorch"
    )
    return f"{release}, with {' and '.join(parts)}" if parts else release


def noise_lines(outcome: Outcome) -> Iterator[str]:
    """What `--lower` measured of the quantization."""
    measured = {
        (n.program, bool(n.fidelity.in_torch) and n.target): n
        for n in outcome.deployments
        if n.fidelity
    }
    for deployment in measured.values():
        fidelity = deployment.fidelity
        assert fidelity
        outputs = enumerate(fidelity.outputs)
        levels = [f"{sqnr:.1f} dB at output {index}" for index, sqnr in outputs if sqnr is not None]
        subject = deployment.program if outcome.has_several_programs else "it"
        kept = ", ".join(levels[:8]) or "no float output"
        where = f"run on {deployment.target}" if fidelity.in_torch else "run in torch"
        yield f"Beside its float reference, on {fidelity.tried}, {subject} keeps {kept} ({where})."
        if fidelity.dequantized:
            lacking = counted(fidelity.dequantized, "float weight")
            yield (
                f"The file lacks {lacking}, so the reference has the dequantized ones, and their "
                "rounding is not counted."
            )
        places = []
        for layer in fidelity.worst_layers[:_WORST_LAYERS]:
            where = f"in {layer.module}" if layer.module else f"at {layer.node}"
            places.append(f"{layer.operator} {where} ({layer})")
        if places:
            yield f"In torch, most is lost by {', '.join(places)}."


def target_table(outcome: Outcome) -> list[list[str]]:
    """The forecasts as a header and rows, for a model with several targets."""
    rows = [["target", "outcome", "delegate calls", "CPU operators", "basis"]]
    for deployment in outcome.deployments:
        name = outcome.with_method(deployment.target, deployment)
        counts = [deployment.delegate_calls, sum(deployment.cpu_operators.values())]
        figures = ["-" if deployment.delegate_calls is None else str(count) for count in counts]
        rows.append([name, outcome_in_words(deployment), *figures, _basis(deployment)])
    return rows


def _basis(deployment: Deployment) -> str:
    release = f", ExecuTorch {deployment.release}" if deployment.release else ""
    release += f", recipe {deployment.recipe}" if deployment.recipe not in (None, "default") else ""
    target = target_for(deployment.target)
    is_unseen = deployment.outcome == "lowers" or not (target.runs_on_the_host or target is GENERIC)
    return deployment.basis + release + (", not run" if is_unseen else "")


def _figures(deployment: Deployment) -> str:
    if deployment.delegate_calls is None:
        return outcome_in_words(deployment)
    calls = counted(deployment.delegate_calls, "delegate call")
    kernels = counted(sum(deployment.cpu_operators.values()), "CPU operator")
    text = f"{outcome_in_words(deployment)}, with {calls} and {kernels}"
    if deployment.file_bytes is None or deployment.arena_bytes is None:
        return text
    about = "about " if deployment.basis == "predicted" else ""
    text += f"; {about}{in_bytes(deployment.file_bytes)}, arena {in_bytes(deployment.arena_bytes)}"
    scratch = deployment.delegate_scratch_bytes
    text += f" and {in_bytes(scratch)} of scratch for the delegate" if scratch else ""
    state, inside = deployment.delegate_persistent_bytes, deployment.delegate_workspace_bytes or 0
    text += f" and {in_bytes(state)} for the delegate's state" if state else ""
    is_notable = inside >= max(_NOTABLE_WORKSPACE, deployment.arena_bytes / 10)
    text += f" and about {in_bytes(inside)} inside XNNPACK" if is_notable else ""
    if not (deployment.is_measured and deployment.milliseconds):
        return text
    where = (
        "on the device" if deployment.profile and deployment.profile.dump else "on one core here"
    )
    return f"{text}, {times.in_milliseconds(deployment.milliseconds)} {where}"


def with_share(finding: Finding, names_the_targets: bool = True) -> str:
    """The finding's message, with its share of the time where that is worth a mention."""
    share = finding.time_share
    about = "" if finding.is_measured else "about "
    text = f"; {about}{share:.0%} of the run time" if share and share >= TRIVIAL else ""
    if finding.is_among_targets and names_the_targets:
        text += f" [on {', '.join(finding.targets)}]"
    return finding.message + text


def minor_lines(findings: Iterable[Finding]) -> Iterator[tuple[str, str]]:
    """Yields each rule, with how often it fired and which fixes it has."""
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.rule, []).append(finding)
    for rule, alike in sorted(by_rule.items()):
        count = sum(finding.count for finding in alike)
        text = {1: "once", 2: "twice"}.get(count, f"{count:,} times")
        if all(finding.cost.endswith(FREE.sentence) for finding in alike):
            text += ", which lowering removes"
        fixes = sorted({finding.fix.label for finding in alike if finding.fix})
        yield rule, text + (f"; {' and '.join(fixes)} fix" if fixes else "")


def notices(report: Report) -> list[str]:
    unused = [f"unused silence in {where}: {what}" for where, what in report.unused_silences]
    return report.notices + [f"{text} matches nothing in the models checked" for text in unused]


def in_full(finding: Finding) -> str:
    """The whole finding as one message, for a format that shows nothing else."""
    names = ", ".join(finding.nodes[:3]) + (", ..." if finding.nodes[3:] else "")
    where = f"In {finding.path}" + (f", at {names}" if names else "")
    if finding.recorded and not finding.source:
        where += f", exported from {finding.recorded.path}:{finding.recorded.line}"
    return f"{with_share(finding)}. {where}. Cost: {finding.cost}. Remedy: {finding.help}"
