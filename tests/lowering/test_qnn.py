"""What qnn's errors rest on, taken from its own passes and partitioner."""

import pytest
import torch

from deployments import predicted
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import RELEASES
from exports import export, noise, saved
from helpers import rules
from probes.qualcomm import QnnLowering

IMAGE = noise(1, 4, 8, 8)


def delegated(model):
    """The operators of each delegate call, as its compiler would get them."""
    lowering = QnnLowering()
    calls = lowering.to_backend(export(model, IMAGE)).exported_program().graph_module.children()
    prepare = lowering.pass_manager().transform_for_preprocess_pipeline
    graphs = (prepare(call.original_module).graph for call in calls)
    return [[str(n.target._op) for n in g.nodes if hasattr(n.target, "_op")] for g in graphs]


def test_an_operator_without_a_builder_crashes_the_partitioner():
    with pytest.raises(KeyError, match=r"aten\.erf\."):
        delegated(torch.erf)
    (error,) = predicted(saved(torch.erf, IMAGE), "qnn")[1]
    assert "no builder for aten.erf.default" in error["message"]


def test_attention_is_one_call_and_no_promise():
    def attention(x):
        return torch.nn.functional.scaled_dot_product_attention(x, x, x)

    forecast, errors = predicted(saved(attention, IMAGE), "qnn")
    assert (len(delegated(attention)), forecast.outcome, errors) == (1, "unknown", [])


def test_its_passes_merge_two_casts_that_round():
    def rounded(x):
        return x.sin().int().float().cos()

    (operators,) = delegated(rounded)
    assert sum("copy" in operator for operator in operators) < 2
    assert "lossy-cast-chain" in rules(saved(rounded, IMAGE), "--target", "qnn")


def test_the_list_has_each_operator_that_the_backend_has_a_builder_for():
    from executorch.backends.qualcomm.builders import node_visitor_manager

    built = [name for name in node_visitor_manager._node_visitor_dict if name.startswith("aten.")]
    assert "aten.add.Tensor" in built
    assert [name for name in built if not ReleaseTable("qnn").get(name, RELEASES[0])] == []
