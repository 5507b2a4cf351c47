"""The way out of a finding, which depends on what holds the model."""

import shlex

from edgelint.config.settings import Settings
from edgelint.results import FixOffer
from edgelint_passes.ir.model import Medium, Model
from edgelint_passes.rewrite.edits import Precompute, Record
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.match import Match
from edgelint_passes.wording import lower_with_passes


def offer_and_help(
    match: Match, path: str, model: Model, settings: Settings
) -> tuple[FixOffer | None, str]:
    advice = match.advice or RULES[match.rule].advice
    fix, target, is_safe = match.fix, settings.options.target.name, settings.counts_as_safe(match)
    if fix is None:
        return None, advice
    offer = FixOffer("safe" if is_safe else "unsafe", fix.risk)
    kinds = {type(edit) for edit in fix.edits}
    if model.medium is Medium.ARCHIVE and Precompute not in kinds:
        command = ["edgelint", "--fix", *(["--target", target] if target != "generic" else [])]
        command += ["--extend-safe-fixes", match.rule] if fix.risk else []
        command.append(f"./{path}" if path.startswith("-") else path)
        label = "safe fix" if is_safe else f"unsafe fix, since {fix.risk}"
        return offer, f"{label}: {shlex.join(command)}"
    if Record not in kinds:
        advice += f", or {lower_with_passes(target, match.rule if fix.risk else None)}"
        advice += f", which is unsafe since {fix.risk}" if fix.risk else ""
    if model.medium is Medium.RECORD and not advice.startswith("lower "):
        advice = f"before lowering, {advice}"
    return offer if model.medium is Medium.LIVE else None, advice
