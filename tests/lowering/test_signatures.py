"""A method's inputs and outputs are a contract with the app."""

import json
from pathlib import Path

import pytest
import torch
from torch.export import Dim

from exports import Function, dequantize, dynamic, export, noise, quantize, save
from helpers import edgelint, findings, report
from pte_files import write_stock_pte

X = noise(2, 4, 3, 3)


def up_to(bound):
    return export(torch.sin, X, **dynamic({0: Dim("rows", max=bound)}))


def integers(scale):
    return export(lambda x: quantize(dequantize(x, scale).sin()), X.char())


CHANGES = {
    "another body": (lambda: export(torch.sin, X), lambda: export(torch.cos, X), None),
    "a higher bound": (lambda: up_to(4), lambda: up_to(8), None),
    "now dynamic": (lambda: export(torch.sin, X), lambda: up_to(8), None),
    "a lower bound": (lambda: up_to(8), lambda: up_to(4), "input 0"),
    "now static": (lambda: up_to(3), lambda: export(torch.sin, X), "input 0"),
    "a dtype": (
        lambda: export(torch.sin, X),
        lambda: export(lambda x: x.sin().half(), X),
        "output 0",
    ),
    "a layout": (
        lambda: export(torch.sin, X),
        lambda: export(torch.sin, X.to(memory_format=torch.channels_last)),
        "channels_last",
    ),
    "an input more": (
        lambda: export(torch.sin, X),
        lambda: export(torch.add, X, -X),
        "1 input to 2",
    ),
    "a scale": (lambda: integers(0.5), lambda: integers(0.25), "with scale 0.25"),
}


def changes(old, new):
    run = edgelint("diff", old, new, "--output-format", "json")
    found = json.loads(run.out)["findings"]
    return [entry for entry in found if entry["rule"] == "changed-signature"]


def as_a_pte(program, name, **options):
    write_stock_pte(program, **options)
    return Path("stock.pte").rename(name)


@pytest.mark.parametrize("name", CHANGES)
def test_what_breaks_the_apps_calls_is_an_error(name):
    old, new, words = (make() if callable(make) else make for make in CHANGES[name])
    archives = save(old, "old.pt2"), save(new, "new.pt2")
    for files in (archives, (as_a_pte(old, "old.pte"), as_a_pte(new, "new.pte"))):
        found = changes(*files)
        assert bool(found) == bool(words)
        assert not words or (found[0]["severity"], words in found[0]["message"]) == ("error", True)


def test_a_method_may_come_and_not_go():
    one = as_a_pte({"encode": export(torch.sin, X)}, "one.pte")
    two = as_a_pte({"encode": export(torch.sin, X)}, "two.pte", constant_methods={"version": 1})
    assert changes(one, two) == []
    assert [entry["message"] for entry in changes(two, one)] == ["the method version is gone"]


def test_a_scale_that_the_file_stores_may_change():
    def stored(scale, name):
        getters = {"input0_scale": scale, "input0_zp": 0}
        return as_a_pte(integers(scale), name, constant_methods=getters)

    assert changes(stored(0.5, "old.pte"), stored(0.25, "new.pte")) == []
    (forecast,) = report("new.pte")["models"][0]["forecasts"]
    assert (forecast["inputs"][0]["scale"], forecast["outputs"][0]["dtype"]) == (0.25, "int8")


def test_dynamic_sizes_have_their_bounds_in_the_json():
    (given,) = report(save(up_to(8)))["models"][0]["forecasts"][0]["inputs"]
    assert (given["shape"], given["bounds"]) == ([None, 4, 3, 3], [8, 4, 3, 3])


def decode(m, tokens, position):
    m.cache.index_copy_(1, position, m.table(tokens))
    return m.cache.sum(1)


def test_a_decoder_is_told_of_the_methods_that_the_llm_runner_reads():
    table = torch.nn.Embedding(8, 64).requires_grad_(False)
    model = Function(decode, table=table, cache=torch.zeros(1, 512, 64))
    program = export(model, torch.tensor([[1]]), torch.tensor([0]))
    select = ("--select", "missing-llm-metadata")
    (found,) = findings(as_a_pte(program, "bare.pte"), *select)
    assert "get_max_seq_len, get_max_context_len, get_eos_ids" in found["message"]
    assert not findings(
        as_a_pte(program, "whole.pte", constant_methods={"get_max_seq_len": 512}), *select
    )
