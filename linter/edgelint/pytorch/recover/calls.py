"""The call of torch that one node of a .pte stands for.

Where lowering decomposed a layer, the call is the layer, since quantizers and partitioners look for
that.
"""

import math
import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # registers the q/dq operators
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from edgelint.errors import ModelError
from edgelint.pytorch.recover.stored_tensors import dtype_of
from edgelint_passes.ir import Node
from edgelint_passes.lowering.recovery import operator_behind

aten = torch.ops.aten
Arguments = dict[str, Any]
Handler = Callable[[Node, Arguments], Any]
_HANDLERS: dict[str, Handler] = {}
_WORD = re.compile(r"\w*", re.ASCII)
_FORMATS = {
    "contiguous": torch.contiguous_format,
    "preserve": torch.preserve_format,
    "channels_last": torch.channels_last,
    "channels_last_3d": torch.channels_last_3d,
}
# torch would decompose each `_copy` of these into the view and a clone that the file does not have.
VIEWS = "alias detach diagonal expand split split_with_sizes squeeze t transpose unbind unfold"
VIEWS_BY_COPY = {f"{name}_copy": name for name in [*VIEWS.split(), "unsqueeze"]}


def call(node: Node, args: Arguments) -> Any:
    """Calls torch. `args` are the node's arguments, with tensors and sizes for its values."""
    if node.operator.namespace == "executorch_prim":
        title = node.operator.title
        function = next(filter(None, (getattr(m, title, None) for m in (operator, math))), None)
        return (function or (round if title == "round" else getattr(torch, title)))(*args.values())
    return _HANDLERS.get(node.operator.title, _as_it_is)(node, args)


def _as_it_is(node: Node, args: Arguments) -> Any:
    behind = node.operator if node.delegate_call else operator_behind(node.operator)
    assert behind
    namespace, title, overload = behind.full_name.split(".")
    function = reduce(getattr, [namespace, VIEWS_BY_COPY.get(title, title), overload], torch.ops)
    positional, named = [], {}
    for parameter in function._schema.arguments:
        given = args.get(parameter.name, parameter.default_value)
        if parameter.name == "dtype" and "dtype" not in args:  # a kernel takes it from its `out`
            given = dtype_of(node.output)
        elif parameter.name == "memory_format":
            given = _FORMATS.get(given)
        elif isinstance(given, str) and not _WORD.fullmatch(given):
            raise ModelError(f"an argument of {title} is not a word")
        if not parameter.kwarg_only:
            positional.append(given)
        elif given != parameter.default_value:
            named[parameter.name] = given
    return function(*positional, **named)


def _handles(*titles: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(titles, handler))
        return handler

    return register


def _has_one_result(node: Node) -> bool:
    return not any(value.users for value in node.outputs[1:])


def memory_format_of(order: list[int] | None) -> Any:
    if not order or order == sorted(order):
        return torch.contiguous_format if order else torch.preserve_format
    return torch.channels_last if len(order) == 4 else torch.channels_last_3d


@_handles("_clone_dim_order")
def _clone(node: Node, args: Arguments) -> Any:
    return aten.clone.default(args["self"], memory_format=memory_format_of(args["dim_order"]))


@_handles("_to_dim_order_copy")
def _cast(node: Node, args: Arguments) -> Any:
    """The layout is named, as lowering refuses a cast that keeps the strides of a transpose."""
    layout = memory_format_of(args["dim_order"])
    return aten._to_copy.default(args["self"], dtype=dtype_of(node.output), memory_format=layout)


@_handles("_empty_dim_order")
def _empty(node: Node, args: Arguments) -> Any:
    layout = torch.channels_last if node.output.is_channels_last else torch.contiguous_format
    return torch.empty(args["size"], dtype=dtype_of(node.output), memory_format=layout)


@_handles("_local_scalar_dense", "item")
def _item(node: Node, args: Arguments) -> Any:
    return args[node.input_name].item()


@_handles("slice_copy")
def _slice(node: Node, args: Arguments) -> Any:
    """Export needs the source's checks of a bound that is read from a tensor. A .pte has none."""
    length = args["self"].shape[args["dim"]]
    for bound in (args["start"], args["end"]):
        if isinstance(bound, torch.SymInt) and has_free_unbacked_symbols(bound):
            is_from_the_end = bound.node.expr.could_extract_minus_sign()
            torch._check(bound < 0 if is_from_the_end else bound >= 0)
            torch._check(bound >= -length if is_from_the_end else bound <= length)
    return _as_it_is(node, args)


@_handles("as_strided_copy")
def _as_strided(node: Node, args: Arguments) -> Any:
    return _as_it_is(node, args | {"self": args["self"].contiguous()})


@_handles("split_with_sizes_copy")
def _split(node: Node, args: Arguments) -> Any:
    x, lengths, dim = args["self"], args["split_sizes"], args["dim"]
    if isinstance(x.shape[0], int):
        return aten.split_with_sizes.default(x, lengths, dim)
    # `to_edge` would fix the dynamic first dimension of a split at the sample's size.
    ends = [sum(lengths[:count]) for count in range(len(lengths) + 1)]
    return [aten.slice_copy.Tensor(x, dim, *ends[at : at + 2]) for at in range(len(lengths))]


@_handles("convolution")
def _convolution(node: Node, args: Arguments) -> Any:
    layer = [args[name] for name in ("input", "weight", "bias", "stride", "padding")]
    rank, dilation, groups = args["weight"].dim() - 2, args["dilation"], args["groups"]
    if not args["transposed"]:
        return getattr(torch, f"conv{rank}d")(*layer, dilation, groups)
    function = getattr(torch, f"conv_transpose{rank}d")
    return function(*layer, args["output_padding"], groups, dilation)


@_handles("add", "sub", "mul", "div")
def _arithmetic(node: Node, args: Arguments) -> Any:
    """Backends take the overload for tensors, as which `x * 0.5` is exported."""
    is_a_number = isinstance(args.get("other"), int | float) and args.get("alpha", 1) == 1
    if is_a_number and args["self"].dtype is torch.float32 and not args.get("rounding_mode"):
        return getattr(aten, node.operator.title).Tensor(args["self"], float(args["other"]))
    return _as_it_is(node, args)


@_handles("bmm")
def _bmm(node: Node, args: Arguments) -> Any:
    x, y = args["self"], args["mat2"]
    return torch.bmm(x, y) if x.dim() == y.dim() == 3 else torch.matmul(x, y)


@_handles("_softmax")
def _softmax(node: Node, args: Arguments) -> Any:
    return aten.softmax.int(args["self"], args["dim"])


@_handles("max_pool2d_with_indices")
def _max_pool(node: Node, args: Arguments) -> Any:
    function = aten.max_pool2d if _has_one_result(node) else aten.max_pool2d_with_indices
    return function.default(*args.values())


@_handles("native_layer_norm")
def _layer_norm(node: Node, args: Arguments) -> Any:
    function = aten.layer_norm if _has_one_result(node) else aten.native_layer_norm
    return function.default(*args.values())


@_handles("_native_batch_norm_legit_no_training")
def _batch_norm(node: Node, args: Arguments) -> Any:
    *operands, momentum, eps = args.values()
    if not _has_one_result(node):
        return _as_it_is(node, args)
    return aten.batch_norm.default(*operands, False, momentum, eps, False)
