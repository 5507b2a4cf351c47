"""A .pte that is recovered and lowered the stock way gives the results that it gave."""

import os
import zipfile
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from torch import nn
from torch.export import Dim
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerAxis, PerGroup, quantize_
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from delegated_models import IMAGE, ROWS, images, network, of_rows
from exports import Function, dynamic, export, noise
from helpers import FIX, assert_one_line_error, edgelint, report, slow, third_party
from pte_files import kernel_calls, results, results_in_one_arena, sharing_state, write_stock_pte
from recovered_files import (
    assert_close,
    assert_same_results,
    called,
    lowered_again,
    recovered,
)
from toolchain import quantized

BOTH = pytest.mark.parametrize("target", ["portable", "xnnpack"])


def round_trip(program, target, *calls, share=1e-5):
    """Returns the recovered program. The file that it lowers to has to be no worse."""
    write_stock_pte(program, target)
    again = lowered_again(recovered(), target)
    assert_same_results(again, calls, share)
    assert len(kernel_calls(again)) <= len(kernel_calls("stock.pte"))
    return torch.export.load("recovered.pt2")


def of_kernels(m, x, ids):
    rows = m.norm(m.table(ids)) + x[:, :3].flip(1)
    first, second = rows.split([3, 5], -1)
    best, places = second.topk(2)
    picked = torch.where(first > 0, first.erf(), 0.5).cumsum(1).gather(2, places.clamp(max=2))
    pooled = F.max_pool2d(x[None], 2, return_indices=True)
    counts = torch.arange(8).to(torch.int32) * 2
    return best, picked, *pooled, x.half().float().expand(2, -1, -1, -1), counts, x.sum((0, 1)) / 3


def of_pools(m, x):
    y = m.conv(x)
    pools = F.max_pool2d(y, 3, 2, ceil_mode=True), F.max_pool2d(y, 3, 2, 1, ceil_mode=True)
    return *pools, m.up(y), y.amax(2, True), y.permute(0, 2, 3, 1) + m.shift, y.sum() * 2


FLOAT_MODELS = {
    "kernels": lambda: (
        Function(of_kernels, table=nn.Embedding(9, 8), norm=nn.LayerNorm(8)),
        [ROWS, torch.tensor([[1, 8, 0]] * 3)],
    ),
    "images": lambda: (images(), [IMAGE]),
    "pools": lambda: (
        Function(
            of_pools,
            conv=nn.Conv2d(4, 4, 1),
            up=nn.ConvTranspose2d(4, 6, 2, 2, groups=2),
            shift=nn.Parameter(noise(4)),
        ),
        [IMAGE],
    ),
    "rows": lambda: (Function(of_rows, linear=nn.Linear(8, 8)), [ROWS]),
    "1-D": lambda: (
        Function(
            lambda m, x: m.norm(m.conv(x)).relu(), conv=nn.Conv1d(4, 4, 3), norm=nn.BatchNorm1d(4)
        ),
        [ROWS],
    ),
    "float16": lambda: (network().half(), [IMAGE.half()]),
    "channels-last": lambda: (network()[:5], [IMAGE.to(memory_format=torch.channels_last)]),
}


@BOTH
@pytest.mark.parametrize("name", ["kernels", "images", *slow(*list(FLOAT_MODELS)[2:])])
def test_floats(name, target):
    model, inputs = FLOAT_MODELS[name]()
    share = 5e-3 if name == "float16" else 1e-5
    program = round_trip(export(model, *inputs), target, inputs, share=share)
    in_torch = torch.utils._pytree.tree_leaves(program.module()(*inputs))
    assert_close(in_torch, results("stock.pte", [("forward", inputs)])[0], share)


def test_no_transpose_of_the_delegate_is_left():
    model = Function(lambda m, x, y: m.layers(x) + y, layers=network()[:4])
    inputs = [IMAGE, noise(2, 8, 4, 6)]
    program = round_trip(export(model, *inputs), "xnnpack", inputs)
    layers = ["conv2d.default", "relu.default", "conv2d.default", "hardtanh.default", "add.Tensor"]
    assert called(program) == [f"aten.{name}" for name in layers]
    assert all(weight.is_contiguous() for weight in program.state_dict.values())


