"""The graph that is read from an XNNPACK blob, run in torch and held against the runtime."""

from functools import reduce

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from delegated_models import IMAGE, ROWS, images, network, of_rows
from edgelint.formats.delegates import xnnpack_nodes
from edgelint.formats.model_file import open_model
from edgelint_passes.ir import DType, Op, Value
from exports import Function, export
from helpers import findings
from pte_files import results, write_stock_pte
from toolchain import quantized


def padded_pool(m, x):
    return F.max_pool2d(F.pad(m.conv(x).relu(), (1, 1, 1, 1)), 3, 2)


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
