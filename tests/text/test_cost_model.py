"""The tables of rates, and how a measured call divides among its nodes."""

import json
from pathlib import Path

import pytest

from edgelint_passes.forecast.profile import Instruction, divided
from edgelint_passes.ir import operators
from edgelint_passes.lowering import cost_model
from edgelint_passes.lowering.release_table import FOLDER
from textual import model_of

LAYERS = """
input %x: float32[4, 8]
parameter %w: float32[8, 8]
%a: float32[4, 8] = aten.linear.default(%x, %w)
%b: float32[4, 8] = aten.sigmoid.default(%a)
%c: float32[4, 8] = aten.tanh.default(%b)
%d: float32[4, 8] = aten.linear.default(%c, %w)
return %d
"""
PRODUCT = "Fully Connected (NC, F32) GEMM"


def test_every_kernel_of_the_portable_library_has_a_rate():
    rows = [line.split("\t") for line in Path(FOLDER, "kernels.txt").read_text().splitlines()[1:]]
    kernels = {row[0] for row in rows if "portable" in json.loads(row[-1])["in"]}
    rates = cost_model.speeds_of("portable").rates
    assert len(kernels) > 200
    assert (
        sorted(name for name in kernels if cost_model.name_of(operators.lookup(name)) not in rates)
        == []
    )


@pytest.mark.parametrize(
    ("ran", "times"),
    [
        ([(PRODUCT, 10), ("Sigmoid", 20), ("TanH", 30), (PRODUCT, 36)], [11, 21, 31, 37]),
        ([(PRODUCT, 10), ("Fused", 50), (PRODUCT, 40)], [10, 25, 25, 40]),
        ([(PRODUCT, 100)], [25] * 4),
        ([], [25] * 4),
    ],
    ids=["one by one", "between two products", "other products", "no operators"],
)
def test_a_delegates_time_goes_to_its_nodes(ran, times):
    nodes = list(model_of(LAYERS).programs[0].graph)
    parts = dict(divided(Instruction(0, "XnnpackBackend", 100, [], ran), nodes, lambda node: 1))
    assert [parts[node] for node in nodes] == times
