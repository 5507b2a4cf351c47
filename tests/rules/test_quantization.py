import json

import pytest
import torch
from torch.export import Dim

from cases import fixed, kept, silent, verdicts
from exports import (
    DECOMPOSED,
    FORMS,
    QD,
    Function,
    assert_metadata_is_right,
    dequantize,
    dynamic,
    int8,
    load,
    noise,
    quantize,
    saved,
)
from helpers import FIX, edgelint, findings, members, operators, report, rules

ARM = {"target": "ethos-u", "forms": DECOMPOSED}
A, B, ROWS = int8(2, 3, 4, 5), int8(2, 3, 5, 6), noise(3, 4)


def product(a, b):
    return quantize(dequantize(a) @ dequantize(b, 0.02, -1), 0.2)


def squared(a):
    x = dequantize(a)
    return quantize(x @ x, 0.4)


def other_readers(a, b):
    x = dequantize(a)
    y = x @ dequantize(b)
    return quantize(y, 0.2), quantize(y, 0.4), y.sin(), x.cos()


def per_channel(a, b):
    x = QD.dequantize_per_channel(a, torch.tensor([0.1, 0.2]), None, 0, -128, 127, torch.int8)
    return quantize(x @ dequantize(b))


test_matmul_qdq_layout = verdicts(
    "matmul-qdq-layout",
    batched=fixed(product, A, B, **ARM),
    squared=fixed(squared, int8(2, 2, 4, 4), **ARM),
    flattened=fixed(product, int8(2, 4, 5), int8(5, 6), **ARM),
    broadcast_and_copied=fixed(product, A, int8(1, 3, 5, 6), **ARM),
    broadcast_in_place=fixed(product, int8(3, 4, 5), int8(1, 5, 6), **ARM),
    transposed_codes=fixed(lambda a, b: product(a, b.mT), A, int8(2, 3, 6, 5), **ARM),
    transposed_floats=fixed(
        lambda a, b: quantize((dequantize(a) @ dequantize(b).mT).mT), A, int8(2, 3, 6, 5), **ARM
    ),
    linear=silent(
        Function(lambda m, a: quantize(dequantize(a) @ dequantize(m.codes).t()), codes=int8(6, 5)),
        A,
        **ARM,
    ),
    other_readers=fixed(other_readers, A, B, **ARM),
    dynamic_batch=fixed(
        product,
        A,
        B,
        also=[(int8(4, 3, 4, 5), int8(4, 3, 5, 6))],
        **dynamic({0: Dim.AUTO}, {0: Dim.AUTO}),
        **ARM,
    ),
    on_qnn=fixed(product, A, B, target="qnn", forms=["edge"]),
    without_a_target=kept(product, int8(2, 4, 5), int8(5, 6), forms=DECOMPOSED),
    on_xnnpack=silent(product, A, B, target="xnnpack", forms=["edge"]),
    already_tight=silent(product, int8(4, 5), int8(5, 6), **ARM),
    one_float_operand=silent(lambda a, b: quantize(dequantize(a) @ b), A, B.float(), **ARM),
    per_channel=silent(per_channel, A, B, **ARM),
)


def float_io(x):
    return dequantize(quantize(dequantize(quantize(x)).relu(), 0.03, -7), 0.03, -7)


test_float_io = verdicts(
    "float-io",
    both_sides=kept(float_io, ROWS, target="ethos-u"),
    integer_already=silent(lambda a: quantize(dequantize(a).relu()), int8(3, 4), forms=["aten"]),
    only_weights_are_quantized=silent(
        lambda x, w: x @ dequantize(w), ROWS, int8(4, 2), forms=["aten"]
    ),
)


def test_the_move_leaves_the_product_between_its_conversions():
    path = saved(product, A, B, form="core")
    assert rules(path, "--target", "ethos-u", *FIX) == {"quantizer-mismatch"}
    dq, q = "dequantize_per_tensor", "quantize_per_tensor"
    assert operators(path) == ["view", dq, "view", dq, "bmm", q, "view"]


@pytest.mark.parametrize("form", FORMS)
def test_float_io_makes_the_boundary_integer_and_records_it(form):
    path = saved(lambda n, x: (n + 1, float_io(x)), torch.tensor(1), ROWS, form=form)
    run = edgelint(path, *FIX, "--extend-safe-fixes", "float-io")
    assert "input 1 (inputs_1) is now int8, with scale 0.05 and zero point 3" in run.out
    assert "with scale 0.03 and zero point -7" in run.out
    assert "float-io" not in rules(path)

    program = load(path)
    arguments, _ = program.example_inputs
    assert torch.equal(arguments[1], quantize(ROWS))
    assert torch.equal(dequantize(program.module()(*arguments)[1], 0.03, -7), float_io(ROWS))
    (record,) = (data for name, data in members(path).items() if name.endswith("/edgelint-io.json"))
    limits = {"index": 1, "quant_min": -128, "quant_max": 127, "dtype": "int8"}
    recorded = json.loads(record)
    (taken,), (given,) = recorded["programs"]["model"].values()
    assert recorded["version"] == 1
    assert taken == {"name": "inputs_1", "scale": 0.05, "zero_point": 3, **limits}
    assert given == {"name": given["name"], "scale": 0.03, "zero_point": -7, **limits}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.usefixtures("shared_worker")
def test_float_io_reaches_through_views(form):
    def model(x):
        return float_io(x.view(2, 6).unsqueeze(0)).squeeze(0).t()

    path = saved(model, ROWS, form=form)
    assert report(path, "--fix", "--extend-safe-fixes", "float-io", "--select", "float-io")[
        "models"
    ][0]["fixed"] == {"float-io": 2}
    program, integers = load(path), quantize(ROWS)
    assert torch.equal(dequantize(program.module()(integers), 0.03, -7), model(ROWS))
    assert_metadata_is_right(program, (integers,))


@pytest.mark.parametrize(
    "outputs", [lambda y: (y, y), lambda y: (y, y.sin()), lambda y: (y.t(), y.sin())]
)
def test_a_view_that_is_also_needed_as_a_float_has_no_fix(outputs):
    path = saved(lambda a: outputs(dequantize(a + 1).view(2, 6)), int8(3, 4))
    assert {finding["fix"] for finding in findings(path, "--select", "float-io")} == {None}


def test_float_io_is_deterministic():
    first = saved(float_io, ROWS)
    second = first.with_name("second.pt2")
    second.write_bytes(first.read_bytes())
    assert not rules(first, second, *FIX, "--unsafe-fixes")
    assert first.read_bytes() == second.read_bytes()


def test_an_input_that_is_also_read_as_a_float_has_no_fix():
    path = saved(lambda x: quantize(dequantize(quantize(x)) + x), ROWS)
    assert [finding["fix"] for finding in findings(path, "--select", "float-io")] == [None]


def test_float_io_is_a_warning_only_on_ethos_u():
    path = saved(float_io, ROWS)
    assert (edgelint(path).code, edgelint(path, "--target", "ethos-u").code) == (0, 1)
