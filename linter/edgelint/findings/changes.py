"""Tells a model's new findings from those that an earlier version has too."""

from collections import Counter
from dataclasses import replace

from edgelint.config.settings import Settings
from edgelint.findings.groups import across_targets
from edgelint.results import Comparison, Deployment, Finding, Outcome
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.kinds import Impact
from edgelint_passes.targets.costs import Severity

_MOVED = "moved-scale"


def compare(old: Outcome, new: Outcome, comparison: Comparison) -> None:
    """Marks the findings of `new`, and gives it the comparison."""
    # A lowered model with no target is judged for its own delegate, which may have changed.
    is_alone = len(old.targets) == len(new.targets) == 1

    old.findings, old.by_target = (
        _on_their_new_lines(each, old, new) for each in (old.findings, old.by_target)
    )

    def key(finding: Finding) -> tuple[str, str]:
        return finding.fingerprint, "" if is_alone else finding.targets[0]

    amounts: list[Counter[tuple[str, str]]] = [Counter(), Counter()]
    for amount, outcome in zip(amounts, (old, new), strict=True):
        for finding in outcome.by_target:
            amount[key(finding)] += finding.amount
    worst = {key(each): each.rank for each in sorted(old.by_target, key=lambda each: each.rank)}

    def change_of(finding: Finding) -> str:
        before, after = (amount[key(finding)] for amount in amounts)
        if key(finding) not in worst:
            return "new"
        return "grown" if after > before or finding.rank > worst[key(finding)] else "unchanged"

    new.by_target = [replace(each, change=change_of(each)) for each in new.by_target]
    if _is_ruined(old) and not _is_ruined(new):  # then its scales had to move
        new.by_target = [
            replace(n, severity="note") if n.rule == _MOVED else n for n in new.by_target
        ]
    new.findings = across_targets(new.by_target)
    left = {each.fingerprint for each in new.findings}
    new.comparison = comparison._replace(
        forecasts=_paired(old.deployments, new.deployments, is_alone),
        gone=[each for each in old.findings if each.fingerprint not in left],
        counts=_counts(old.findings, new.findings),
    )


def _on_their_new_lines(findings: list[Finding], old: Outcome, new: Outcome) -> list[Finding]:
    """A finding is still the same after its line was edited, if all else about it is."""
    before, after = ({each.fingerprint for each in side.by_target} for side in (old, new))
    fresh = {
        (n.rule, n.message): n.fingerprint for n in new.by_target if n.fingerprint not in before
    }
    return [
        each
        if each.fingerprint in after
        else replace(each, fingerprint=fresh.get((each.rule, each.message), each.fingerprint))
        for each in findings
    ]


def setting_changes(old: Settings, new: Settings) -> list[str]:
    """Those that can change what is found."""
    before, after = _judging(old), _judging(new)
    lines = [
        f"setting {key}: {before[key]} -> {each}"
        for key, each in after.items()
        if before[key] != each
    ]
    silences = [{(each.rules, each.modules) for each in side.ignores} for side in (old, new)]
    has_other_rules = (old.selected, old.named, silences[0]) != (
        new.selected,
        new.named,
        silences[1],
    )
    return lines + ["settings: other rules or silences"] * has_other_rules


def _judging(settings: Settings) -> dict[str, str]:
    runtime, budgets = settings.options.runtime, settings.options.budgets._asdict()
    return {
        "target": ", ".join(each.name for each in settings.targets),
        "executorch": str(runtime.release),
        "recipe": runtime.recipe.value,
        "kernel-libraries": ", ".join(sorted(runtime.libraries)),
        "custom-kernels": ", ".join(sorted(runtime.custom_kernels)) or "none",
        "will-quantize": str(settings.options.will_quantize).lower(),
    } | {f"budgets.{key.replace('_', '-')}": str(n).lower() for key, n in budgets.items()}


def _is_ruined(outcome: Outcome) -> bool:
    serious = (each.rule for each in outcome.by_target if each.rank > Severity.NOTE)
    return any(RULES[name].impact is Impact.ACCURACY and name != _MOVED for name in serious)


def _counts(before: list[Finding], after: list[Finding]) -> list[tuple[Finding, int]]:
    changes: Counter[str] = Counter()
    for sign, findings in ((-1, before), (1, after)):
        for finding in findings:
            changes[finding.fingerprint] += sign * finding.count
    latest = {each.fingerprint: each for each in before + after}
    return [(finding, changes[key]) for key, finding in latest.items() if changes[key]]


def _paired(
    before: list[Deployment], after: list[Deployment], is_alone: bool
) -> list[tuple[Deployment, Deployment]]:
    def key(each: Deployment) -> tuple[str, str]:
        has_one_method = len({d.program for d in before}) == len({d.program for d in after}) == 1
        return "" if is_alone else each.target, "" if has_one_method else each.program

    earlier = {key(each): each for each in before}
    return [(earlier[key(each)], each) for each in after if key(each) in earlier]
