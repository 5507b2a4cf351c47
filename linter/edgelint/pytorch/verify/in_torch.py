"""Compares a .pt2 with its fixed version by running both. Sampling is evidence, not proof."""

import os
from typing import Any

from edgelint.errors import ModelError, describe
from edgelint.formats.pt2.program_reader import parse_json, read_program
from edgelint.pytorch.load.stored_program import StoredProgram, deserialize, stored_programs
from edgelint.pytorch.verify.decode_calls import decode_calls, fused_attentions
from edgelint.pytorch.verify.observations import differences, distance, observe, outputs_in_turn
from edgelint.pytorch.verify.tolerances import beyond_rounding, judge, tolerance_for
from edgelint.pytorch.verify.trials import trials
from edgelint.worker.protocol import Agreement, Step
from edgelint_passes.ir import Program


def compare(path: str, fixed: bytes, step: Step, inputs: str | None) -> Agreement:
    """Compares the edited programs. Both draw the same random numbers, so all outputs count."""
    agreements, refusal = list[Agreement](), None
    with stored_programs(path) as old, stored_programs(os.fsdecode(fixed)) as new:
        for name in step.edited:
            try:
                agreements.append(_compare(old[name], new[name], step, inputs))
            except ModelError as error:  # another program may still show a difference
                refusal = error
            if agreements and agreements[-1].difference:
                return agreements[-1]
    if refusal:
        raise refusal
    outputs = sum(agreement.outputs for agreement in agreements)
    tried = sum(agreement.inputs for agreement in agreements)
    gap = max(agreement.gap for agreement in agreements)
    is_decoding = any(agreement.is_decoding for agreement in agreements)
    return Agreement(tried, outputs, outputs, gap, is_decoding=is_decoding)


def _compare(old: StoredProgram, new: StoredProgram, step: Step, inputs: str | None) -> Agreement:
    name, samples = old.members.name, old.samples()
    original = deserialize(old.graph(), old.state())
    try:
        # The original has passed the screening, so any llama operator is the fix's own.
        fixed = deserialize(new.graph(), new.state(), will_run=not step.fuses_a_cache)
    except ModelError as error:
        return Agreement(difference=f"left a program that does not load ({error})")
    if fused_attentions(after := read_program(name, parse_json(new.graph(), name))):
        return _converse(original, fixed, after, samples)
    program = read_program(name, parse_json(old.graph(), name))
    gaps, failure, tolerance = [], "", tolerance_for(program)
    for description, arguments in trials(program, samples, inputs):
        try:
            expected = observe(original, arguments, [])
        except (ModelError, MemoryError):
            raise
        except Exception as error:  # the model does not accept this input
            failure = failure or describe(error)
            continue
        try:
            actual = observe(fixed, arguments, step.edited[name])
        except Exception as error:
            if isinstance(error, MemoryError) or "allocate memory" in str(error):
                raise MemoryError from None
            return Agreement(difference=f"fails on {description} ({describe(error)})")
        difference, gap = judge(step.grade, tolerance, description, expected, actual)
        if difference and any(differences(expected, observe(original, arguments, []))):
            raise ModelError("the model gives other results each time that it is run")
        if difference:
            return Agreement(difference=difference)
        gaps.append(gap)
    if not gaps:
        raise ModelError(f"the model does not run even before the fix ({failure})")
    return Agreement(len(gaps), len(program.user_outputs), gap=max(gaps))


def _converse(original: Any, fixed: Any, program: Program, samples: Any) -> Agreement:
    calls, tolerance, largest = list(decode_calls(program, samples)), tolerance_for(program), 0.0
    answers = (outputs_in_turn(version, calls) for version in (original, fixed))
    for number, (expected, actual) in enumerate(zip(*answers, strict=True), 1):
        pairs = list(zip(expected, actual, strict=True))
        if gap := max(beyond_rounding(tolerance, *pair) for pair in pairs):
            return Agreement(difference=f"differed in call {number} of decoding, by {gap:.3g}")
        largest = max(largest, *(distance(*pair) for pair in pairs))
    return Agreement(len(calls), len(program.user_outputs), gap=largest, is_decoding=True)