def test_a_linear_of_transposed_rows_comes_back_as_a_linear():
    model = Function(lambda m, x: m.linear(x.transpose(0, 1)), linear=nn.Linear(8, 5))
    write_stock_pte(export(model, ROWS))
    assert "aten::bmm" in kernel_calls("stock.pte")
    programs = recovered()
    assert "aten.linear.default" in called(programs["model"])
    assert "aten.bmm.default" not in called(programs["model"])
    assert_same_results(lowered_again(programs, "xnnpack"), [[ROWS]])


@pytest.mark.slow
@BOTH
def test_the_program_can_be_quantized(target):
    write_stock_pte(export(network(), IMAGE), target)
    (program,) = recovered().values()
    in_integers = quantized("xnnpack", program, IMAGE)
    assert sum(x.dtype is torch.int8 and x.dim() > 1 for x in in_integers.state_dict.values()) == 3


def by_pt2e(model, x, **options):
    config = xnnpack.get_symmetric_quantization_config(**options)
    prepared = prepare_pt2e(
        export(model, x).module(), xnnpack.XNNPACKQuantizer().set_global(config)
    )
    prepared(x)
    return torch.export.export(convert_pt2e(prepared), (x,)), x


def in_four_bits(granularity, dtype=torch.float32):
    model, x = mlp(64).to(dtype), noise(2, 3, 64).to(dtype)
    quantize_(model, Int8DynamicActivationIntxWeightConfig(torch.int4, granularity))
    return export(model, x), x


def mlp(width=8):
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 6))


QUANTIZED_MODELS = {
    "per channel": lambda: by_pt2e(network(), IMAGE, is_per_channel=True),
    "4-bit groups": lambda: in_four_bits(PerGroup(32)),
    "dynamic": lambda: by_pt2e(mlp(), ROWS, is_per_channel=True, is_dynamic=True),
    "per tensor": lambda: by_pt2e(network(), IMAGE),
    "rows": lambda: by_pt2e(mlp(), ROWS, is_per_channel=True),
    "1-D": lambda: by_pt2e(nn.Sequential(nn.Conv1d(4, 5, 3), nn.ReLU()), ROWS, is_per_channel=True),
    "dynamic convolution": lambda: by_pt2e(
        nn.Conv2d(4, 5, 3), IMAGE, is_per_channel=True, is_dynamic=True
    ),
    "4-bit rows": lambda: in_four_bits(PerAxis(0)),
    "4-bit groups of float16": lambda: in_four_bits(PerGroup(32), torch.float16),
}


def integer_weights(program):
    tensors = (program.state_dict | program.constants).values()
    found = (x for x in tensors if x.dtype is torch.int8 and x.dim() > 1 and x.any())
    return sorted(x.flatten().tolist() for x in found)


@pytest.mark.parametrize("name", [*list(QUANTIZED_MODELS)[:3], *slow(*list(QUANTIZED_MODELS)[3:])])
def test_a_quantized_model_keeps_its_integers_and_its_scales(name):
    original, x = QUANTIZED_MODELS[name]()
    program = round_trip(original, "xnnpack", [x], [x * -3], share=0)
    assert integer_weights(program) == integer_weights(original.run_decompositions({})) != []


@pytest.mark.parametrize("name", ["rows", *slow("per channel", "dynamic")])
def test_quantized_kernels_come_back_as_layers_that_xnnpack_takes(name):
    original, x = QUANTIZED_MODELS[name]()
    program = round_trip(original, "portable", [x], share=0)
    again = lowered_again({"model": program}, "xnnpack")
    assert_same_results(again, [[x]], share=0.05)
    assert kernel_calls(again) == []


def attend(m, x, mask):
    return F.scaled_dot_product_attention(m.linear(x)[None], x[None], x[None], mask[:, None] > 0)


def of_lengths(shapes):
    return [[noise(*shape) for shape in call] for call in shapes]


