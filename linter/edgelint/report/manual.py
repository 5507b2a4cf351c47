"""A rule's manual, made of its docstring and its costs."""

from collections.abc import Iterator

from edgelint_passes.profiles import MEASURED, READ, TARGETS, WORST, Cost
from edgelint_passes.rule import Rule
from edgelint_passes.rules import RULES
from edgelint_passes.targets import variants


def _rows(rule: Rule) -> Iterator[tuple[str, str, str]]:
    """Targets, severity and cost, with the targets that agree on one row."""
    by_variant = variants(rule.name)
    for variant, row in by_variant.items():
        targets: dict[Cost, list[str]] = {}
        for target, cost in row.items():
            if cost is not WORST:
                targets.setdefault(cost, []).append(target)
        for cost, names in targets.items():
            releases = f" (ExecuTorch {cost.releases})" if cost.releases else ""
            case = f"{variant}: " if variant else ""
            yield ", ".join(names), cost.severity.label, f"{case}{cost.sentence}{releases}"


def rule_text(rule: Rule) -> str:
    costs = [f"  {severity} on {targets}\n      {cost}" for targets, severity, cost in _rows(rule)]
    return "\n".join(
        [f"{rule.name} ({rule.family})", "", rule.manual, "", "Cost:", *costs, "", *evidence(), ""]
    )


def evidence() -> Iterator[str]:
    for kind in (MEASURED, READ):
        names = ", ".join(name for name, target in TARGETS.items() if target.evidence == kind)
        yield f"Costs on {names} are {kind}."


def rule_markdown(rule: Rule) -> str:
    table = ["| Target | Severity | Cost |", "|---|---|---|"]
    table += [f"| {' | '.join(row)} |" for row in _rows(rule)]
    return "\n".join([rule.manual, "", *table, ""])


def rule_list() -> str:
    return "".join(f"{name:24} {rule.family:13} {rule.summary}\n" for name, rule in RULES.items())
