"""Proves the targets' costs: a warning costs a kernel or a split, and a note costs neither."""

from functools import cache
from subprocess import CalledProcessError

import pytest
import torch
import torch.nn.functional as F

from deployments import predicted, really
from edgelint.pytorch import lint, transform_passes
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.targets.catalogue import TARGETS
from edgelint_passes.targets.costs import Severity
from edgelint_passes.targets.target import Evidence
from exports import NEG_INF, Function, dequantize, export, noise, quantize, save
from toolchain import cost, cost_of, lower, lowered_cost, quantized, run

pytestmark = pytest.mark.slow

IMAGE, aten = noise(1, 4, 8, 8), torch.ops.aten


def unchanged(x):
    return x


# Each is the wasteful step, and the same step without the waste.
PAIRS = {
    "noop-cast": (lambda x: x.to(torch.float32), unchanged),
    "cast-chain": (
        lambda x: (x > 0).to(torch.int8).short().int().float(),
        lambda x: (x > 0).to(torch.int8).float(),
    ),
    "noop-clone": (torch.clone, unchanged),
    "noop-clone:of_integers": (lambda x: (x > 0).clone().float(), lambda x: (x > 0).float()),
    "noop-alias": (aten.alias, unchanged),
    "noop-alias:dropout": (lambda x: F.dropout(x, 0.5, False), unchanged),
    "noop-shape:expand": (lambda x: x.expand(x.shape), unchanged),
    "noop-shape:repeat": (lambda x: x.repeat(1, 1, 1, 1), unchanged),
    "noop-shape:usual": (lambda x: aten.slice(x, 1, 0, 4), unchanged),
    "noop-shape": (lambda x: x.view(x.shape), unchanged),
    "leftover-assert": (lambda x: aten._assert_tensor_metadata(x, dtype=x.dtype) or x, unchanged),
    "unfused-pad-maxpool": (
        lambda x: F.max_pool2d(F.pad(x.relu(), [1] * 4), 3, 1),
        lambda x: F.max_pool2d(x.relu(), 3, 1, 1),
    ),
    "view-chain": (lambda x: x.view(4, 64).view(1, 4, 4, 16), lambda x: x.view(1, 4, 4, 16)),
    "permute-chain": (
        lambda x: x.permute(0, 2, 3, 1).permute(0, 3, 2, 1),
        lambda x: x.permute(0, 1, 3, 2),
    ),
    "identity-arithmetic": (lambda x: x * 1.0, unchanged),
    "identity-arithmetic:with_a_scalar": (lambda x: aten.mul.Scalar(x, 1.0), unchanged),
    "scalar-multiply": (lambda x: aten.mul.Scalar(x, 0.5), lambda x: x * 0.5),
    "inner-unsqueeze": (
        lambda x: x.unsqueeze(1).sigmoid().view(x.shape),
        lambda x: x.view(1, 1, 4, 8, 8).sigmoid().view(x.shape),
    ),
    "repeated-computation": (lambda x: x.erf() + x.erf(), lambda x: (y := x.erf()) + y),
    "qdq-round-trip": (
        lambda x: dequantize(quantize(dequantize(quantize(x)))),
        lambda x: dequantize(quantize(x)),
    ),
}
RUN_HERE = [name for name, target in TARGETS.items() if target.evidence is Evidence.MEASURED]


@cache
def measured(step, target):
    """Kernels and delegate calls, and the size of what the NPU is told to do."""
    torch.manual_seed(0)
    layers = {name: torch.nn.Conv2d(4, 4, 1) for name in ("first", "last")}
    model = Function(lambda m, x: m.last(step(m.first(x))), **layers)
    is_npu = target == "ethos-u"
    lowered = lower(quantized(target, model, IMAGE) if is_npu else export(model, IMAGE), target)
    delegates = lowered.exported_program().graph_module.children() if is_npu else ()
    return sum(len(delegate.processed_bytes) for delegate in delegates), sum(
        cost_of(lowered, target)
    )


def stated(key, target):
    rule, _, variant = key.partition(":")
    return getattr(RULES[rule], variant or "usual").cost_on(TARGETS[target])


CLAIMS = [(target, key) for target in RUN_HERE for key in PAIRS if stated(key, target)]
CLAIMS.remove(("xnnpack", "unfused-pad-maxpool"))  # has a test of its own


