"""Exports small models in each dialect, and watches them run under stock torch."""

import copy
import zipfile
from functools import cache
from pathlib import Path

import torch
from executorch import exir
from torch._export import utils as export_utils
from torch.utils import _pytree as pytree

# Each decomposition has torch list the same operators some 40 times over, which took a sixth of
# the tests' time. The product's own worker process is left as it is.
export_utils._materialize_cpp_cia_ops = cache(export_utils._materialize_cpp_cia_ops)

FORMS = ("aten", "core", "edge")
DECOMPOSED = ("core", "edge")
QD = torch.ops.quantized_decomposed
NEG_INF = float("-inf")
UNCHECKED = exir.EdgeCompileConfig(_check_ir_validity=False)


class Function(torch.nn.Module):
    """With state, the function gets the module as its first argument."""

    def __init__(self, function, **state):
        super().__init__()
        self.function, self.is_stateful = function, bool(state)
        for name, value in state.items():
            if type(value) is torch.Tensor:
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs) if self.is_stateful else self.function(*inputs)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def int8(*shape):
    return (noise(*shape) * 60).clamp(-128, 127).to(torch.int8)


def quantize(x, scale=0.05, zero_point=3, low=-128):
    return QD.quantize_per_tensor(x, scale, zero_point, low, 127, torch.int8)


def dequantize(x, scale=0.05, zero_point=3, low=-128):
    return QD.dequantize_per_tensor(x, scale, zero_point, low, 127, torch.int8)


def dynamic(*dimensions):
    """Export options that make these dimensions of each input dynamic."""
    return {"dynamic_shapes": {"inputs": dimensions}}


def fresh(inputs):
    return pytree.tree_map_only(
        torch.Tensor, lambda x: copy.deepcopy(x.detach()).requires_grad_(x.requires_grad), inputs
    )


def export(model, *inputs, form="aten", training=False, **options):
    module = copy.deepcopy(model) if isinstance(model, torch.nn.Module) else Function(model)
    program = torch.export.export(module.train(training), fresh(inputs), **options)
    program.example_inputs = (fresh(inputs), {})
    if form == "edge":
        return exir.to_edge(program, compile_config=UNCHECKED).exported_program()
    return program.run_decompositions() if form == "core" else program


def save(program, path="model.pt2"):
    (exir.save if program.dialect == "EDGE" else torch.export.save)(program, str(path))
    return Path(path)


def saved(model, *inputs, path="model.pt2", **options):
    return save(export(model, *inputs, **options), path)


def load(path):
    with zipfile.ZipFile(path) as archive:
        is_exir = "version" in archive.namelist() and archive.read("version").startswith(b"5")
    program = exir.load(str(path)) if is_exir else torch.export.load(path)
    program.validate()
    return program


def behaviour(program, *argument_lists, gradients=False):
    """All that a caller sees over two calls of each list of arguments, with stock torch."""
    module = program.module()
    original = {name: buffer.clone() for name, buffer in module.named_buffers()}
    try:
        return _watched(module, argument_lists, gradients)
    finally:  # a call may fail after it has written a buffer
        for name, buffer in module.named_buffers():
            buffer.detach().copy_(original[name])


def _watched(module, argument_lists, gradients):
    seen = []
    for arguments in map(fresh, argument_lists):
        torch.manual_seed(0)
        for _ in range(2):
            with torch.set_grad_enabled(gradients):
                outputs = pytree.tree_leaves(module(*arguments))
            everything = [
                *outputs,
                *pytree.tree_leaves(arguments),
                # to_edge makes buffers of the source's numbers, which no caller knows of.
                *(
                    buffer
                    for name, buffer in module.named_buffers()
                    if "_lifted_tensor" not in name
                ),
                *module.parameters(),
            ]
            tensors = [tensor for tensor in everything if isinstance(tensor, torch.Tensor)]
            memory = [tensor.untyped_storage().data_ptr() for tensor in tensors]
            seen.append([tensor.detach().clone() for tensor in tensors])
            seen.append(
                [[s for n, s in zip(t.shape, t.stride(), strict=True) if n > 1] for t in tensors]
            )
            seen.append([memory.index(address) for address in memory])
            seen.append(_gradients(outputs, tensors) if gradients else [])
    return seen


def _gradients(outputs, tensors):
    leaves = [tensor for tensor in tensors if tensor.is_leaf and tensor.requires_grad]
    losses = [
        output.sum()
        for output in outputs
        if isinstance(output, torch.Tensor) and output.requires_grad
    ]
    found = torch.autograd.grad(sum(losses), leaves, allow_unused=True) if losses else []
    return [
        [int(output.requires_grad) for output in outputs],
        [gradient for gradient in found if gradient is not None],
    ]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_metadata_is_right(program, arguments):
    """Each node's recorded dtype, shape and strides are those that running it gives."""

    class Checking(torch.fx.Interpreter):
        def run_node(self, node):
            result, recorded = super().run_node(node), node.meta.get("val")
            if isinstance(result, torch.Tensor) and isinstance(recorded, torch.Tensor):
                assert recorded.dtype == result.dtype, node
                sizes = zip(
                    recorded.shape, recorded.stride(), result.shape, result.stride(), strict=True
                )
                for size, stride, real_size, real_stride in sizes:
                    assert _hint(size) in (real_size, None), node
                    assert real_size < 2 or _hint(stride) in (real_stride, None), node
            return result

    state, given = (
        program.state_dict | program.constants,
        iter(pytree.tree_leaves(fresh(arguments))),
    )
    specs = program.graph_signature.input_specs
    with torch.no_grad():
        inputs = [state[spec.target].clone() if spec.target else next(given) for spec in specs]
        Checking(program.graph_module).run(*inputs)


def _hint(size):
    return size if isinstance(size, int) else size.node.hint
