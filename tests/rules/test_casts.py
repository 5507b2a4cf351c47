import itertools

import pytest
import torch
import torch.nn.functional as F

from cases import fixed, kept, silent, verdicts
from edgelint_passes.ir import dtypes
from exports import Function, assert_identical, int8, load, noise, saved
from helpers import FIX, only, operators, rules
from textual import matches

ROWS, IMAGE, ATEN = noise(3, 4), noise(1, 3, 6, 6), ["aten"]


def copy_then_write(x):
    y = x.sin()
    z = y.to(torch.float32, copy=True)
    z.add_(1)
    return y * z


def write_between_casts(x):
    y = x.sin()
    wide = y.double()
    y.view(-1).add_(1)
    return wide.float() + y


def write_the_middle(x):
    wide = x.double()
    wide[0].mul_(3)
    return wide.half()


def shared_middle(x):
    wide = x.float()
    return wide.half().sin(), wide.cos()


def write_the_result(x):
    y = x.sin()
    return y.double().float().add_(1) * y


def write_the_input_through_a_cast(x):
    x.to(torch.float32).add_(1)
    return x * 2


test_noop_cast = verdicts(
    "noop-cast",
    same_dtype=fixed(lambda x: x.sin().to(torch.float32).cos(), ROWS, forms=ATEN),
    forced_copy=fixed(lambda x: x.sin().to(torch.float32, copy=True).cos(), ROWS, forms=ATEN),
    type_as=fixed(lambda x: x.sin().type_as(x).cos(), ROWS, forms=ATEN),
    written_through=fixed(write_the_input_through_a_cast, ROWS, forms=ATEN),
    copy_is_written=silent(copy_then_write, ROWS, forms=ATEN),
    copy_of_an_input_is_returned=silent(lambda x: x.to(torch.float32, copy=True), ROWS),
    real_cast_with_a_format=silent(
        lambda x: x.to(torch.float16, memory_format=torch.contiguous_format).sin(), IMAGE
    ),
    changes_the_layout=silent(lambda x: x.to(memory_format=torch.channels_last).sin(), IMAGE),
)

test_cast_chain = verdicts(
    "cast-chain",
    round_trip=fixed(lambda x: x.sin().float().half().cos(), ROWS.half()),
    widens_twice=fixed(lambda x: x.int().float().sin(), int8(3, 4)),
    long_chain=fixed(lambda x: x.short().int().long().float(), int8(3, 4)),
    from_bool=fixed(lambda x: x.int().float(), ROWS > 0, target="portable", forms=ATEN),
    shared_middle=fixed(shared_middle, ROWS.half()),
    result_must_stay_a_copy=fixed(lambda x: x.double().float(), ROWS, target="portable"),
    xnnpack_would_drop_the_copy=silent(lambda x: x.double().float(), ROWS, forms=["edge"]),
    result_is_written=fixed(write_the_result, ROWS, forms=ATEN),
    source_has_gaps=fixed(lambda x: x[:, ::2].double().float().view(-1), ROWS),
    trainable=fixed(lambda x: x.sin().double().float().cos(), ROWS.clone().requires_grad_()),
    small_integers_through_float=fixed(lambda x: x.float().int(), int8(3, 4)),
    truncates=silent(lambda x: x.int().float().sin(), torch.tensor([2.9, -2.9])),
    rounds=silent(lambda x: x.half().float().sin(), torch.tensor([2049.0])),
    drops_the_sign=silent(lambda x: x.byte().int() * 2, int8(3)),
    bfloat16_is_not_float16=silent(lambda x: x.bfloat16().float(), ROWS.half(), forms=ATEN),
    int32_in_float32=silent(lambda x: x.float().double(), int8(3).int(), forms=ATEN),
    out_of_range=silent(lambda x: x.float().to(torch.int8), int8(3).short() * 9, forms=ATEN),
    source_is_written=silent(write_between_casts, ROWS, forms=ATEN),
    middle_is_written=silent(write_the_middle, ROWS, forms=ATEN),
    first_cast_sets_the_layout=silent(
        lambda x: x.to(torch.float64, memory_format=torch.channels_last).float(), IMAGE, forms=ATEN
    ),
    arm_needs_two=silent(
        lambda x: x.to(torch.int8).float(), ROWS > 0, target="ethos-u", forms=ATEN
    ),
)

test_lossy_cast_chain = verdicts(
    "lossy-cast-chain",
    truncates=kept(lambda x: x.int().float().sin(), ROWS, target="qnn"),
    wraps=kept(lambda x: x.byte().int(), int8(3), target="qnn", forms=ATEN),
    through_bool=kept(lambda x: x.bool().float(), ROWS, target="qnn", forms=ATEN),
    exact=silent(lambda x: x.int().float(), int8(3), target="qnn", forms=ATEN),
    wraps_anyway=silent(lambda x: x.short().char(), int8(3).int(), target="qnn", forms=ATEN),
    proven_to_fit=silent(lambda x: x.argmax(0).int().float(), ROWS, target="qnn", forms=ATEN),
    other_target=silent(lambda x: x.int().float(), ROWS, target="xnnpack", forms=ATEN),
)

