"""Tells a model's new findings from those that an earlier version has too."""

import zlib
from collections import Counter

from msgspec.structs import replace

from edgelint.config.settings import Settings
from edgelint.findings.groups import across_targets
from edgelint.results import Comparison, Deployment, Finding, Outcome
from edgelint_passes.lowering.builds import Build
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.kinds import Impact
from edgelint_passes.targets.costs import Severity

_MOVED = "moved-scale"


def compare(old: Outcome, new: Outcome, comparison: Comparison) -> None:
    """Marks the findings of `new`, and gives it the comparison."""
    # A lowered model with no target is judged for its own delegate, which may have changed.
    is_alone = len(old.targets) == len(new.targets) == 1

    old.findings = _on_their_new_lines(old.findings, old, new)
    old.by_target = _on_their_new_lines(old.by_target, old, new)

    def key(finding: Finding) -> tuple[str, str]:
        return finding.fingerprint, "" if is_alone else finding.targets[0]

    amounts: list[Counter[tuple[str, str]]] = [Counter(), Counter()]
    for amount, outcome in zip(amounts, (old, new), strict=True):
        for finding in outcome.by_target:
            amount[key(finding)] += finding.amount
    by_rank = sorted(old.by_target, key=lambda finding: finding.rank)
    worst = {key(finding): finding.rank for finding in by_rank}

    def change_of(finding: Finding) -> str:
        before, after = (amount[key(finding)] for amount in amounts)
        if key(finding) not in worst:
            return "new"
        return "grown" if after > before or finding.rank > worst[key(finding)] else "unchanged"

    new.by_target = [replace(finding, change=change_of(finding)) for finding in new.by_target]
    if _loses_accuracy(old) and not _loses_accuracy(new):  # then its scales had to move
        for index, finding in enumerate(new.by_target):
            if finding.rule == _MOVED:
                new.by_target[index] = replace(finding, severity="note")
    new.findings = across_targets(new.by_target)
    left = {finding.fingerprint for finding in new.findings}
    new.comparison = comparison._replace(
        forecasts=_paired(old.deployments, new.deployments, is_alone),
        gone=[finding for finding in old.findings if finding.fingerprint not in left],
        counts=_counts(old.findings, new.findings),
    )


def without_noise(measured: Outcome, estimated: Outcome) -> None:
    """Tells the new findings about time by the estimates, which are the same in every run.

    One that only the profile shows is new if the model is slower beyond the noise.
    """
    assert measured.comparison and estimated.comparison
    both = (facts.side_by_side for facts in measured.deployments)
    is_slower = any(runs and runs.speedup and runs.speedup < 1 for runs in both)
    changes = {finding.fingerprint: finding.change for finding in estimated.findings}
    otherwise = "new" if is_slower else "unchanged"

    def is_about_time(finding: Finding) -> bool:
        return RULES[finding.rule].impact.is_time and finding.rank < Severity.ERROR

    for index, finding in enumerate(measured.by_target):
        if is_about_time(finding) and not finding.is_old:
            change = changes.get(finding.fingerprint, otherwise)
            measured.by_target[index] = replace(finding, change=change)
    measured.findings = across_targets(measured.by_target)
    sides = (measured.comparison, False), (estimated.comparison, True)
    measured.comparison = measured.comparison._replace(
        gone=[n for side, time in sides for n in side.gone if is_about_time(n) == time],
        counts=[n for side, time in sides for n in side.counts if is_about_time(n[0]) == time],
    )


def _on_their_new_lines(findings: list[Finding], old: Outcome, new: Outcome) -> list[Finding]:
    """Gives an old finding its new fingerprint, if its line was edited and nothing else changed."""
    before, after = ({finding.fingerprint for finding in side.by_target} for side in (old, new))
    added = (finding for finding in new.by_target if finding.fingerprint not in before)
    fresh = {(finding.rule, finding.message): finding.fingerprint for finding in added}

    def moved(finding: Finding) -> Finding:
        fingerprint = fresh.get((finding.rule, finding.message), finding.fingerprint)
        return replace(finding, fingerprint=fingerprint)

    return [finding if finding.fingerprint in after else moved(finding) for finding in findings]


def setting_changes(old: Settings, new: Settings) -> list[str]:
    """Describes each changed setting that can affect the findings."""
    before, after = _settings_as_text(old), _settings_as_text(new)
    changed = (key for key in after if before[key] != after[key])
    lines = [f"setting {key}: {before[key]} -> {after[key]}" for key in changed]
    ignores = [{(ignore.rules, ignore.modules) for ignore in side.ignores} for side in (old, new)]
    if (old.selected, old.named, ignores[0]) != (new.selected, new.named, ignores[1]):
        lines.append("settings: other rules or silences")
    return lines


def _settings_as_text(settings: Settings) -> dict[str, str]:
    runtime, budgets = settings.options.runtime, settings.options.budgets._asdict()
    return {
        "target": ", ".join(target.name for target in settings.targets),
        "executorch": str(runtime.release_of_the_app),
        "runtime": ", ".join(map(_in_a_few_words, runtime.builds)) or "none",
        "recipe": runtime.recipe.value,
        "kernel-libraries": ", ".join(sorted(runtime.libraries)),
        "custom-kernels": ", ".join(sorted(runtime.custom_kernels)) or "none",
        "will-quantize": str(settings.options.will_quantize).lower(),
    } | {f"budgets.{key.replace('_', '-')}": str(n).lower() for key, n in budgets.items()}


def _in_a_few_words(build: Build) -> str:
    if build.libraries is not None:
        return f"{build.path} with {', '.join(sorted(build.backends or ()))}"
    listed = repr((sorted(build.kernels or ()), sorted(build.dtypes))).encode()
    return f"{build.path} (checksum of its kernels {zlib.crc32(listed):08x})"


def _loses_accuracy(outcome: Outcome) -> bool:
    serious = (finding.rule for finding in outcome.by_target if finding.rank > Severity.NOTE)
    return any(RULES[name].impact is Impact.ACCURACY and name != _MOVED for name in serious)


def _counts(before: list[Finding], after: list[Finding]) -> list[tuple[Finding, int]]:
    changes: Counter[str] = Counter()
    for sign, findings in ((-1, before), (1, after)):
        for finding in findings:
            changes[finding.fingerprint] += sign * finding.count
    latest = {finding.fingerprint: finding for finding in before + after}
    return [(finding, changes[key]) for key, finding in latest.items() if changes[key]]


def _paired(
    before: list[Deployment], after: list[Deployment], is_alone: bool
) -> list[tuple[Deployment, Deployment]]:
    def key(deployment: Deployment) -> tuple[str, str]:
        has_one_method = len({d.program for d in before}) == len({d.program for d in after}) == 1
        return "" if is_alone else deployment.target, "" if has_one_method else deployment.program

    earlier = {key(deployment): deployment for deployment in before}
    return [(earlier[key(later)], later) for later in after if key(later) in earlier]
