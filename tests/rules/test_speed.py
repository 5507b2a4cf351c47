import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from cases import fixed, kept, silent, verdicts
from edgelint.pytorch import lint, transform_passes
from exports import (
    DECOMPOSED,
    NEG_INF,
    Function,
    assert_identical,
    dequantize,
    dynamic,
    export,
    int8,
    load,
    noise,
    quantize,
    saved,
)
from helpers import FIX, findings, only, operators, rules

ROWS, CUBE, ATEN, EDGE = noise(3, 4), noise(2, 3, 4), ["aten"], ["edge"]
QKV = (noise(1, 2, 5, 4), noise(1, 2, 5, 4).flip(2), noise(1, 2, 5, 4).cos())
TRIANGLE = torch.ones(5, 5, dtype=torch.bool).tril()


def written_through_the_chain(x):
    y = x.sin()
    y.view(12).view(2, 6)[0].add_(1)
    return y


test_view_chain = verdicts(
    "view-chain",
    merges=fixed(lambda x: x.sin().view(2, 6).view(12).cos(), ROWS),
    cancels=fixed(lambda x: x.sin().reshape(12).reshape(3, 4).cos(), ROWS),
    unsqueeze_cancels=fixed(lambda x: x.sin().unsqueeze(1).squeeze(1).cos(), ROWS),
    ends_in_flatten=fixed(lambda x: x.view(2, 3, 2).flatten(1).unsqueeze(0).cos(), ROWS),
    returns_the_input=fixed(lambda x: x.view(12).view(3, 4), ROWS),
    written_through=fixed(written_through_the_chain, ROWS, forms=ATEN),
    dynamic_size=fixed(
        lambda x: x.view(-1).view(-1, 2).cos(),
        ROWS,
        also=[(noise(7, 4),)],
        **dynamic({0: Dim.AUTO}),
    ),
    squeezes_a_dynamic_size=silent(
        lambda x: x.sin().unsqueeze(1).squeeze((0, 1)).cos(), ROWS, **dynamic({0: Dim.AUTO})
    ),
    first_reshape_copies=silent(lambda x: x.t().reshape(12).view(2, 6), ROWS, forms=ATEN),
    reinterprets_bits=silent(lambda x: x.view(torch.int32).view(12), ROWS, forms=ATEN),
)

test_permute_chain = verdicts(
    "permute-chain",
    merges=fixed(lambda x: x.transpose(0, 1).transpose(-1, 1).sin(), CUBE),
    cancels=fixed(lambda x: x.sin().t().t().cos(), ROWS),
    three=fixed(lambda x: x.permute(2, 0, 1).permute(2, 0, 1).transpose(0, 2).sin(), CUBE),
    returns_the_input=fixed(lambda x: x.t().t(), ROWS),
    of_a_weight=silent(Function(lambda m, x: F.linear(x, m.weight.t()), weight=noise(4, 2)), ROWS),
)

test_qdq_round_trip = verdicts(
    "qdq-round-trip",
    same_parameters=fixed(
        lambda a: dequantize(quantize(dequantize(a))), torch.arange(-128, 128).char()
    ),
    narrow_range_is_proven=fixed(
        lambda x: dequantize(
            quantize(dequantize(quantize(x, low=-127), low=-127), low=-127), low=-127
        ),
        ROWS * 9,
        forms=ATEN,
    ),
    other_scale=silent(lambda a: dequantize(quantize(dequantize(a), 0.1)), int8(3), forms=ATEN),
    other_zero_point=silent(
        lambda a: dequantize(quantize(dequantize(a), 0.05, 0)), int8(3), forms=ATEN
    ),
    clamps=silent(
        lambda a: dequantize(quantize(dequantize(a, low=-127), low=-127)), int8(3), forms=ATEN
    ),
    rounds=silent(lambda x: dequantize(quantize(x)), ROWS, forms=ATEN),
    is_the_only_copy=silent(lambda a: quantize(dequantize(a)), int8(3), forms=ATEN),
)

test_identity_arithmetic = verdicts(
    "identity-arithmetic",
    times_one=fixed(lambda x: (x.sin() * 1.0 / 1 - 0).cos(), ROWS),
    integer_plus_zero=fixed(lambda x: (x + 0).float(), int8(3).long()),
    float_plus_zero=silent(lambda x: (x + 0).reciprocal(), -torch.zeros(3)),
    minus_negative_zero=silent(lambda x: (x - (-0.0)).reciprocal(), -torch.zeros(3)),
    minus_a_negated_zero=silent(lambda x: (x - (-torch.zeros(()))).reciprocal(), -torch.zeros(3)),
    promotes=silent(lambda x: (x * 1.0).sin(), int8(3), forms=ATEN),
    floors=silent(lambda x: torch.div(x, 1, rounding_mode="floor").sin(), ROWS, forms=ATEN),
    is_the_only_copy=silent(lambda x: x * 1, ROWS),
    buffer_can_be_reloaded=silent(
        Function(lambda m, x: (x * m.gain).sin(), gain=torch.tensor(1.0)), ROWS
    ),
)

