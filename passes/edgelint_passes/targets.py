"""Which rules a target runs, and how severe their findings are there."""

from functools import cache

from edgelint_passes.findings import Finding, Severity
from edgelint_passes.model import Medium, Model
from edgelint_passes.profiles import COSTS, LEFT_ON_CPU, PAID_IF_LEFT, TARGETS, WORST, Cost


def variants(rule: str) -> dict[str, dict[str, Cost]]:
    """A rule's costs by variant and target."""
    return {
        key.partition(":")[2]: row for key, row in COSTS.items() if key.partition(":")[0] == rule
    }


def runs_on(rule: str, target: str) -> bool:
    return any(target in row for row in variants(rule).values())


@cache
def _resolve(key: str, target: str) -> Cost:
    """A target's cost. Its sentence names the target where others pay differently."""
    row = COSTS[key]
    others = {name: cost for name, cost in row.items() if name != "generic"}
    if row[target] is WORST:
        # Of equally severe costs, xnnpack's is the one that most users meet.
        target = max(others, key=lambda name: (others[name].severity, name == "xnnpack"))
    cost = row[target]
    is_universal = sum(each == cost for each in others.values()) == len(TARGETS) - 1
    if is_universal or target == "generic":
        return cost
    return cost._replace(sentence=f"on {target} {cost.sentence}")


def assess(finding: Finding, target: str, model: Model) -> Cost:
    key = f"{finding.rule}:{finding.variant}" if finding.variant else finding.rule
    cost = _resolve(key, target)
    if model.is_lowered and finding.rule in PAID_IF_LEFT:
        cost = LEFT_ON_CPU
    is_removable = finding.fix and not finding.fix.risk and model.medium is not Medium.RECORD
    if target == "generic" and cost.severity is Severity.WARNING and not is_removable:
        return cost._replace(severity=Severity.NOTE)
    return cost


def worst_severity(rule: str) -> Severity:
    return max(cost.severity for row in variants(rule).values() for cost in row.values())
