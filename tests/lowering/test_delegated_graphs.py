"""The graph that is read from an XNNPACK blob, run in torch and held against the runtime."""

from functools import reduce

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from edgelint.formats.delegates import xnnpack_nodes
from edgelint.formats.model_file import open_model
from edgelint_passes.ir import DType, Op, Value
from exports import Function, export, noise
from helpers import findings
from pte_files import results, write_stock_pte
from toolchain import quantized

IMAGE, ROWS = noise(2, 4, 6, 8), noise(3, 4, 8)


def of_rows(m, x):
    y, positive = m.linear(x), x.abs() + x.sigmoid()
    floats = (x.floor(), x.ceil(), -x, x**2, x.tanh(), x.exp(), x.sin(), x.cos(), F.gelu(x))
    activations = (F.hardswish(x), F.leaky_relu(x, 0.3), x.clamp(-0.5, 0.25))
    pairs = (x / positive, x * y, x - y, x.minimum(y), x.maximum(y), (x + y).relu())
    cats = (torch.cat([x, y, positive, -x, -y][:count], 1) for count in (2, 3, 4, 5))
    moved = (x[:, 1:3], x.reshape(12, 8).softmax(-1), torch.bmm(x, y.transpose(1, 2)))
    roots = (positive.sqrt(), positive.rsqrt(), positive.log())
    return (*floats, *activations, *pairs, *cats, *moved, *roots, F.pad(y, (1, 2, 0, 1), value=3))


def of_images(m, x):
    y = m.conv(x)
    layers = (m.depthwise(y).relu(), m.grouped(y), m.transposed(y), m.prelu(y))
    pools = (
        F.max_pool2d(y, (3, 2), (2, 1), (1, 0)),
        F.avg_pool2d(y, (2, 2), (2, 2), count_include_pad=False),
        y.mean((2, 3), True),
    )
    resized = (F.interpolate(y, (9, 5), mode="bilinear", align_corners=n) for n in (True, False))
    moved = (torch.cat([y, -y], 1), y[:, :, 1:4], F.pad(y, (1, 0, 2, 3)), y * m.gain)
    return (*layers, *pools, *resized, *moved, y.permute(0, 3, 1, 2), y.flatten(1))


def images():
    model = Function(
        of_images,
        conv=nn.Conv2d(4, 6, (3, 1), padding=(1, 0)),
        depthwise=nn.Conv2d(6, 6, 3, groups=6, dilation=(1, 2)),
        grouped=nn.Conv2d(6, 4, 3, stride=(2, 1), groups=2),
        transposed=nn.ConvTranspose2d(6, 3, (2, 3), stride=2),
        prelu=nn.PReLU(6),
    )
    model.gain = nn.Parameter(noise(1, 6, 1, 1))
    return model


def padded_pool(m, x):
    return F.max_pool2d(F.pad(m.conv(x).relu(), (1, 1, 1, 1)), 3, 2)


def network():
    layers = (nn.Conv2d(4, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8, padding=1), nn.ReLU6())
    return nn.Sequential(*layers, nn.MaxPool2d(2, 2), nn.Flatten(), nn.Linear(48, 5))


MODELS = {
    "rows": lambda: (export(Function(of_rows, linear=nn.Linear(8, 8)), ROWS), ROWS),
    "images": lambda: (export(images(), IMAGE), IMAGE),
    "1-D": lambda: (export(nn.Conv1d(4, 5, 3, padding=1), ROWS), ROWS),
    "int8": lambda: (quantized("xnnpack", network(), IMAGE), IMAGE),
}


def stored(value, weights):
    dtype, data = getattr(torch, value.dtype.name), bytearray(b"".join(weights.chunks(value)))
    return torch.frombuffer(data, dtype=dtype).as_strided(value.shape, value.type.strides)


def evaluate(graph, inputs, weights):
    constants = {value: stored(value, weights) for value in graph.inputs[len(inputs) :]}
    known = dict(zip(graph.inputs, inputs, strict=False)) | constants

    def argument(given):
        if isinstance(given, list):
            return list(map(argument, given))
        if isinstance(given, DType):
            return getattr(torch, given.name)
        return known[given] if isinstance(given, Value) else given

    for node in graph:
        arguments = {name: argument(given) for name, given in node.args.items()}
        if node.delegated:
            found = evaluate(node.delegated, argument(node.inputs), weights)
        elif node.op is Op.ELIDED_VIEW:
            found = arguments["self"].reshape(node.output.shape)
        else:
            operator = reduce(getattr, node.operator.full_name.split("."), torch.ops)
            positional = [arguments.pop(n) for n in list(arguments)[: node.operator.positional]]
            found = operator(*positional, **arguments)
        found = found if isinstance(found, list | tuple) else [found]
        assert [tuple(x.shape) for x in found] == [value.shape for value in node.outputs], node
        known.update(zip(node.outputs, found, strict=True))
    return argument(graph.outputs)


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_computes_what_the_runtime_does(name):
    program, sample = MODELS[name]()
    write_stock_pte(program, "xnnpack")
    (expected,) = results("stock.pte", [("forward", [sample])])
    with open_model("stock.pte") as (model, _):
        (method,) = model.programs
        assert [node for node in method.graph if node.operator.is_kernel] == []
        found = evaluate(method.graph, [sample], method.weights)
    tolerance = 0.02 if name == "int8" else 1e-4
    torch.testing.assert_close(found, list(expected), atol=tolerance, rtol=1e-4)


def test_every_kind_of_node_is_known():
    assert len(xnnpack_nodes.KINDS) == 48


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_pad_before_a_max_pool_is_found_as_in_the_exported_program(is_quantized):
    model = Function(padded_pool, conv=nn.Conv2d(4, 4, 1))
    write_stock_pte(
        quantized("xnnpack", model, IMAGE) if is_quantized else export(model, IMAGE), "xnnpack"
    )
    (finding,) = findings("stock.pte", "--select", "unfused-pad-maxpool")
    assert finding["fix"] is None
    assert "inside XnnpackBackend" in finding["message"]


def test_xnnpacks_own_change_of_layout_is_not_blamed_on_the_model():
    model = Function(lambda m, x: m.conv(x).permute(0, 2, 3, 1).sin(), conv=nn.Conv2d(4, 5, 1))
    write_stock_pte(export(model, IMAGE), "xnnpack")
    assert findings("stock.pte", "--select", "permute-chain") == []


def test_a_pad_that_can_win_is_no_finding():
    model = Function(
        lambda m, x: F.max_pool2d(F.pad(m.conv(x), (1, 1, 1, 1)), 3, 2), conv=nn.Conv2d(4, 4, 1)
    )
    write_stock_pte(export(model, IMAGE), "xnnpack")
    assert findings("stock.pte", "--select", "unfused-pad-maxpool") == []