TABLE = Function(lambda m, x: F.embedding(x.long(), m.table), table=noise(8, 4))
INDICES = torch.tensor([1, 7, 2], dtype=torch.int32)
QNN = {"target": "qnn"}

test_int64_cast = verdicts(
    "int64-cast",
    embedding=fixed(TABLE, INDICES, **QNN),
    small_sum=fixed(lambda x: (x.long() + x.long().neg() * 3).float(), int8(4), forms=ATEN, **QNN),
    index=fixed(lambda x, i: x[i.long()], noise(8), INDICES, forms=ATEN, **QNN),
    with_numbers=fixed(lambda x: (x.long() * 1000 + 7).float(), int8(3, 4), **QNN),
    through_views=fixed(lambda x: x.long().t().unsqueeze(0) > 3, int8(3, 4), **QNN),
    must_stay_a_copy=fixed(lambda x: x.long().view(-1).int(), INDICES, **QNN),
    overflows=kept(lambda x: (x.long() * 1_000_000_000).float(), int8(4), **QNN),
    any_float=kept(lambda x: (x.long() + 1).float(), torch.tensor([3e9]), forms=ATEN, **QNN),
    nan_survives_a_clamp=kept(lambda x: x.clamp(0, 9).long() > 3, ROWS, forms=ATEN, **QNN),
    large_scalar=kept(lambda x: x.long() < 2**40, int8(4), forms=ATEN, **QNN),
    reader_needs_int64=kept(lambda x, i: x.gather(0, i.long()), noise(8), INDICES, **QNN),
    reaches_an_output=kept(lambda x: x.long() + 1, int8(4), forms=ATEN, **QNN),
    is_the_output=silent(lambda x: x.long(), int8(4), forms=ATEN, **QNN),
    other_target=silent(TABLE, INDICES, forms=ATEN),
)


def test_unproven_narrowing_needs_opting_in():
    path = saved(lambda x: (x.long() + 1).float(), ROWS)
    assert only("int64-cast", path, "--target", "qnn")["fix"] == {"safety": "unsafe"}
    assert not rules(path, "--target", "qnn", *FIX, "--extend-safe-fixes", "int64-cast")
    assert_identical(load(path).module()(ROWS), (ROWS.int() + 1).float())


def test_an_exact_round_trip_leaves_no_cast():
    path = saved(lambda x: x.sin().double().float().cos(), ROWS)
    assert not rules(path, *FIX)
    assert operators(path) == ["sin", "cos"]


def every_value(dtype):
    kind = getattr(torch, dtype.name)
    if kind is torch.bool:
        return torch.tensor([False, True])
    return torch.arange(2**dtype.bits).to({8: torch.uint8, 16: torch.int16}[dtype.bits]).view(kind)


REAL = [dtype for dtype in dtypes.BY_NAME.values() if dtype.kind != "other"]


@pytest.mark.parametrize("small", [dtype for dtype in REAL if dtype.bits <= 16], ids=repr)
def test_containment_agrees_with_casting_every_value(small):
    values = every_value(small)
    for other in REAL:
        exact, cast = values.double(), values.to(getattr(torch, other.name)).double()
        same = (exact == cast) & (exact.signbit() == cast.signbit()) | exact.isnan() & cast.isnan()
        assert other.holds(small) == bool(same.all()), other


@pytest.mark.parametrize("small", [dtype for dtype in REAL if dtype.bits <= 16], ids=repr)
def test_no_chain_that_the_rule_merges_changes_a_result(small):
    values, merged = every_value(small), 0
    for middle, result in itertools.product(REAL, REAL):
        chain = f"""
            input %x: {small}[3]
            %y: {middle}[3] = aten._to_copy.default(%x, dtype={middle})
            %z: {result}[3] = aten._to_copy.default(%y, dtype={result})
            return %z
        """
        if matches("cast-chain", chain, target="portable"):
            last, merged = getattr(torch, result.name), merged + 1
            chained = values.to(getattr(torch, middle.name)).to(last)
            assert_identical(chained.double(), values.to(last).double())
    assert merged >= 5


def test_nearest_rounds_as_torch_does():
    numbers = (noise(2000) * 10 ** (noise(2001)[1:] * 8)).tolist()
    for dtype in (dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32):
        expected = torch.tensor(numbers).to(getattr(torch, dtype.name)).tolist()
        assert [dtype.nearest(number) for number in numbers] == expected
