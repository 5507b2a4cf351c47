"""Corrects the predictions for a program by what really lowering it showed."""

from typing import NamedTuple

from edgelint.results import Attempt, Deployment
from edgelint_passes.engine.walk import Located
from edgelint_passes.ir import Node, Program
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.deploy.lowering_failure import LoweringFailure
from edgelint_passes.rules.deploy.missing_backend import MissingBackend
from edgelint_passes.rules.deploy.missing_kernel import MissingKernel
from edgelint_passes.rules.deploy.training_mode import TrainingMode
from edgelint_passes.rules.match import Match
from edgelint_passes.rules.speed.cpu_fallback import CpuFallback
from edgelint_passes.targets.costs import Cost, Severity

_STAGES = list(Outcome)


class LoweringResult(NamedTuple):
    attempt: Attempt
    deployment: Deployment
    in_the_pte: list[Match] | None  # the rules' matches in the .pte, if lowering made one


def corrected(found: list[Located], program: Program, truth: LoweringResult) -> list[Located]:
    kept = [e for e in found if e.program is not program or not _is_disproved(e.match, truth)]
    own = [item for item in kept if item.program is program]
    if not any(_is_heavy_fallback(item.match) for item in own):
        unpredicted = filter(_is_heavy_fallback, truth.in_the_pte or ())
        kept += [Located(match._replace(nodes=[]), program) for match in unpredicted]
    attempt = truth.attempt
    if attempt.outcome in (Outcome.RUNS, Outcome.LOWERS):
        return kept
    blamed = _node_named(attempt.node, program)
    predicted = [item for item in own if _is_a_failure(item.match)]
    predicted.sort(key=lambda item: blamed not in item.match.nodes)
    first = next(iter(predicted), None)
    if first and (blamed in first.match.nodes or first.match.variant.outcome is attempt.outcome):
        message = f"{first.match.message}. ExecuTorch says: {attempt.message}"
        confirmed = first._replace(match=first.match._replace(message=message))
        return [confirmed if item is first else item for item in kept]
    rule = RULES[LoweringFailure.name]
    assert isinstance(rule, LoweringFailure)
    match = rule.match(blamed, attempt.message, variant=rule.variant_for(attempt.outcome))
    return [*kept, Located(match, program)]


def _is_disproved(match: Match, truth: LoweringResult) -> bool:
    rules_in_the_pte = {other.rule for other in truth.in_the_pte or ()}
    if _is_heavy_fallback(match):
        return truth.in_the_pte is not None and match.rule not in rules_in_the_pte
    if match.rule in (MissingKernel.name, MissingBackend.name) and match.rule in rules_in_the_pte:
        return False  # the app may link less than the runtime here has
    if not _is_a_failure(match):
        return False
    predicted, actual = match.variant.outcome, truth.attempt.outcome
    is_in_torch_too = match.rule == TrainingMode.name or RULES[match.rule].family == "quantization"
    if is_in_torch_too and predicted is Outcome.WRONG_RESULTS:
        return False  # PyTorch gives the same wrong results
    if actual is Outcome.LOWERS:
        return predicted is Outcome.FAILS_TO_LOWER
    is_blamed = any(truth.attempt.node == node.name for node in match.nodes)
    return not is_blamed and _STAGES.index(predicted or actual) < _STAGES.index(actual)


def _is_a_failure(match: Match) -> bool:
    basis = match.variant.basis
    is_an_error = isinstance(basis, Cost) and basis.severity is Severity.ERROR
    return is_an_error and match.variant.outcome is not None


def _is_heavy_fallback(match: Match) -> bool:
    return match.variant is CpuFallback.usual


def _node_named(name: str | None, program: Program) -> Node | None:
    for node in program.nodes:
        if name == node.name or any(name == value.name for value in node.outputs):
            return node
    return None
