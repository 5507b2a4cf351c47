"""A fixed .pte beside the stock one, on the real runtime."""

import copy
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    deserialize_from_flatbuffer_to_bundled_program,
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.exir.schema import EValue
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim

from exports import (
    NEG_INF,
    Function,
    assert_identical,
    dequantize,
    dynamic,
    export,
    noise,
    quantize,
    save,
)
from helpers import FIX, findings, only, report, third_party
from pte_files import (
    assert_promises_hold,
    fixed_copy,
    kernel_calls,
    loaded,
    plans_of,
    results,
    write_stock_pte,
)

X, IMAGE, ROUNDING = noise(4, 16), noise(1, 3, 8, 8), "--rounding-fixes"
ROWS = dynamic({0: Dim("rows", max=9)})


def read_much_later(x):
    kept = x.sin().view(8, 8).clone().view(4, 16)
    for _ in range(4):
        x = x.cos() * x
    return x + kept


FIXES = {
    "noop-clone": read_much_later,
    "cast-chain": lambda x: x.half().double().float(),
    "unfused-pad-maxpool": lambda x: F.max_pool2d(F.pad(x[None], [1] * 4, value=NEG_INF), 3, 2),
    "qdq-round-trip": lambda x: dequantize(quantize(dequantize(quantize(x)))),
    "noop-shape": lambda x: x.sin().expand(4, 16).cos(),
    "noop-alias": lambda x: torch.ops.aten.alias(x.sin()).cos(),
    "identity-arithmetic": lambda x: (x.sin() * 1.0).cos(),
    "view-chain": lambda x: x.sin().unsqueeze(1).view(8, 8).unsqueeze(0).cos(),
    "permute-chain": lambda x: x.view(4, 2, 8).transpose(0, 1).transpose(1, 2).sin(),
    "repeated-computation": lambda x: x.erf() * x.erf().cos(),
}


@pytest.mark.parametrize("rule", FIXES)
def test_a_safe_fix_saves_a_kernel_and_changes_no_bit(rule):
    # In a bare chain the arena has no room for the output but on the input.
    write_stock_pte(export(lambda x: (FIXES[rule](x), x.tan()), X))
    assert rule in fixed_copy()
    assert len(kernel_calls("fixed.pte")) < len(kernel_calls("stock.pte"))
    assert_promises_hold([X], [X * -3])


def test_a_quantized_product_comes_to_touch_its_conversions():
    def model(x):
        integers = quantize(x)
        return quantize(dequantize(integers).t() @ dequantize(integers.t().clone().t() + 1))

    write_stock_pte(export(model, X))
    assert "matmul-qdq-layout" in fixed_copy("--target", "ethos-u", "--ignore", "float-io")
    assert kernel_calls("fixed.pte")[-2:] == [
        "aten::mm",
        "quantized_decomposed::quantize_per_tensor",
    ]
    assert_promises_hold([X])


def counter(m, x):
    earlier = m.total.clone()
    m.total.add_(x)
    return read_much_later(earlier.view(8, 8).sin().view(4, 16))


def branches(x):
    y = x.exp().clone()
    chosen = torch.cond((x.sum() > 0).clone(), read_much_later, lambda z: z.erf().clone() * 2, (y,))
    return chosen.clone() + y.erf() + chosen.cos().cos()


def looping(m, x):
    rows = map_rows(lambda row, y: row.sin().clone() * y[0], m.table, x.cos().clone())
    return rows.clone().sin() + x


def through_a_view(m, x):
    y = m.total.view(-1).sin()
    m.total.copy_(x.sin().clone().erf())
    return y


def scanning(x):
    _, rows = scan(lambda carry, row: (carry + row, (carry * row).sin()), torch.ones(16), x * 2)
    return (rows.cos() * 2).sin().clone().erf()


class Traced(nn.Module):
    def forward(self, x):
        y = x.sin()
        y = y.clone()
        return y.cos() * x


class TwoArenas(MemoryPlanningPass):
    def run(self, graph_module, graph_signature=None):
        for node in graph_module.graph.nodes:
            if "cos" in node.name or "clone" in node.name:
                node.meta["spec"].mem_id = 2
        return super().run(graph_module, graph_signature)


def planning(**options):
    return {"memory_planning_pass": MemoryPlanningPass(**options)}


def with_state():
    return Function(counter, total=torch.ones(4, 16))


def layers():
    return Function(
        lambda m, x: m.b(m.a(x).double().float()), a=nn.Linear(16, 16), b=nn.Linear(16, 4)
    )


