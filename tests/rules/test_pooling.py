import itertools

import torch
import torch.nn.functional as F
from torch.export import Dim

from cases import fixed, kept, silent, verdicts
from edgelint_passes.analysis.pools import Window
from exports import NEG_INF, dequantize, dynamic, int8, noise, quantize, saved
from helpers import FIX, only, operators, rules

IMAGE, NEGATIVE, INTEGERS = noise(1, 3, 6, 6), -noise(1, 2, 5, 5).abs() - 1, int8(1, 2, 5, 5)
ATEN, EDGE = ["aten"], ["edge"]
LOWEST = (-128 - 3) * 0.05
ANY_SIZE = dynamic({2: Dim.AUTO, 3: Dim.AUTO}) | {"also": [(noise(1, 3, 9, 11),)]}


def pad(x, amount=1, value=NEG_INF):
    return F.pad(x, (amount,) * 4, value=value)


def pool(x, *arguments, **options):
    return F.max_pool2d(x, *(arguments or (3, 2)), **options)


def quantized(value=LOWEST, scale=0.05, low=-128):
    def model(a):
        padded = quantize(pad(dequantize(a, low=low), value=value), scale, low=low)
        return quantize(pool(dequantize(padded, scale, low=low)))

    return model


def written_after_the_relu(x):
    y = x.relu()
    y[0].sub_(5)
    return pool(pad(y, value=0.0))


def written_after_the_pad(x):
    padded = pad(x)
    x.add_(1)
    return pool(padded)


test_unfused_pad_maxpool = verdicts(
    "unfused-pad-maxpool",
    negative_infinity=fixed(lambda x: pool(pad(x)), NEGATIVE),
    default_stride=fixed(lambda x: pool(pad(x), 2), IMAGE),
    keyword_arguments=fixed(lambda x: torch.ops.aten.max_pool2d(pad(x), [3], dilation=[2]), IMAGE),
    zero_after_relu=fixed(lambda x: pool(pad(x.relu(), value=0.0)), IMAGE.clone().requires_grad_()),
    zero_after_relu6_in_place=fixed(
        lambda x: pool(F.pad(F.relu6(x * 2, True), [1] * 4)), IMAGE, forms=ATEN
    ),
    zero_after_dropout=fixed(
        lambda x: pool(F.pad(F.dropout(x.relu(), 0.5, False), [1] * 4)), IMAGE, forms=ATEN
    ),
    adds_to_the_pools_own=fixed(lambda x: pool(pad(x), 5, 1, 1), IMAGE),
    width_only=fixed(lambda x: pool(F.pad(x, (1, 1), value=NEG_INF)), IMAGE, forms=ATEN),
    one_dimension=fixed(
        lambda x: F.max_pool1d(F.pad(x, (1, 1), value=NEG_INF), 3), noise(1, 2, 7), forms=ATEN
    ),
    three_dimensions=fixed(
        lambda x: F.max_pool3d(F.pad(x, [1] * 6, value=NEG_INF), 3), noise(1, 2, 4, 4, 4)
    ),
    channels_last=fixed(
        lambda x: pool(pad(x)), IMAGE.to(memory_format=torch.channels_last), forms=ATEN
    ),
    ceil_mode_that_holds=fixed(lambda x: pool(pad(x), ceil_mode=True), NEGATIVE, forms=ATEN),
    pad_has_another_reader=fixed(lambda x: (pool(y := pad(x)), y.sin()), IMAGE, forms=ATEN),
    any_size=fixed(lambda x: pool(pad(x)), IMAGE, **ANY_SIZE),
    lowest_code=fixed(quantized(), INTEGERS),
    below_the_lowest_code=fixed(quantized(-100.0), INTEGERS, forms=ATEN),
    zero_on_negatives=silent(lambda x: pool(pad(x, value=0.0), 3, 1), NEGATIVE),
    scalar_wraps=silent(
        lambda a: pool(pad(torch.minimum(a.relu(), torch.tensor(200)).float(), value=0.0)), INTEGERS
    ),
    fill_is_truncated=silent(
        lambda a: pool(pad(a.clamp(min=1).masked_fill(a > 5, 0.9).float(), value=0.5)), INTEGERS
    ),
    sign_of_zero_shows=silent(lambda x: 1 / pool(pad(x.relu(), value=0.0)), IMAGE),
    sign_of_zero_is_lost=fixed(
        lambda x: 1 / (pool(pad(x.relu(), value=0.0)) + 1), IMAGE, forms=ATEN
    ),
    nan=silent(lambda x: pool(pad(x.relu(), value=float("nan"))), IMAGE, forms=ATEN),
    relu_is_overwritten=silent(written_after_the_relu, IMAGE, forms=ATEN),
    source_is_overwritten=silent(written_after_the_pad, IMAGE, forms=ATEN),
    tie_takes_a_gradient=silent(
        lambda x: pool(pad(x.clamp(min=0), value=0.0)), (IMAGE * 0).requires_grad_(), forms=ATEN
    ),
    ceil_mode_shrinks=silent(lambda x: pool(pad(x), 3, 3, ceil_mode=True), NEGATIVE),
    ceil_mode_at_some_size=silent(
        lambda x: pool(pad(x), 3, 3, ceil_mode=True), IMAGE, forms=ATEN, **ANY_SIZE
    ),
    indices_are_read=silent(lambda x: pool(pad(x), return_indices=True), NEGATIVE),
    more_than_half=silent(lambda x: pool(pad(x, 2)), IMAGE, forms=ATEN),
    asymmetric=silent(lambda x: pool(F.pad(x, (0, 1, 0, 1), value=NEG_INF)), IMAGE, forms=ATEN),
    pads_channels=silent(lambda x: pool(F.pad(x, [1] * 6, value=NEG_INF)), IMAGE, forms=ATEN),
    crops=silent(lambda x: pool(pad(x, -1)), IMAGE, forms=ATEN),
    reflects=silent(lambda x: pool(F.pad(x.relu(), [1] * 4, "reflect")), IMAGE, forms=ATEN),
    window_misses_the_input=silent(
        lambda x: pool(pad(x.relu(), value=0.0), 2, 1, dilation=3), noise(1, 1, 2, 2), forms=ATEN
    ),
    zero_point_is_no_floor=silent(quantized(0.0), INTEGERS, forms=ATEN),
    requantizes=silent(quantized(scale=0.1), INTEGERS, forms=ATEN),
    clamps_a_code=silent(quantized(low=-127), INTEGERS, forms=ATEN),
    on_qnn=silent(lambda x: pool(pad(x)), NEGATIVE, target="qnn"),
)