LENGTH = Dim("length", min=2, max=80)
DYNAMIC_MODELS = {
    "one length in two inputs": (
        Function(attend, linear=nn.Linear(8, 8)),
        [{1: LENGTH}, {1: LENGTH}],
        of_lengths([[(1, n, 8), (1, n)] for n in (5, 2, 80)]),
    ),
    "a batch": (
        network(),
        [{0: Dim("batch", max=6)}],
        of_lengths([[(n, 4, 6, 8)] for n in (2, 1, 6)]),
    ),
    "a length that follows from another": (
        Function(lambda m, x, y: m.linear(torch.cat([x, x])) + y, linear=nn.Linear(3, 3)),
        [{0: LENGTH}, {0: 2 * LENGTH}],
        of_lengths([[(n, 3), (2 * n, 3)] for n in (4, 3, 80)]),
    ),
    "the sides of an image": (
        network()[:5],
        [{2: Dim.AUTO(min=8, max=40), 3: Dim.AUTO(min=8, max=32)}],
        of_lengths([[(1, 4, *sides)] for sides in ((10, 12), (9, 31), (40, 32))]),
    ),
    "a slice of a table": (
        Function(lambda m, x: x + m.table[: x.shape[0]], table=nn.Parameter(noise(80, 3))),
        [{0: Dim.AUTO(max=80)}],
        of_lengths([[(n, 3)] for n in (4, 1, 80)]),
    ),
}


@BOTH
@pytest.mark.parametrize("name", [next(iter(DYNAMIC_MODELS)), *slow(*list(DYNAMIC_MODELS)[1:])])
def test_dynamic_sizes_keep_their_bounds(name, target):
    model, dims, calls = DYNAMIC_MODELS[name]
    options = dynamic(*dims) if isinstance(model, Function) else {"dynamic_shapes": dims}
    original = export(model, *calls[0], **options)
    program = round_trip(original, target, *calls)
    assert bounds_of(program) == bounds_of(original)


def bounds_of(program):
    names = program.graph_signature.user_inputs
    shapes = (node.meta["val"].shape for node in program.graph.nodes if node.name in names)
    return [
        [
            n if type(n) is int else f"up to {n.node.shape_env.bound_sympy(n.node.expr).upper}"
            for n in shape
        ]
        for shape in shapes
    ]


def test_a_size_that_depends_on_the_data():
    def forward(x, count):
        rows = count.item()
        torch._check(rows >= 1)
        torch._check(rows <= 3)
        return x[:rows].sin() * 2, x[-rows:] + 1, x.narrow(1, rows, 1) * 3

    calls = [[ROWS, torch.tensor(n)] for n in (2, 1, 3)]
    round_trip(export(Function(forward), *calls[0]), "portable", *calls)


def accumulate(m, x):
    before = m.total.view(-1).unsqueeze(0) * 2
    m.total.add_(m.linear(x))
    x.mul_(2)
    return before, m.total.sum()


@BOTH
def test_state_keeps_its_name_and_its_first_values(target):
    first = noise(3, 4, 8) + 1
    model = Function(accumulate, linear=nn.Linear(8, 8).requires_grad_(False), total=first.clone())
    options = {
        "passes": [InitializedMutableBufferPass(["total"])],
        "emit_mutable_buffer_names": True,
    }
    write_stock_pte(export(model, ROWS.clone()), target, **options)
    programs = recovered()
    torch.testing.assert_close(programs["model"].state_dict["total"], first, rtol=0, atol=0)
    assert_same_results(lowered_again(programs, target, **options), [[ROWS], [-ROWS], [ROWS]])


