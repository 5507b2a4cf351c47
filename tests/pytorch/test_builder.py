"""Random programs from the builder, written to a file and to FX, and held against torch's types."""

import random
from unittest.mock import Mock

import pytest
import torch
from torch.export import Dim

from edgelint.pytorch import transform_passes
from edgelint_passes.analysis.analysed_graph import AnalysedGraph
from edgelint_passes.editing.builder import Builder
from edgelint_passes.editing.edits import SetArgument
from edgelint_passes.editing.fix import Fix
from edgelint_passes.ir import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT32,
    INT64,
    UINT8,
    Op,
    Quantization,
    TensorType,
    inference,
    sizes,
)
from edgelint_passes.ir.inference import CannotBuildError
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.rules.catalogue import RULES
from exports import (
    FORMS,
    assert_identical,
    assert_metadata_is_right,
    dynamic,
    export,
    load,
    noise,
    save,
)
from helpers import FIX, edgelint, report

DTYPES = [FLOAT32, FLOAT32, FLOAT16, FLOAT64, INT32, INT64, INT8, UINT8, BOOL]


def random_step(build, x, y, draw):
    rank, dim = len(x.shape), draw.randrange(len(x.shape))
    size, is_float = x.shape[dim], x.dtype is FLOAT32
    order = draw.sample(range(rank), rank)
    merged = [*x.shape[:dim], sizes.product(x.shape[dim : dim + 2]), *x.shape[dim + 2 :]]
    steps = [
        lambda: build.view(x, merged),
        lambda: build.permute(x, order),
        lambda: build.permute(x, order),
        lambda: build.expand(x, [3 if size == 1 else size for size in x.shape]),
        lambda: build.clone(x),
        lambda: build.cast(x, draw.choice(DTYPES)),
        lambda: build.cat([x, x], dim),
        lambda: build.pad(x, [1, 2], 0),
        lambda: build.compare(draw.choice([Op.LE, Op.EQ]), x, draw.choice([y, 1])),
        lambda: build.where(build.logical_not(x), x, y),
        lambda: build.any(build.logical_not(x), dim),
        lambda: draw.choice([build.add, build.mul])(x, draw.choice([y, y, 2, 0.5])),
        lambda: build.mul(x, build.full([], 2, draw.choice(DTYPES))),
        lambda: build.div(x, 3),
        lambda: build.add(x, build.arange(x.shape[-1])),
    ]
    if rank < 5:
        steps.append(lambda: build.view(x, [*x.shape[:dim], 1, *x.shape[dim:]]))
    if isinstance(size, int) and size > 1:
        steps.append(lambda: build.slice(x, dim, 1, size - 1))
        steps.append(lambda: draw.choice(build.split(x, [1, size - 1], dim)))
    if is_float:
        steps += [
            lambda: build.softmax(x),
            lambda: build.unary(Op.TANH, build.sub(x, 1)),
            lambda: build.gelu(x, "tanh"),
            lambda: build.mean(x, [dim]),
            lambda: draw.choice(build.max(x, dim)),
            lambda: build.quantize(x, Quantization(0.1, 0, -128, 127, INT8)),
            lambda: build.linear(x, build.full([2, x.shape[-1]], 1, FLOAT32)),
        ]
    if is_float and rank == 3:
        steps.append(lambda: build.bmm(x, build.permute(x, [0, 2, 1])))
    return draw.choice(steps)()


def grow(seed):
    """A check whose fix puts a random program, and all of its values, before a `stack` of sums."""

    def check(node, graph):
        if node.is_new or node.args["tensors"][0].producer:
            return None
        draw, build, values = (
            random.Random(seed),
            Builder(node, graph),
            node.inputs[:1],
        )
        while len(values) < 14:
            made = len(build.nodes)
            try:
                values.append(
                    random_step(build, draw.choice(values[-3:]), draw.choice(values), draw)
                )
            except ValueError:  # such as shapes that do not broadcast
                del build.nodes[made:]
        result = build.clone(values[0])
        for value in values[1:]:
            number = build.mean(build.cast(value, FLOAT32), range(len(value.shape)))
            result = build.add(result, build.view(number, [1]))
        edits = [*build.insert(before=node), SetArgument(node, "tensors", [result, result])]
        return RULES["noop-alias"].match(node, "", Fix.safe(edits))

    return check