QNN = {"target": "qnn"}

test_padded_maxpool = verdicts(
    "padded-maxpool",
    edge=fixed(lambda x: pool(x, 3, 2, 1), NEGATIVE, forms=EDGE, **QNN),
    uneven=fixed(lambda x: pool(x, (3, 5), 1, (0, 2)), IMAGE, forms=EDGE, **QNN),
    any_size=fixed(lambda x: pool(x, 3, 2, 1), IMAGE, forms=EDGE, **ANY_SIZE, **QNN),
    quantized=fixed(lambda a: quantize(pool(dequantize(a), 3, 2, 1)), INTEGERS, **QNN),
    quantized_at_any_size=fixed(
        lambda x: quantize(pool(dequantize(quantize(x)), 3, 2, 1)), IMAGE, **ANY_SIZE, **QNN
    ),
    before_calibration=kept(lambda x: pool(x, 3, 2, 1), NEGATIVE, forms=["aten", "core"], **QNN),
    indices_are_read=kept(
        lambda x: pool(x, 3, 2, 1, return_indices=True), NEGATIVE, forms=EDGE, **QNN
    ),
    ceil_mode_grows=kept(lambda x: pool(x, 3, 3, 1, ceil_mode=True), NEGATIVE, forms=EDGE, **QNN),
    after_relu=silent(lambda x: pool(x.relu(), 3, 2, 1), IMAGE, **QNN),
    after_a_quantized_relu=silent(
        lambda a: pool(dequantize(quantize(dequantize(a).relu(), 0.1, -128), 0.1, -128), 3, 2, 1),
        INTEGERS,
        forms=ATEN,
        **QNN,
    ),
    already_split=silent(lambda x: pool(pad(x)), NEGATIVE, **QNN),
    other_target=silent(lambda x: pool(x, 3, 2, 1), NEGATIVE, forms=ATEN),
)


def test_splitting_before_calibration_needs_opting_in():
    path = saved(lambda x: pool(x, 3, 2, 1), NEGATIVE)
    assert only("padded-maxpool", path, "--target", "qnn")["fix"] == {"safety": "unsafe"}
    assert not rules(path, "--target", "qnn", *FIX, "--unsafe-fixes")
    assert operators(path) == ["constant_pad_nd", "max_pool2d"]


def test_window_counts_are_torchs():
    for kernel, stride, dilation, ceil_mode, size in itertools.product(
        (1, 2, 3, 5), (1, 2, 3, 4), (1, 2), (False, True), range(9, 14)
    ):
        for padding in range(kernel // 2 + 1):
            pooled = F.max_pool1d(
                torch.zeros(1, size), kernel, stride, padding, dilation, ceil_mode
            )
            assert (
                Window(kernel, stride, padding, dilation, ceil_mode).count(size) == pooled.shape[1]
            )