XNNPACK = {"target": "xnnpack", "forms": EDGE}

test_scalar_multiply = verdicts(
    "scalar-multiply",
    after_a_delegated_operator=fixed(
        lambda x: torch.ops.aten.mul.Scalar(x.sin(), 0.1).cos(), ROWS, **XNNPACK
    ),
    integer_would_round_twice=silent(
        lambda x: torch.ops.aten.mul.Scalar(x.sin(), 2**60 + 2**36 + 1).cos(), ROWS, **XNNPACK
    ),
    after_a_cpu_operator=silent(
        lambda x: torch.ops.aten.mul.Scalar(x.erf(), 0.1).erf(), ROWS, **XNNPACK
    ),
    other_target=silent(lambda x: torch.ops.aten.mul.Scalar(x.sin(), 0.1), ROWS, forms=EDGE),
)

test_inner_unsqueeze = verdicts(
    "inner-unsqueeze",
    inner=fixed(lambda x: x.sin().unsqueeze(1).cos(), ROWS, **XNNPACK),
    squeeze=fixed(lambda x: x.sin().squeeze(0).cos(), ROWS[None], **XNNPACK),
    last=silent(lambda x: x.sin().unsqueeze(-1).cos(), ROWS, **XNNPACK),
    dynamic_size=silent(
        lambda x: x.sin().unsqueeze(1).cos(), ROWS, **XNNPACK, **dynamic({0: Dim.AUTO})
    ),
)

test_repeated_computation = verdicts(
    "repeated-computation",
    twice=fixed(lambda x: x.erf() * x.erf(), ROWS, forms=EDGE),
    other_arguments=silent(lambda x: x.cumsum(0) * x.cumsum(1), ROWS, forms=EDGE),
    random=silent(lambda x: torch.rand_like(x) * torch.rand_like(x), ROWS, forms=EDGE),
    two_outputs=silent(lambda x: (x.erf(), x.erf()), ROWS, forms=EDGE),
)


def attention(mask=None, **options):
    def model(q, k, v, *rest):
        return F.scaled_dot_product_attention(q, k, v, mask(*rest) if mask else None, **options)

    return model


def by_position(compare):
    return lambda: compare(torch.arange(5)[None, :], torch.arange(5)[:, None] + 0)


BELOW = TRIANGLE.tril(-1)
OPEN_ROWS = {
    "no mask": (attention(), ()),
    "causal": (attention(is_causal=True), ()),
    "triangle": (attention(lambda: torch.ones(5, 5, dtype=torch.bool).tril()), ()),
    "positions": (attention(by_position(torch.le)), ()),
    "infinite above the diagonal": (attention(lambda: torch.full((5, 5), NEG_INF).triu(1)), ()),
    "finite": (attention(lambda keep: torch.where(keep, 0.0, -1e9)), (TRIANGLE.flip(1) & False,)),
    "finite by arithmetic": (
        attention(lambda keep: (1.0 - keep.float()) * torch.finfo().min),
        (TRIANGLE,),
    ),
    "constant triangle": (attention(lambda: TRIANGLE), ()),
}
BLANK_ROWS = {
    "boolean input": (attention(lambda keep: keep), (TRIANGLE,)),
    "float input": (attention(lambda bias: bias), (noise(5, 5),)),
    "below the diagonal": (attention(lambda: torch.ones(5, 5, dtype=torch.bool).tril(-1)), ()),
    "earlier positions": (attention(by_position(torch.lt)), ()),
    "causal and padded": (attention(lambda keep: by_position(torch.le)() & keep), (TRIANGLE[4],)),
    "constant with a blank row": (attention(lambda: BELOW), ()),
    "a buffer, which can be loaded anew": (
        Function(lambda m, *qkv: attention(lambda: m.mask)(*qkv), mask=TRIANGLE),
        (),
    ),
}


@pytest.mark.parametrize("form", DECOMPOSED)
@pytest.mark.parametrize("mask", OPEN_ROWS)
def test_a_guard_that_no_row_needs_goes_on_request(mask, form):
    model, extra = OPEN_ROWS[mask]
    path = saved(model, *QKV, *extra, form=form)
    expected, finding = load(path).module()(*QKV, *extra), only("softmax-guard", path)
    assert finding["fix"] == {"safety": "unsafe", "changes": "rounding"}
    assert "--rounding-fixes" in finding["help"]
    assert "softmax-guard" in rules(path, *FIX)
    assert "softmax-guard" not in rules(path, *FIX, "--extend-safe-fixes", "softmax-guard")
    assert not {"any", "eq"} & set(operators(path))
    assert_identical(load(path).module()(*QKV, *extra), expected)


@pytest.mark.parametrize("form", DECOMPOSED)
@pytest.mark.parametrize("mask", BLANK_ROWS)
def test_without_a_target_a_guard_that_a_mask_may_need_stays(mask, form):
    model, extra = BLANK_ROWS[mask]
    assert (
        only("softmax-guard", saved(model, *QKV, *extra, form=form), *FIX, "--unsafe-fixes")["fix"]
        is None
    )


