"""How severe a match is on a target, and the sentence that says why."""

from functools import lru_cache

from edgelint_passes.ir import Medium, Model
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.kinds import Impact
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.catalogue import BACKENDS, CPU, GENERIC
from edgelint_passes.targets.costs import FREE, UNKNOWN, Cost, Pattern, Severity, note, warning
from edgelint_passes.targets.target import Target

TRIVIAL, SERIOUS = 0.01, 0.1  # shares of the run time
_NOTICEABLE = 1e5  # nanoseconds. In a toy model, everything is a large share
_LEFT_IN_A_DELEGATE = note("the delegate runs it on every call")
_LEFT_ON_CPU = warning("lowering left it on the CPU, where it runs on every call")


def assess(
    match: Match, target: Target, model: Model, share: float | None = None, nanoseconds: float = 0
) -> Cost:
    """A match's cost on a target. `share` and `nanoseconds` are its whole finding's time."""
    cost = _cost_naming_target(match.variant, target)
    rule = RULES[match.rule]
    if model.is_lowered and target is GENERIC:  # it is on none of the backends that are known
        own = match.variant.cost_on(CPU)
        cost = cost._replace(sentence=own.sentence) if own and own not in (FREE, UNKNOWN) else cost
    if model.is_lowered and rule.fix_kind.removes_kernels:
        is_delegated = any(node.delegate_call for node in match.nodes)
        cost = _LEFT_IN_A_DELEGATE if is_delegated else _LEFT_ON_CPU
    if share is not None and cost.severity is not Severity.ERROR:
        if share < TRIVIAL and rule.impact is not Impact.DELEGATION:
            cost = cost._replace(severity=Severity.NOTE)
        elif share >= SERIOUS and rule.impact is Impact.BOTTLENECK:
            cost = cost._replace(severity=Severity.WARNING)
    is_writable = model.medium is not Medium.RECORD and not match.needs_lowering
    is_removable = match.fix and not match.fix.risk and is_writable
    is_costly = (share or 0) >= SERIOUS and nanoseconds >= _NOTICEABLE
    is_costly &= rule.impact is Impact.BOTTLENECK or bool(match.fix)
    is_sure = is_removable or is_costly or rule.impact is Impact.ACCURACY
    is_sure |= match.needs_lowering and rule.impact is Impact.DELEGATION  # it is read from the file
    if target is GENERIC and not model.is_lowered and _is_mostly_free(match.variant):
        return note(f"{cost.sentence}; on {GENERIC.most_used.name} {FREE.sentence}")
    if target is GENERIC and cost.severity is Severity.WARNING and not is_sure:
        return cost._replace(severity=Severity.NOTE)
    return cost


def _is_mostly_free(variant: Variant) -> bool:
    """Whether it costs something only on a rarer backend, and so warns only if that is named."""
    usual = [variant.cost_on(target) for target in (CPU, GENERIC.most_used)]
    return usual == [FREE, FREE] and variant.cost_on(GENERIC) != FREE


@lru_cache(maxsize=1024)
def _cost_naming_target(variant: Variant, target: Target) -> Cost:
    """The variant's cost, whose sentence names the target where backends differ."""
    cost = variant.cost_on(target) or UNKNOWN
    source = target.cost_source(variant.basis) if isinstance(variant.basis, Pattern) else GENERIC
    if source is GENERIC:
        return cost
    return cost._replace(sentence=f"on {source.name} {cost.sentence}")


def worst_severity(rule: Rule) -> Severity:
    costs = (variant.cost_on(target) for variant in rule.variants for target in BACKENDS.values())
    return max(cost.severity for cost in costs if cost)