SURROUNDINGS = {
    "state": (with_state, {}),
    "named and initialized state": (
        with_state,
        {"emit_mutable_buffer_names": True, "passes": [InitializedMutableBufferPass(["total"])]},
    ),
    "initialized state that is read through a view": (
        lambda: Function(through_a_view, total=torch.ones(4, 16)),
        {"passes": [InitializedMutableBufferPass(["total"])]},
    ),
    "a scan whose last carry is not read": (lambda: scanning, {}),
    "branches": (lambda: branches, {}),
    "a loop": (lambda: Function(looping, table=X * 2), {}),
    "two arenas": (
        lambda: lambda x: x.cos().clone().sin().clone().cos(),
        {"memory_planning_pass": TwoArenas()},
    ),
    "unplanned inputs and outputs": (
        lambda: lambda x: (x.clone().sin().clone(), x.clone().view(64).cos()),
        planning(alloc_graph_input=False, alloc_graph_output=False),
    ),
    "a coarse alignment": (lambda: read_much_later, planning(alignment=1024)),
    "stack frames": (Traced, {"emit_stacktrace": True}),
    "weights in a .ptd": (layers, {"external_constants": True}),
    "inline blobs": (layers, {"target": "xnnpack", "extract_delegate_segments": False}),
    "blobs in pages": (layers, {"target": "xnnpack", "segment_alignment": 16384}),
}


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_what_surrounds_a_fix_survives(name):
    make, options = SURROUNDINGS[name]
    write_stock_pte(export(make(), X), **options)
    beside = {path: path.read_bytes() for path in Path().glob("*.ptd")}
    assert fixed_copy(ROUNDING)
    assert_promises_hold([X], [-X], [X.abs()])
    assert beside == {path: path.read_bytes() for path in beside}
    (plan,) = plans_of("fixed.pte")
    places = filter(None, (getattr(value.val, "allocation_info", None) for value in plan.values))
    alignment = 1024 if "alignment" in name else 16
    assert all(place.memory_offset_low % alignment == 0 for place in places)
    if name == "stack frames":
        (old,), calls = plans_of("stock.pte"), kernel_calls("stock.pte")
        traces = dict(zip(calls, old.chains[0].stacktrace, strict=True))
        assert plan.chains[0].stacktrace == [traces[call] for call in kernel_calls("fixed.pte")]
    if name == "two arenas":  # the copy from one into the other stays
        assert kernel_calls("fixed.pte").count("dim_order_ops::_clone_dim_order") == 1


def test_dynamic_sizes_keep_their_bounds():
    def model(x):
        y = x.sin().clone().view(-1, 2, 8).transpose(0, 1).transpose(1, 2)
        return y.cos().double().float(), x.shape[0]

    write_stock_pte(export(model, X, **ROWS))
    assert fixed_copy().keys() == {"noop-clone", "permute-chain", "cast-chain"}
    assert_promises_hold([X], [noise(9, 16)], [noise(2, 16)])


def test_a_bundle_keeps_its_test_cases():
    lowered = write_stock_pte(export(layers(), X), "xnnpack")
    suite = MethodTestSuite(
        "forward", [MethodTestCase([X], results("stock.pte", [("forward", [X])])[0])]
    )
    data = serialize_from_bundled_program_to_flatbuffer(BundledProgram(lowered, [suite]))
    Path("model.bpte").write_bytes(data)
    assert report("model.bpte", *FIX)["models"][0]["fixed"] == fixed_copy() == {"cast-chain": 1}
    old, new = map(
        deserialize_from_flatbuffer_to_bundled_program, (data, Path("model.bpte").read_bytes())
    )
    assert (new.version, new.method_test_suites) == (old.version, old.method_test_suites)
    assert new.program == Path("fixed.pte").read_bytes()


def test_executorch_accepts_a_real_fixed_file():
    shutil.copyfile(third_party("keyword-spotting.pte"), "stock.pte")
    assert fixed_copy() == {"noop-clone": 2}
    old, new = (deserialize_pte_binary(Path(f"{n}.pte").read_bytes()) for n in ("stock", "fixed"))
    assert new.program.constant_buffer == old.program.constant_buffer
    assert kernel_calls("fixed.pte") == [n for n in kernel_calls("stock.pte") if "clone" not in n]
    assert loaded("fixed.pte").method_names() == ["forward"]


@pytest.mark.parametrize("target", ["portable", "xnnpack"])
def test_constant_work_is_stored(target):
    def model(m, x):
        return m.layer(x) + (m.table.cumsum(0) * torch.arange(16)).view(16, 4).t()

    write_stock_pte(export(Function(model, layer=nn.Linear(16, 16), table=X * 2), X), target)
    assert not fixed_copy()
    assert "constant-computation" in fixed_copy(ROUNDING)
    assert "aten::cumsum" not in kernel_calls("fixed.pte")
    torch.testing.assert_close(
        *(results(f"{n}.pte", [("forward", [X])]) for n in ("fixed", "stock"))
    )


