"""A rule's manual, made of its docstring and its costs."""

from collections.abc import Iterator

from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.catalogue import BACKENDS, GENERIC
from edgelint_passes.targets.costs import Cost
from edgelint_passes.targets.target import Evidence


def _rows(rule: Rule) -> Iterator[tuple[str, str, str, str]]:
    """Case, targets, severity and cost, with the targets that agree on one row."""
    for variant in rule.variants:
        targets: dict[Cost, list[str]] = {}
        has_its_own = variant.basis in GENERIC.costs
        for target in [GENERIC, *BACKENDS.values()] if has_its_own else BACKENDS.values():
            if rule.runs_on(target) and (cost := variant.cost_on(target)):
                targets.setdefault(cost, []).append(target.name)
        for cost, names in targets.items():
            suffix = f" (ExecuTorch {cost.releases})" if cost.releases else ""
            suffix += " (assumed)" if cost.is_assumed else ""
            where = "every target" if names == list(BACKENDS) else ", ".join(names)
            yield variant.when, where, cost.severity.label, cost.sentence + suffix


def rule_text(rule: Rule) -> str:
    costs = [
        f"  {f'{case}: ' if case else ''}{severity} on {targets}\n      {cost}"
        for case, targets, severity, cost in _rows(rule)
    ]
    title = f"{rule.name} ({rule.family})"
    return "\n".join([title, "", rule.manual, "", "Cost:", *costs, "", *evidence(), ""])


def evidence() -> Iterator[str]:
    for kind in Evidence:
        if names := [name for name, target in BACKENDS.items() if target.evidence is kind]:
            yield f"Costs on {', '.join(names)} are {kind.value}."


def rule_markdown(rule: Rule) -> str:
    rows = [("Case", "Target", "Severity", "Cost"), ("---",) * 4, *_rows(rule)]
    first = 0 if rule.variants[1:] else 1
    return "\n".join([rule.manual, "", *(f"| {' | '.join(row[first:])} |" for row in rows), ""])


def rule_list() -> str:
    return "".join(f"{name:24} {rule.family:13} {rule.summary}\n" for name, rule in RULES.items())
