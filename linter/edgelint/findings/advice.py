"""A finding's help text and fix offer, which depend on the model's format."""

import shlex

from edgelint.config.settings import Settings
from edgelint.results import FixOffer, Relowering
from edgelint_passes.editing.edits import Record
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Medium, Model
from edgelint_passes.phrases import lower_with_passes
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.match import Match
from edgelint_passes.targets.catalogue import GENERIC


def _command(targets: str, grade: Grade, rule: str, path: str) -> str:
    words = ["edgelint", "--fix", *(["--target", targets] if targets != GENERIC.name else [])]
    words += ([], ["--rounding-fixes"], ["--extend-safe-fixes", rule])[grade]
    return shlex.join([*words, f"./{path}" if path.startswith("-") else path])


def offer_and_help(
    match: Match, path: str, model: Model, settings: Settings, recipe: Relowering | None
) -> tuple[FixOffer | None, str]:
    advice = match.advice or RULES[match.rule].advice
    fix, target, is_safe = match.fix, settings.options.target.name, settings.counts_as_safe(match)
    if recipe:
        return None, f"{advice}, or {recipe.promise}: {recipe.in_one_line}"
    if match.fix_with_a_target is not None:
        grade, usual = match.fix_with_a_target, GENERIC.most_used.name
        if model.medium is not Medium.ARCHIVE:
            return None, f"{advice}, or {lower_with_passes(usual, match.opt_in)}"
        command = _command(usual, grade, match.rule, path)
        return None, f"{advice}, or use the {grade.name.lower()} fix for {usual}: {command}"
    if fix is None:
        why = f"; the fix is held back, as {match.held_back}" if match.held_back else ""
        return None, advice + why
    names = ",".join(sorted(target.name for target in settings.targets))
    is_rounding = fix.grade is Grade.ROUNDING
    offer = FixOffer("safe" if is_safe else "unsafe", fix.risk, "rounding" if is_rounding else None)
    if model.medium in (Medium.ARCHIVE, Medium.PTE) and not match.needs_lowering:
        command = _command(names, fix.grade if fix.risk else Grade.SAFE, match.rule, path)
        if offer.label == "rounding":
            return offer, f"{advice}, or use the rounding fix: {command}"
        label = "safe fix" if is_safe else f"unsafe fix, since {fix.risk}"
        says_more = match.advice and (not is_safe or match.variant.outcome)
        label = f"{match.advice}, or use the {label}" if says_more else label
        return offer, f"{label}: {command}"
    if not any(isinstance(edit, Record) for edit in fix.edits):
        advice += f", or {lower_with_passes(target, match.opt_in)}"
        advice += f", which is unsafe since {fix.risk}" if fix.grade is Grade.UNSAFE else ""
    if model.medium is Medium.RECORD and not advice.startswith("lower "):
        advice = f"before lowering, {advice}"
    return offer if model.medium is Medium.LIVE else None, advice
