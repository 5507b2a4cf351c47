"""What Vulkan's partitioner takes, and what its backend then fails on."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from edgelint_passes.ir import Graph, Node, Op, Value, sizes
from edgelint_passes.ir.graph import values_in
from edgelint_passes.lowering.backend import Backend, Refusals, aten_defaults
from edgelint_passes.lowering.conditions import Faults, Supports
from edgelint_passes.lowering.edge_node import edge_nodes_of
from edgelint_passes.lowering.kernels import functional_name
from edgelint_passes.lowering.outcomes import Cause, Failure, Outcome, Refusal, crash
from edgelint_passes.lowering.release_table import ReleaseTable
from edgelint_passes.lowering.releases import Release

supports, fault = Supports(), Faults()
WITHOUT_INTEGER_SHADERS = {Op.INDEX: "index_tensor_buffer"}
_REDUCTIONS = (Op.MEAN, "sum", "amax", "amin", Op.ARGMAX, Op.ARGMIN, Op.ANY)
_MAX_RANK = 4  # of the operators that work on textures
_ANY_DTYPE = "bool uint8 int8 int32 int64 float16 float32 float64"


def _unless(holds: object, otherwise: str, advice: str | None = None) -> Refusal | None:
    return None if holds else Refusal(f"Vulkan's {otherwise}", advice)


def _reduced(node: Node) -> list[int]:
    rank, dims = len(node.input.shape), node.args.get("dim")
    dims = range(rank) if dims is None else dims if type(dims) is list else [dims]
    return [dim % max(rank, 1) for dim in dims]


@supports(*_REDUCTIONS)
def reduction(node: Node) -> Refusal | None:
    dims = _reduced(node)
    if dims == [len(node.input.shape) - 1]:
        return None
    holds = len(dims) < 3 and (node.args["keepdim"] or node.op is Op.ANY)
    reason = "reductions are over the last dimension, or over two with keepdim"
    return _unless(holds, reason, "pass keepdim=True" if len(dims) < 3 else None)


@supports(*_REDUCTIONS, since=Release(1, 6))
def reduction_across_a_batch(node: Node) -> Refusal | None:
    dims, shape = _reduced(node), node.input.shape
    is_across = len(shape) == 4 and (0 in dims or (1 in dims and sizes.largest(shape[0]) != 1))
    return _unless(dims and not is_across, "reductions stay within one image of a batch")


@supports(Op.ARGMAX, Op.ARGMIN, since=Release(1, 6))
def index_of_an_extreme(node: Node) -> Refusal | None:
    holds = _reduced(node) == [len(node.input.shape) - 1]
    return _unless(holds, f"{node.operator.title} is over the last dimension")


@supports(Op.CONVOLUTION)
def convolution(node: Node) -> Refusal | None:
    shape = node.input.shape
    if len(shape) == 3:
        return _unless(not node.args["transposed"], "1-D convolution is not transposed")
    return _unless(shape[0] == 1, "convolution takes one image", "export with a batch of one")


@supports(Op.BATCH_NORM, since=Release(1, 6))
def batch_norm(node: Node) -> Refusal | None:
    return _unless(len(node.input.shape) == 4, "batch norm takes images")


@supports(Op.COPY)
def copy(node: Node) -> Refusal | None:
    holds = node.args["src"].type[:2] == node.output.type[:2]
    return _unless(holds, "copy neither casts nor broadcasts")


@supports(Op.INDEX, until=Release(1, 5))
def index_of_a_vector(node: Node) -> Refusal | None:
    return _unless(len(node.input.shape) == 1, "index reads from one dimension")


@supports(Op.INDEX, since=Release(1, 5))
def index_by_a_vector(node: Node) -> Refusal | None:
    holds = [len(value.shape) for value in node.inputs[1:]] == [1]
    return _unless(holds, "index takes one vector of indices")


@supports("grid_sampler_2d", until=Release(1, 6))
def grid_sample_at_the_border(node: Node) -> Refusal | None:
    holds = node.literals == [0, 1, True]
    return _unless(holds, 'grid_sample is bilinear, with padding_mode="border" and align_corners')


@supports("grid_sampler_2d", since=Release(1, 6))
def grid_sample(node: Node) -> Refusal | None:
    holds = node.literals[:2] in ([0, 0], [0, 1])
    return _unless(holds, "grid_sample is bilinear, and does not reflect")


@supports(Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE, Op.MUL, Op.POW, since=Release(1, 6))
@supports(Op.FULL, Op.FULL_LIKE, Op.SCALAR_TENSOR, since=Release(1, 6))
def number(node: Node) -> Refusal | None:
    given = (node.args.get(name) for name in ("other", "exponent", "fill_value", "s"))
    is_odd = any(arg != arg or (type(arg) is Value and not arg.is_tensor) for arg in given)
    return _unless(not is_odd, "numbers are neither NaN nor a dynamic size")


def _numbers(node: Node) -> list[float]:
    return [argument for argument in node.args.values() if type(argument) is float]


@fault(until=Release(1, 5))
def infinity(node: Node) -> Failure | None:
    if not any(map(math.isinf, _numbers(node))):
        return None
    if getattr(node, "origin", node).op is not Op.SCALED_DOT_PRODUCT_ATTENTION:
        advice = "use a finite number, such as torch.finfo(x.dtype).min"
        return crash("Vulkan cannot serialize an infinite number", advice)
    reason = "attention decomposes into a comparison with -inf, which Vulkan cannot serialize"
    return crash(reason, "write the attention as matmul, softmax and matmul")


@fault(until=Release(1, 5))
@fault(since=Release(1, 6))
def not_a_number(node: Node) -> Failure | None:
    failure = crash("Vulkan cannot serialize NaN", "keep that number in a buffer")
    return failure if any(map(math.isnan, _numbers(node))) else None


@fault(*WITHOUT_INTEGER_SHADERS, until=Release(1, 6))
def integers_without_a_shader(node: Node) -> Failure | None:
    reason = f"Vulkan takes {node.operator.title} of integers, and has no shader for it"
    failure = Failure(Outcome.FAILS_TO_LOAD, Cause.BACKEND, reason, "compute it in floats")
    return failure if node.output.dtype.is_integer else None


class VulkanBackend(Backend):
    title, delegate = "Vulkan", "VulkanBackend"
    operators, supports, faults = ReleaseTable("vulkan"), supports, fault
    kept = aten_defaults("hardswish", "pixel_shuffle") | {"aten.upsample_nearest2d.vec"}

    def refusal(self, node: Node, like: Node | None = None) -> Refusal | None:
        full_name = functional_name(node.operator.full_name, self.release)
        listed = self.operators.get(full_name, self.release)
        refused = None if listed is None else _refused_tensors(node, listed)
        return refused or super().refusal(node, like)

    def regroup(self, graph: Graph, refusals: Refusals) -> Iterator[Sequence[Node]]:
        """From 1.6 on, a dynamic size that the CPU needs is computed there."""
        if self.release < Release(1, 6):
            return iter(())
        for node in reversed(edge_nodes_of(graph)):
            users = node.output.users if "scalar" in node.operator.flags and node.outputs else ()
            if any(user in refusals or user is graph.output for user in users):
                refusals[node] = Refusal("the CPU reads this size")
        return iter(())


def _refused_tensors(node: Node, listed: dict[str, Any]) -> Refusal | None:
    """Refuses a dtype or a rank that Vulkan's operator registry does not list."""
    title = node.operator.title
    for side, arguments in (("inputs", node.args.values()), ("outputs", node.outputs)):
        taken = listed.get(side, [_ANY_DTYPE])
        for place, argument in enumerate(arguments):
            names = taken[0] if len(taken) == 1 else [*taken[place:], ""][0] or _ANY_DTYPE
            for value in (value for value in values_in(argument) if value.is_tensor):
                if value.dtype.name not in names.split():
                    return Refusal(f"Vulkan has no {title} of {value.dtype}")
                if len(value.shape) > _MAX_RANK and "any rank" not in listed:
                    return Refusal(f"Vulkan's {title} takes up to {_MAX_RANK} dimensions")
    return None
