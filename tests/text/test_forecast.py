"""What the lowered graph of a forecast gives, beyond the observations."""

import pytest

from edgelint_passes.ir.parser import parse_program
from probes.notation import Seen
from probes.scores import forecast_for
from textual import matches

HEAD = """
    parameter %w: float32[8, 4, 1, 1] = w
    parameter %v: float32[2, 8] = v
    input %x: float32[1, 4, 8, 8]
    %y: float32[1, 8, 8, 8] = aten.conv2d.default(%x, %w)
"""


def forecast(text, target="xnnpack", release="1.6"):
    return forecast_for(parse_program(text), Seen(target, release, "runs"))


def test_a_split_is_reported_before_lowering_with_its_reason():
    tail = "%z: float32[1, 2] = aten.linear.default(%rows, %v)\nreturn %z"
    split = f"{HEAD}%rows: float32[1, 8] = aten.mean.dim(%y, dim=[2, 3])\n{tail}"
    (match,) = matches("delegate-split", split, "xnnpack")
    assert ("1 mean on the CPU" in match.message, "keepdim=True" in match.advice) == (True, True)
    whole = f"""{HEAD}%pooled: float32[1, 8, 1, 1] = aten.mean.dim(%y, dim=[2, 3], keepdim=True)
        %rows: float32[1, 8] = aten.flatten.using_ints(%pooled, start_dim=1)\n{tail}"""
    assert matches("delegate-split", whole, "xnnpack") == []


def test_unknown_names_what_is():
    found = forecast("input %x: float32[3]\n%y: float32[3] = aten.newer.default(%x)\nreturn %y")
    assert (found.outcome.value, "aten::newer" in found.unknown) == ("unknown", True)


@pytest.mark.parametrize(("steps", "outcome"), [(12, "runs"), (10**9, "unknown")])
def test_what_is_too_long_to_unroll_is_unknown(steps, outcome):
    found = forecast(f"""
        parameter %a: float32[8, 8] = a
        parameter %b: float32[8, 8] = b
        input %x: float32[{steps}, 1, 8]
        input %h: float32[1, 1, 8]
        %y: float32[{steps}, 1, 8], %last: float32[1, 1, 8] = aten.rnn_tanh.input(%x, %h, \
params=[%a, %b], has_biases=False, num_layers=1, dropout=0.0, train=False, bidirectional=False, \
batch_first=False)
        return %y
    """)
    assert found.outcome.value == outcome
    assert found.cpu_operators.total() > steps or "too long to unroll" in found.unknown


def test_the_arena_counts_state_the_upper_bound_and_alignment():
    text = """
        buffer %state: float32[1000] = state
        input %x: float32[n]
        %sum: float32[] = aten.sum.default(%x)
        %new: float32[1000] = aten.add_.Tensor(%state, %sum)
        return %sum
    """
    program = parse_program(text, {"n": (2, 101)})
    found = forecast_for(program, Seen("portable", "1.6", "runs"))
    # The new state takes the place that the input had.
    assert found.arena_bytes == 2 * 4000 + 16