@pytest.mark.parametrize(("target", "key"), CLAIMS)
def test_a_severity_is_what_real_lowering_shows(target, key):
    (commands, calls), (lean_commands, lean_calls) = (measured(step, target) for step in PAIRS[key])
    # An operator is over 100 bytes of commands. The cast's are its quantizer's, as its cost says.
    has_more_commands = commands > lean_commands + 32 and key != "noop-cast"
    is_warning = stated(key, target).severity is Severity.WARNING
    assert (calls > lean_calls or has_more_commands) == is_warning


def test_xnnpack_fails_on_a_pad_of_negative_infinity_and_takes_the_fused_pool():
    program = export(lambda x: F.max_pool2d(F.pad(x, [1] * 4, value=NEG_INF), 3, 1), IMAGE)
    with pytest.raises(CalledProcessError):
        lower(program, "xnnpack")
    assert lowered_cost(program, "xnnpack", transform_passes("xnnpack")) == (1, 0)


def test_int64_runs_on_the_cpu_beside_ethos_u():
    program = export(lambda a: (a.long() * a.long()).int() + a, torch.arange(8, dtype=torch.int32))
    narrowing = transform_passes("ethos-u", extend_safe_fixes=["int64-cast"])
    assert lowered_cost(program, "ethos-u").cpu_operators > 0
    assert lowered_cost(program, "ethos-u", narrowing).cpu_operators == 0


def test_the_portable_lookups_take_int32_indices():
    table, indices = noise(8, 4), torch.tensor([1, 7], dtype=torch.int32)
    for read in (
        lambda t, i: F.embedding(i, t),
        lambda t, i: t.index_select(0, i),
        lambda t, i: t[i],
    ):
        executable = lower(export(read, table, indices), "portable").to_executorch()
        assert torch.equal(run(executable, table, indices)[0], table[indices])


@pytest.mark.parametrize("target", ["portable", "xnnpack"])
def test_the_softmax_guard_is_six_kernels(target):
    program = export(lambda x: F.scaled_dot_product_attention(x, x, x), IMAGE)
    both = (transform_passes(target, extend_safe_fixes=rules) for rules in ([], ["softmax-guard"]))
    guarded, bare = (lowered_cost(program, target, passes) for passes in both)
    assert guarded.cpu_operators - bare.cpu_operators == 6
    assert guarded.delegate_calls - bare.delegate_calls == (target == "xnnpack")


def test_attention_becomes_one_xnnpack_call():
    program = export(lambda x: F.scaled_dot_product_attention(x.sin(), x.cos(), x), IMAGE)
    passes = transform_passes("xnnpack", extend_safe_fixes=["softmax-guard"])
    default, rewritten = (
        lower(program, "xnnpack", transforms).to_executorch() for transforms in (None, passes)
    )
    assert (cost(default).delegate_calls > 2, cost(rewritten).delegate_calls) == (True, 1)
    assert torch.equal(run(rewritten, IMAGE)[0], run(default, IMAGE)[0])


def test_a_normalized_convolution_joins_xnnpack_once_its_weight_is_stored():
    convolution = torch.nn.utils.parametrizations.weight_norm(torch.nn.Conv2d(4, 4, 3))
    program = export(convolution, IMAGE)
    passes = transform_passes("xnnpack", select=["constant-computation"])
    default, rewritten = (
        lower(program, "xnnpack", transforms).to_executorch() for transforms in (None, passes)
    )
    on_cpu = [operator.name for operator in default.executorch_program.execution_plan[0].operators]
    assert ("aten::convolution" in on_cpu, cost(rewritten)) == (True, (1, 0))
    torch.testing.assert_close(run(rewritten, IMAGE), run(default, IMAGE))


def test_without_a_target_no_fix_takes_a_model_off_ethos_u():
    program = export(lambda keep: keep.int().float() * 2, IMAGE > 0)
    assert "cast-chain" in {finding.rule for finding in lint(program, "portable")}
    assert not {finding.rule for finding in lint(program, select=["cast-chain"])}


def test_a_product_on_the_cpu_is_the_slow_addmm_that_it_really_becomes():
    attention = torch.nn.MultiheadAttention(64, 2, batch_first=True)
    model = Function(lambda m, x, y: m.attention(x, y, y)[0], attention=attention)
    path = save(export(model, noise(1, 9, 64), noise(1, 7, 64)))
    counts = (
        outcome.cpu_operators
        for outcome in (predicted(path, "xnnpack")[0], really(path, "xnnpack"))
    )
    assert [count["aten::addmm"] for count in counts] == [2, 2]
