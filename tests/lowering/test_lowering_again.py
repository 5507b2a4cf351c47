"""Each command and each snippet that a report of a .pte prints, followed to the letter."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from edgelint.pytorch import transform_passes
from exports import Function, export, noise
from helpers import FIX, edgelint, findings, report, rules
from pte_files import results, write_stock_pte

IMAGE = noise(1, 8, 24, 24)


def block(m, x):
    y = m.conv(x).double().float()
    return F.scaled_dot_product_attention(y, y, y)


MODELS = {
    "a computed weight": (Function(block, conv=weight_norm(nn.Conv2d(8, 8, 3))), "xnnpack", []),
    "packed projections": (
        Function(
            lambda m, x: m.layer(x[0], x[0] + 1, x[0] + 1)[0], layer=nn.MultiheadAttention(24, 4)
        ),
        "xnnpack",
        [],
    ),
    "no delegate": (nn.Conv2d(8, 8, 3), "portable", []),
    "no delegate, for a target": (nn.Conv2d(8, 8, 3), "portable", ["--target", "xnnpack"]),
}


def follow(code, program):
    names = {"program": program}
    exec(code, names)
    Path("again.pte").write_bytes(names["lowered"].to_executorch().buffer)


@pytest.mark.parametrize("name", MODELS)
def test_one_recipe_fixes_all_that_the_file_cannot(name):
    model, lowered_for, options = MODELS[name]
    program = export(model, IMAGE)
    write_stock_pte(program, lowered_for)
    text = edgelint("stock.pte", *options).out
    assert text.count("transform_passes(") == 1
    (gain,) = re.findall(r"to be about ([\d.]+)x as fast", text)
    assert float(gain) > 1.5
    code = textwrap.dedent(text.partition("add this:\n\n")[2].partition("\n\n")[0])
    command = ["edgelint", "--fix", "--relower", "stock.pte"]
    helps = [finding["help"] for finding in findings("stock.pte", *options)]
    assert {text.partition("as fast: ")[2] for text in helps} - {""} == {shlex.join(command)}

    follow(code, program)
    left = findings("again.pte", *options)
    assert not [
        finding
        for finding in left
        if finding["severity"] != "note" or "lower it again" in finding["help"]
    ]
    calls = [("forward", [IMAGE])]
    torch.testing.assert_close(
        results("again.pte", calls), results("stock.pte", calls), rtol=1e-4, atol=1e-4
    )


def test_each_printed_command_removes_its_finding():
    write_stock_pte(export(Function(block, conv=nn.Conv2d(8, 8, 3)), IMAGE), "xnnpack")
    path = shutil.copyfile("stock.pte", "my model.pte")
    offered = [finding for finding in findings(path) if finding["fix"]]
    assert {finding["rule"] for finding in offered} >= {"cast-chain", "softmax-guard"}
    for finding in offered:
        shutil.copyfile("stock.pte", path)
        program, *arguments = shlex.split(finding["help"].rpartition("fix: ")[2])
        assert (program, edgelint(*arguments, "--no-verify").err) == ("edgelint", "")
        assert finding["rule"] not in rules(path)
    assert not report(path, *FIX)["models"][0]["fixed"]


def test_the_passes_leave_no_cast_of_a_whole_number():
    program = export(lambda x: ((x.sigmoid() + 1).sigmoid() * 3).sigmoid(), IMAGE)
    write_stock_pte(program, "xnnpack")
    assert "_to_dim_order_copy" in edgelint("show", "stock.pte").out
    passes = transform_passes("xnnpack")
    lowered = to_edge_transform_and_lower(program, passes, [XnnpackPartitioner()])
    Path("again.pte").write_bytes(lowered.to_executorch().buffer)
    assert "1 delegate call and 0 CPU operators" in edgelint("again.pte").out
    calls = [("forward", [IMAGE])]
    torch.testing.assert_close(
        results("again.pte", calls), results("stock.pte", calls), rtol=0, atol=0
    )