def test_a_tied_table_is_stored_once_also_after_a_second_fix():
    table, head = nn.Embedding(512, 64), nn.Linear(64, 512, bias=False)
    head.weight, ids = table.weight, torch.tensor([1, 300])
    model = Function(
        lambda m, x: m.head(m.table(x) + torch.arange(64).cumsum(0)), table=table, head=head
    )
    write_stock_pte(export(model, ids), "xnnpack")
    assert fixed_copy() == {"duplicate-weight": 1}
    assert_promises_hold([ids])
    assert report("fixed.pte", *FIX, ROUNDING)["models"][0]["fixed"] == {"constant-computation": 1}
    assert_promises_hold([ids])
    size = table.weight.nbytes
    assert (
        Path("fixed.pte").stat().st_size < 1.1 * size < 2 * size < Path("stock.pte").stat().st_size
    )


def test_a_weight_that_nothing_reads_goes():
    write_stock_pte(
        export(Function(lambda m, x: m.b(m.a(x)), a=nn.Linear(16, 512), b=nn.Linear(512, 4)), X)
    )
    file = deserialize_pte_binary(Path("stock.pte").read_bytes())
    (plan,), buffers = file.program.execution_plan, file.program.constant_buffer
    idle = copy.deepcopy(plan.values[0].val)
    idle.data_buffer_idx = len(buffers)
    buffers.append(type(buffers[0])(storage=b"\1" * 16 * 512 * 4))
    plan.values.append(EValue(idle))
    Path("stock.pte").write_bytes(bytes(serialize_pte_binary(file)))
    assert fixed_copy() == {"unused-weight": 1}
    assert b"\1" * 64 not in Path("fixed.pte").read_bytes()
    assert_promises_hold([X])


@pytest.mark.parametrize("is_planned", [True, False])
def test_float_io_records_its_scales_as_methods(is_planned):
    def model(x):
        return dequantize(quantize(dequantize(quantize(x)).sin(), 0.01, -2), 0.01, -2)

    write_stock_pte(
        export(model, X), **planning(alloc_graph_input=is_planned, alloc_graph_output=is_planned)
    )
    assert not fixed_copy()
    assert fixed_copy("--unsafe-fixes") == {"float-io": 2}
    module, keys = loaded("fixed.pte"), ("scale", "zp", "quant_min", "quant_max", "dtype")
    recorded = [
        module.run_method(f"{side}0_{key}")[0] for side in ("input", "output") for key in keys
    ]
    assert recorded == [0.05, 3, -128, 127, 1, 0.01, -2, -128, 127, 1]
    (integers,) = module.forward([quantize(X)])
    assert_identical(dequantize(integers, 0.01, -2), loaded("stock.pte").forward([X])[0])
    assert not findings("fixed.pte", "--select", "missing-quant-params")


Q = noise(2, 4, 24, 8)
KEEP = noise(2, 1, 24, 24) > -1
CLOSED = KEEP.index_fill(2, torch.tensor([5]), False)


def attention(q, mask=None, **options):
    for _ in range(2):
        q = F.scaled_dot_product_attention(q, q * 2, q + 1, mask, **options)
    return q


def additive(mask):
    return torch.where(mask, noise(*mask.shape), NEG_INF)


def with_bias(first):
    def model(m, q, keep, places):
        bias = F.embedding(places, m.table).permute(2, 0, 1)
        return attention(q, torch.where(keep, bias, -1e9))

    return Function(model, table=noise(3, 4).index_fill(0, torch.tensor([0]), first))


PLACES = torch.arange(24 * 24).view(24, 24) % 3
GUARDS = {
    "no mask": (attention, [[Q]], False),
    "causal": (lambda q: attention(q, is_causal=True), [[Q]], False),
    "finite": (
        lambda q, m: attention(q, torch.where(m, 0.0, -1e9)),
        [[Q, KEEP], [Q, CLOSED]],
        False,
    ),
    "a finite bias from a table": (with_bias(0.5), [[Q, KEEP, PLACES], [Q, CLOSED, PLACES]], False),
    "an infinite one": (
        with_bias(NEG_INF),
        [[Q, KEEP, PLACES], [Q, KEEP | True, PLACES * 0]],
        True,
    ),
    "boolean": (attention, [[Q, KEEP], [Q, CLOSED], [Q, KEEP & False]], True),
    "additive": (attention, [[Q, additive(KEEP)], [Q, additive(CLOSED)]], True),
    "a product": (
        lambda q, e: attention(q, e.log() @ e.T.exp()),
        [[Q, torch.ones(24, 4)], [Q, torch.zeros(24, 4)]],
        None,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["portable", "xnnpack"])
@pytest.mark.parametrize("name", GUARDS)
def test_a_wholly_masked_row_gives_what_it_gave(name, target):
    model, calls, is_kept = GUARDS[name]
    write_stock_pte(export(model, *calls[0]), target)
    assert "softmax-guard" not in fixed_copy()
    fixed = fixed_copy(ROUNDING)
    assert_promises_hold(*calls)
    if is_kept is not None:
        assert fixed["softmax-guard"] == 2
        assert ("aten::full_like" in kernel_calls("fixed.pte")) == is_kept
        assert not findings("fixed.pte", "--select", "softmax-guard")


def lowest(keep):
    return torch.zeros(keep.shape).masked_fill(~keep, torch.finfo().min)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["portable", "xnnpack"])