@pytest.mark.parametrize("seed", range(45))
def test_inferred_types_are_torchs(seed, monkeypatch):
    monkeypatch.setattr(RULES["noop-alias"], "roots", (Op.CAT,))
    monkeypatch.setattr(RULES["noop-alias"], "check", grow(seed))
    x, is_dynamic = noise(5, 3, 4), seed % 2
    options = dynamic({0: Dim("rows", min=2, max=9)}) if is_dynamic else {}
    program = export(lambda x: torch.cat([x, x]), x, form=FORMS[seed % 3], **options)
    path = save(program)
    assert report(path, *FIX, "--select", "noop-alias", "--target", "portable")["models"][0][
        "fixed"
    ] == {"noop-alias": 1}
    # The file holds the inferred types. FX works out its own, and has to compute the same.
    stored, live = (
        load(path),
        transform_passes("portable", select=["noop-alias"])[0](program).exported_program,
    )
    assert_metadata_is_right(stored, (x,))
    for given in (x, noise(7, 3, 4)) if is_dynamic else (x,):
        assert_identical(stored.module()(given), live.module()(given))


def test_sizes_of_one_leave_a_result_channels_last_where_torch_does():
    draw = random.Random(0)

    def shuffled(shape):
        order = draw.sample(range(4), 4)
        return torch.empty_permuted(shape, order)

    def type_of(tensor):
        return TensorType(FLOAT32, tuple(tensor.shape), tensor.stride())

    for _ in range(1000):
        shape = draw.choices([1, 1, 2, 3], k=4)
        x, y, number = shuffled(shape), shuffled(shape), torch.tensor(0.0)
        for real, inferred in [
            (x.relu(), inference.elementwise([type_of(x)], FLOAT32)),
            (x + y, inference.elementwise([type_of(x), type_of(y)], FLOAT32)),
            (x - 1, inference.elementwise([type_of(x), 1], FLOAT32)),
            (x.maximum(number), inference.elementwise([type_of(x), type_of(number)], FLOAT32)),
            (x.half(), inference.empty_like(type_of(x), FLOAT16)),
        ]:
            assert inferred.has_same_strides(type_of(real)), (shape, x.stride())
            assert inferred.suggested_order == type_of(real).suggested_order, (shape, x.stride())


def test_a_result_of_another_type_cannot_replace_a_node():
    program = parse_program(
        "input %x: float32[3]\n%y: float32[3] = aten.sin.default(%x)\nreturn %y"
    )
    (node,) = program.nodes
    build = Builder(node, AnalysedGraph(program.graph, program))
    with pytest.raises(ValueError, match=r"float16\[3\] cannot take the place of float32"):
        build.replace(node, build.cast(node.input, FLOAT16))


def test_a_fix_that_cannot_be_built_costs_only_that_fix(monkeypatch):
    path = save(export(lambda x: x.clone().transpose(0, 1).transpose(1, 2).sin(), noise(2, 3, 4)))
    monkeypatch.setattr(Builder, "permute", Mock(side_effect=CannotBuildError("no such order")))
    result = report(path, *FIX)
    assert [(finding["rule"], finding["fix"]) for finding in result["findings"]] == [
        ("permute-chain", None)
    ]
    assert result["models"][0]["fixed"] == {"noop-clone": 1}
    assert "could not build a fix at transpose_1: no such order" in result["models"][0]["remarks"]


@pytest.mark.parametrize("bug", [TypeError, KeyError, AssertionError, ValueError])
@pytest.mark.parametrize(
    "model", [lambda x: x.transpose(0, 1).transpose(1, 2).sin(), lambda x: x.sort().values]
)
def test_a_bug_in_a_fix_is_not_passed_off_as_no_fix(model, bug, monkeypatch):
    path = save(export(model, noise(2, 3, 4)))
    monkeypatch.setattr(Builder, "replace", Mock(side_effect=bug("planted")))
    run = edgelint(path, "--target", "portable")
    assert (run.code, "edgelint's fault" in run.err, "planted" in run.err) == (2, True, True)