@pytest.mark.parametrize("mask", [*OPEN_ROWS, *BLANK_ROWS])
def test_an_aten_file_without_a_target_asks_for_one(mask):
    model, extra = (OPEN_ROWS | BLANK_ROWS)[mask]
    finding = only("softmax-guard", saved(model, *QKV, *extra))
    assert (finding["nodes"], finding["fix"]) == (["scaled_dot_product_attention"], None)
    assert "edgelint --fix --target xnnpack --rounding-fixes model.pt2" in finding["help"]
    assert ("there can be none" in finding["message"]) == (mask in OPEN_ROWS)


def folded(model, *inputs):
    program = export(model, *inputs, form="edge")
    result = transform_passes("portable", methods=program)[0](program).exported_program
    assert_identical(result.module()(*inputs), program.module()(*inputs))
    names = [
        node.target.__name__.split(".")[1]
        for node in result.graph.nodes
        if node.op == "call_function"
    ]
    return names, result


POSITIONS = Function(
    lambda m, x: x + m.table(torch.arange(3)).sin(), table=torch.nn.Embedding(9, 4)
)


@pytest.mark.parametrize("form", ["aten", "edge"])
def test_constant_work_has_a_rounding_fix_in_a_file(form):
    finding = only(
        "constant-computation", saved(POSITIONS, ROWS, form=form), *FIX, "--target", "portable"
    )
    assert (finding["fix"]["changes"], len(finding["nodes"])) == ("rounding", 1)


def test_the_passes_fold_constant_work_and_drop_its_weights():
    names, result = folded(POSITIONS, ROWS)
    assert names == ["add"]
    assert [tuple(tensor.shape) for tensor in (result.state_dict | result.constants).values()] == [
        (3, 4)
    ]
    assert lint(result) == []


@pytest.mark.parametrize(
    "model",
    [
        Function(lambda m, x: m.linear(x), linear=torch.nn.Linear(4, 2)),
        Function(lambda m, x: x @ dequantize(m.codes).t().sin(), codes=int8(2, 4)),
        Function(lambda m, x: x @ (m.codes * m.scales), codes=int8(4, 2), scales=noise(2)),
        Function(lambda m, x: x @ m.halves.float(), halves=noise(4, 2).half()),
        Function(lambda m, x: x + m.count.sin() + m.count.add_(1), count=torch.zeros(4)),
        lambda x: x + torch.rand(4),
        lambda x: x * 2,
    ],
    ids=["permute", "dequantize", "scaled codes", "half", "state", "random", "number"],
)
def test_what_is_no_constant_work(model):
    assert findings(saved(model, ROWS, form="edge"), "--select", "constant-computation") == []


def test_xnnpack_keeps_the_functions_that_it_approximates():
    result = transform_passes("xnnpack")[0](export(POSITIONS, ROWS, form="edge")).exported_program
    assert ("sin" in str(result.graph), "embedding" in str(result.graph)) == (True, False)


def test_a_result_past_the_size_limit_is_not_stored():
    names, result = folded(lambda x: x.sum() + torch.arange(2048.0).sin().repeat(2048, 1), ROWS)
    assert "repeat" in names
    assert "sin" not in names
    assert sum(tensor.numel() for tensor in result.constants.values()) == 2048


LARGE = noise(2**19 + 1, 4)  # just over the limit


@pytest.mark.parametrize(
    "weight",
    [lambda m: m.large * (m.gain / m.large.norm(dim=0)), lambda m: torch.cat([m.large, m.gain])],
    ids=["normalized", "joined"],
)
def test_a_larger_result_may_take_the_place_of_its_weights(weight):
    model = Function(lambda m, x: x @ weight(m).t(), large=LARGE, gain=noise(1, 4))
    names, result = folded(model, ROWS)
    assert names == ["mm"]
    assert len(result.state_dict | result.constants) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: x @ (m.large * 2).t() + x @ m.large.t(),
        lambda m, x: x @ (m.large * 2).t() + x @ (m.large * 3).t(),
    ],
    ids=["still read", "two results"],
)
def test_but_is_only_reported_where_the_file_would_grow(function):
    names, result = folded(Function(function, large=torch.nn.Parameter(LARGE)), ROWS)
    assert ("mul" in names, result.constants.keys() - {"large"}) == (True, set())
    assert [finding.fix for finding in lint(result, select=["constant-computation"])] == [None]


def test_a_large_result_is_not_grouped_with_a_small_one():
    model = Function(
        lambda m, x: (x + torch.arange(4.0)) @ (m.large * 2).t(), large=torch.nn.Parameter(LARGE)
    )
    found = lint(export(model, ROWS), select=["constant-computation"])
    assert [finding.count for finding in found] == [1, 1]


test_constant_computation = verdicts(
    "constant-computation", in_aten=kept(POSITIONS, ROWS, forms=["aten", "core"])
)