@pytest.mark.parametrize(
    ("model", "mask"),
    [
        (lambda q, keep: attention(q, lowest(keep) + lowest(keep.mT)), CLOSED & CLOSED.mT),
        (lambda q, mask: attention(q, mask + lowest(mask == 0)), lowest(CLOSED)),
    ],
    ids=["both finite", "one given"],
)
def test_two_masks_may_add_up_to_infinity(model, mask, target):
    write_stock_pte(export(model, Q, mask), target)
    fixed_copy(ROUNDING)
    assert_promises_hold([Q, mask])
    assert not results("fixed.pte", [("forward", [Q, mask])])[0][0].isnan().any()


@pytest.mark.slow
def test_a_guard_of_dynamic_size_goes_behind_a_jump():
    length = Dim("length", min=2, max=32)
    write_stock_pte(
        export(attention, Q, KEEP, **dynamic({2: length}, {2: length, 3: length})), "xnnpack"
    )
    assert fixed_copy(ROUNDING)["softmax-guard"] == 2
    short = [Q[:, :, :7].contiguous(), CLOSED[:, :, :7, :7].contiguous()]
    assert_promises_hold([Q, KEEP], short, [Q, CLOSED])


def test_a_model_and_its_pte_agree_on_what_costs_most():
    model = Function(lambda m, q, mask: m.layer(attention(q, mask)), layer=nn.Linear(64, 64))
    program = export(model, noise(1, 8, 128, 64), noise(128, 128) > 0)
    write_stock_pte(program, "xnnpack")
    before, after = (
        findings(file, "--target", "xnnpack")[0] for file in (save(program), "stock.pte")
    )
    assert before["rule"] == after["rule"] == "softmax-guard"
    assert after["time_share"] == pytest.approx(before["time_share"], rel=0.25)
    assert only("softmax-guard", "stock.pte")["fix"]["changes"] == "rounding"


def test_an_opaque_delegate_with_several_results_keeps_its_views():
    def model(x):
        y = x.erf().clone()
        a, b = (y.view(8, 8) * 2).sigmoid(), y.view(64).tanh() + y.view(64)
        return a.erf().clone().view(64) * b.erf(), b.double().float().view(8, 8) + y.view(8, 8)

    write_stock_pte(export(model, X), "xnnpack")
    stock, known, unknown = Path("stock.pte").read_bytes(), b"XnnpackBackend", b"MysteryBackend"
    Path("fixed.pte").write_bytes(stock.replace(known, unknown))
    assert report("fixed.pte", *FIX)["models"][0]["fixed"]
    Path("fixed.pte").write_bytes(Path("fixed.pte").read_bytes().replace(unknown, known))
    assert_promises_hold([X], [-X])


def test_an_old_file_gets_its_new_constant_among_the_tables():
    write_stock_pte(export(Function(lambda m, x: x + m.table.cumsum(0), table=X * 2), X))
    program = deserialize_pte_binary(Path("stock.pte").read_bytes()).program
    Path("stock.pte").write_bytes(_program_to_flatbuffer(program).data)
    assert fixed_copy(ROUNDING, "--ignore", "inline-constants") == {"constant-computation": 1}
    new = deserialize_pte_binary(Path("fixed.pte").read_bytes()).program
    _, stored = (buffer.storage for buffer in new.constant_buffer)
    torch.testing.assert_close(
        torch.frombuffer(bytearray(stored), dtype=X.dtype).view_as(X), (X * 2).cumsum(0)
    )
    assert not new.segments


def test_layers_share_the_test_of_a_large_mask():
    q, keep = noise(1, 2, 96, 8), noise(96, 96) > -1
    write_stock_pte(export(attention, q, keep), "xnnpack")
    assert fixed_copy(ROUNDING)["softmax-guard"] == 2
    assert kernel_calls("fixed.pte").count("aten::any") == 3
    assert_promises_hold([q, keep], [q, keep.index_fill(0, torch.tensor([7]), False)])
