"""Rule names, families and targets as a user writes them."""

import re
from collections.abc import Iterable

from edgelint_passes.lowering.releases import RUNTIMES, Release
from edgelint_passes.lowering.runtime import LIBRARIES, Recipe
from edgelint_passes.rules.catalogue import FAMILY_OF, RULES
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.catalogue import TARGETS, target_for
from edgelint_passes.targets.target import Target

FAMILIES = tuple(dict.fromkeys(FAMILY_OF.values()))


class UnknownNameError(ValueError):
    def __init__(self, kind: str, name: str, known: Iterable[str]) -> None:
        import difflib

        known = list(known)
        by_lower_case = {choice.lower(): choice for choice in known}
        nearest = difflib.get_close_matches(name.lower().replace("_", "-"), by_lower_case, 1, 0.5)
        hint = "choose from " + ", ".join(known)
        if nearest:
            hint = f"did you mean '{by_lower_case[nearest[0]]}'?"
        super().__init__(f"unknown {kind} '{name}'; {hint}")


def target_named(target: str) -> Target:
    names = [name.strip().lower() for name in target.split("+")]
    for name in names:
        if name not in TARGETS:
            raise UnknownNameError("target", name, TARGETS)
        if names[1:] and (not TARGETS[name].delegate or names.count(name) > 1):
            raise ValueError(f"'{target}' has to join different targets that have a partitioner")
    return target_for("+".join(names))


def targets_named(names: str | Iterable[str]) -> tuple[Target, ...]:
    """The targets with those names, which commas or spaces may separate."""
    text = re.sub(r"\s*\+\s*", "+", names if isinstance(names, str) else ",".join(names))
    targets = tuple(dict.fromkeys(map(target_named, text.replace(",", " ").split())))
    if not targets:
        raise ValueError(f"no target is named; choose from {', '.join(TARGETS)}")
    return targets


def release_named(text: str) -> Release:
    """The release for a version such as 1.4, or a full one such as 1.4.1."""
    release = Release.parse(text)
    if release is None or release not in RUNTIMES:
        known = ", ".join(map(str, RUNTIMES))
        raise ValueError(f"ExecuTorch '{text}' is unknown; choose from {known}")
    return release


def recipe_named(name: str) -> Recipe:
    known = {recipe.value: recipe for recipe in Recipe}
    if name.strip().lower() not in known:
        raise UnknownNameError("recipe", name, known)
    return known[name.strip().lower()]


def libraries_named(names: Iterable[str]) -> frozenset[str]:
    """The kernel libraries with those names, plus the portable one, which is always linked."""
    chosen = {name.strip().lower() for name in names} - {""}
    for name in sorted(chosen.difference(LIBRARIES)):
        raise UnknownNameError("kernel library", name, LIBRARIES)
    return frozenset(chosen | {LIBRARIES[0]})


def expand(selectors: Iterable[str]) -> frozenset[str]:
    """The names of the rules that the selectors cover. Each is a rule, a family or ALL."""
    names: set[str] = set()
    for selector in selectors:
        covered = {name for name, family in FAMILY_OF.items() if selector in ("ALL", name, family)}
        if not covered:
            raise UnknownNameError("rule", selector, [*RULES, *FAMILIES, "ALL"])
        names |= covered
    return frozenset(names)


def refine(names: frozenset[str], select: Iterable[str], ignore: Iterable[str]) -> frozenset[str]:
    """Applies `select` and `ignore`. The more specific wins, as in ruff; in a tie, `ignore`."""
    select, ignore = list(select), list(ignore)
    for specificity in range(3):
        names |= expand(selector for selector in select if _specificity(selector) == specificity)
        names -= expand(selector for selector in ignore if _specificity(selector) == specificity)
    return names


def rules_for(target: Target, names: frozenset[str]) -> list[Rule]:
    return [RULES[name] for name in RULES if name in names and RULES[name].runs_on(target)]


def _specificity(selector: str) -> int:
    return 0 if selector == "ALL" else 1 if selector in FAMILIES else 2