def methods_with_one_table():
    layers = {"table": nn.Linear(128, 128).requires_grad_(False), "last": torch.zeros(2, 128)}
    x, write = noise(2, 128), lambda m, x: m.last.copy_(m.table(x)).sum()
    return x, {
        "encode": export(Function(write, **layers), x),
        "decode": export(Function(lambda m, x: m.table(x + m.last), **layers), x),
        "peek": export(Function(lambda m: m.last.view(-1) + 0, **layers)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("is_named", [True, False])
def test_methods_share_their_state_and_one_copy_of_a_weight(is_named, shared_worker):
    x, methods = methods_with_one_table()
    constants = {"version": 3, "name": "tiny", "ids": [1, 2.5, True], "mean": torch.arange(3.0)}
    write_stock_pte(methods, "xnnpack", constants, **sharing_state(is_named))
    run = edgelint("recover", "stock.pte", "-o", "model.pt2")
    assert run.code == 0 and "share_mutable_buffers=True" in run.out
    sizes = [member.file_size for member in zipfile.ZipFile("model.pt2").infolist()]
    assert sizes.count(128 * 128 * 4) == 1
    programs = torch.export.pt2_archive._package.load_pt2("model.pt2").exported_programs
    found = {name: programs.pop(name).module()() for name in constants}
    assert bytes(found.pop("name").tolist()) == constants.pop("name").encode()
    assert_close(list(found.values()), list(constants.values()))
    again = lowered_again(programs, "xnnpack", **sharing_state())
    calls = [
        ("peek", []),
        ("encode", [x]),
        ("decode", [-x]),
        ("peek", []),
        ("encode", [-x]),
        ("peek", []),
    ]
    assert_same_results(again, calls, run=results_in_one_arena)
    assert report("model.pt2", *FIX, "--rounding-fixes")["errors"] == []


def test_weights_of_two_dtypes_with_the_same_bytes_stay_apart(shared_worker):
    def method(dtype):
        table = nn.Parameter(torch.zeros(2**13, dtype=dtype), requires_grad=False)
        return export(Function(lambda m, x: m.table[x], table=table), torch.tensor([1]))

    write_stock_pte({"floats": method(torch.float32), "integers": method(torch.int32)})
    assert edgelint("recover", "stock.pte", "-o", "model.pt2").code == 0
    programs = torch.export.pt2_archive._package.load_pt2("model.pt2").exported_programs
    found = {name: p.module()(torch.tensor([1])).dtype for name, p in programs.items()}
    assert found == {"floats": torch.float32, "integers": torch.int32}
    members = zipfile.ZipFile("model.pt2").infolist()
    assert sum(member.file_size == 4 * 2**13 for member in members) == 2


def tied():
    table, head = nn.Embedding(256, 32), nn.Linear(32, 256, bias=False)
    head.weight = table.weight
    return nn.Sequential(table, head), torch.tensor([[3, 255]])


def test_a_weight_that_the_file_has_twice_is_stored_once():
    model, ids = tied()
    program = round_trip(export(model, ids), "xnnpack", [ids])
    assert [weight.shape for weight in program.state_dict.values()] == [(256, 32)]


def test_layers_with_equal_biases_get_one_each():
    model = mlp(6)
    for layer in model[::2]:
        nn.init.zeros_(layer.bias)
    write_stock_pte(export(model, noise(2, 6)), "portable")
    assert_same_results(lowered_again(recovered(), "xnnpack"), [[noise(2, 6)]])


def test_weights_come_from_a_ptd_under_their_names():
    model = mlp()
    write_stock_pte(export(model, ROWS), "portable", external_constants=True)
    torch.testing.assert_close(dict(recovered()["model"].state_dict), dict(model.state_dict()))
    os.remove("_default_external_constant.ptd")
    assert_one_line_error(edgelint("recover", "stock.pte", "-o", "out.pt2"), "stock.pte", ".ptd")


def gated(m, x, gate):
    def inner(x):
        return torch.cond(x.sum() > 0, lambda x: x.view(12, 8).sin().view(x.shape), torch.cos, [x])

    first, second = torch.cond(
        gate > 0, lambda x: (inner(x), x * m.gain), lambda x: (x.exp(), -x), [x + 1]
    )
    return m.linear(first) + second


@pytest.mark.slow
@BOTH
def test_branches(target):
    model = Function(gated, linear=nn.Linear(8, 8), gain=nn.Parameter(noise(8)))
    calls = [[x, torch.tensor(gate)] for x in (ROWS, -ROWS - 2) for gate in (1.0, -1.0)]
    program = round_trip(export(model, *calls[0]), target, *calls)
    assert called(program).count("cond") == 2


def test_a_file_that_was_fixed_in_place():
    model, x, mask = Function(attend, linear=nn.Linear(8, 8)), noise(1, 48, 8), torch.ones(1, 48)
    write_stock_pte(export(model, x, mask), "xnnpack")
    assert "softmax-guard" in report("stock.pte", *FIX, "--rounding-fixes")["models"][0]["fixed"]
    assert "jump_if_false" in edgelint("show", "stock.pte").out
    assert_same_results(lowered_again(recovered(), "xnnpack"), [[x, mask], [x, mask * 0]])


def decode(m, x, position):
    start = position.item()
    torch._check(start >= 0)
    torch._check(start < 15)
    torch.ops.llama.update_cache(x, m.keys, start)
    torch.ops.llama.update_cache(-x, m.values, start)
    return torch.ops.llama.custom_sdpa(x, m.keys, m.values, start, None, 0.0, True)


def test_the_operators_of_export_llm():
    model = Function(decode, keys=torch.zeros(1, 16, 2, 8), values=torch.zeros(1, 16, 2, 8))
    calls = [[noise(1, 1, 2, 8) * (n + 1), torch.tensor([n])] for n in range(4)]
    round_trip(export(model, *calls[0]), "portable", *calls)


def test_stack_frames_survive_and_no_others_are_added():
    write_stock_pte(export(Function(of_rows, linear=nn.Linear(8, 8)), ROWS), emit_stacktrace=True)
    traces = [node.meta.get("stack_trace", "") for node in recovered()["model"].graph.nodes]
    assert any("exports.py" in trace and "self.function(" in trace for trace in traces)
    write_stock_pte(export(mlp(), ROWS))
    assert not any(node.meta.get("stack_trace") for node in recovered()["model"].graph.nodes)
    assert b"recover/" not in Path("recovered.pt2").read_bytes()


def test_a_name_from_the_file_is_never_pasted_into_source():
    name = "x" * 32
    model = Function(lambda m, x: x * getattr(m, name), **{name: nn.Parameter(noise(8))})
    write_stock_pte(export(model, ROWS), external_constants=True)
    hostile = b"a;open('ran','w');self.b".ljust(32, b"b")
    for file in [Path("stock.pte"), *Path().glob("*.ptd")]:
        file.write_bytes(file.read_bytes().replace(name.encode(), hostile))
    (program,) = recovered().values()
    assert list(program.state_dict) == ["weight_0"]
    assert_close([program.module()(ROWS)], [model(ROWS).detach()])
    assert not Path("ran").exists()


def mapped(x):
    return torch._higher_order_ops.map(lambda row: row.sin(), x)


def test_what_cannot_be_rebuilt_is_named_and_leaves_no_file():
    def refused(path, *words):
        assert_one_line_error(edgelint("recover", path, "-o", "out.pt2"), path, *words)
        assert not Path("out.pt2").exists()

    write_stock_pte(export(Function(mapped), ROWS))
    refused("stock.pte", "forward has a loop")
    stock = write_stock_pte(export(lambda x: x.erf().sin(), ROWS), "xnnpack").buffer
    Path("other.pte").write_bytes(stock.replace(b"XnnpackBackend", b"MysteryBackend"))
    refused("other.pte", "MysteryBackend")
    Path("custom.pte").write_bytes(stock.replace(b"aten::erf", b"mine::erf"))
    refused("custom.pte", "the custom kernel mine::erf")
    refused(third_party("keyword-spotting.pte"), "cortex_m::")


def test_an_output_is_replaced_and_never_the_input(model):
    stock = write_stock_pte(export(mlp(), ROWS)).buffer
    os.link("stock.pte", "linked.pt2")
    os.symlink("stock.pte", "pointing.pt2")
    for output in ("stock.pte", "linked.pt2", "pointing.pt2", "other.ptd"):
        assert_one_line_error(edgelint("recover", "stock.pte", "-o", output), output)
    assert Path("stock.pte").read_bytes() == stock
    assert_one_line_error(edgelint("recover", model, "-o", "out.pt2"), "no .pte")
    assert edgelint("recover", "stock.pte", "-o", model).code == 0
    assert "aten.linear.default" in called(torch.export.load(model))
    assert not list(Path().glob(".*tmp"))
