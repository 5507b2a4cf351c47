"""The matcher: what a declared pattern finds, and what it refuses for every rule at once."""

import pytest

from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.ir import Op
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.patterns.expressions import call, chain, maybe
from edgelint_passes.patterns.matcher import lookthrough, pattern

sigmoid, relu = call(Op.SIGMOID), call(Op.RELU)
GATE = """
    input %x: float32[3]
    input %other: float32[3]
    %y: float32[3] = aten.sin.default(%x)
    %gate: float32[3] = aten.sigmoid.default(%y)
    {between}
    %z: float32[3] = aten.mul.Tensor({operands})
    return {results}
"""


def silu(x):
    return x * sigmoid(x)


def found(declared, text, must_stay=""):
    program = parse_program(text)
    *_, last = nodes = list(program.graph)
    for node in nodes:
        node.output.must_stay = node.output.name == must_stay
    return declared.at(last, AnalysedGraph(program.graph, program))


def gate(operands="%y, %gate", between="", results="%z"):
    return GATE.format(operands=operands, between=between, results=results)


@pytest.mark.parametrize("operands", ["%y, %gate", "%gate, %y"])
def test_a_product_is_found_either_way_round(operands):
    match = found(pattern(silu), gate(operands))
    assert (match["x"].name, [node.op for node in match.nodes]) == ("y", [Op.MUL, Op.SIGMOID])


def test_a_name_is_one_value():
    assert found(pattern(silu), gate("%other, %gate")) is None


def test_an_inner_value_that_others_read_may_be_looked_through_and_not_replaced():
    text = gate(results="%z, %gate")
    assert found(pattern(silu), text) is None
    assert found(lookthrough(silu), text)


@pytest.mark.parametrize("kind", [pattern, lookthrough])
@pytest.mark.parametrize("written", ["y", "gate"])
def test_a_write_through_a_view_ends_a_match(kind, written):
    between = f"""%view: float32[3] = aten.alias.default(%{written})
    %new: float32[3] = aten.add_.Tensor(%view, other=1)"""
    assert found(kind(silu), gate(between=between)) is None


@pytest.mark.parametrize("kind", [pattern, lookthrough])
def test_a_value_that_must_stay_ends_a_match_only_inside_it(kind):
    assert found(kind(silu), gate(), must_stay="gate") is None
    assert found(kind(silu), gate(), must_stay="y")


@pytest.mark.parametrize(("clones", "by_maybe"), [(0, True), (1, True), (3, False)])
def test_steps_that_may_be_left_out_or_repeat(clones, by_maybe):
    steps = (f"%v{n + 1}: float32[3] = aten.clone.default(%v{n})" for n in range(clones))
    lines = ["input %x: float32[3]", "%v0: float32[3] = aten.sigmoid.default(%x)", *steps]
    text = "\n".join([*lines, f"%z: float32[3] = aten.relu.default(%v{clones})", "return %z"])
    assert (
        len(found(pattern(lambda x: relu(chain(Op.CLONE)(sigmoid(x)))), text).nodes) == clones + 2
    )
    assert bool(found(pattern(lambda x: relu(maybe(Op.CLONE)(sigmoid(x)))), text)) == by_maybe
