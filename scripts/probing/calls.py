"""The ATen calls to probe: those that PyTorch's operator samples (OpInfo) make, and a few more."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from edgelint_passes.forecast.signature import Signature, signature_of
from edgelint_passes.ir import dtypes, operators
from edgelint_passes.ir.binding import make_node
from edgelint_passes.ir.graph import Node, Role, Value
from edgelint_passes.ir.layouts import TensorType, dense_strides
from probing.extra_samples import extra_samples

_SAMPLES_AN_OPERATOR, _CALLS_A_SIGNATURE, _MAX_ELEMENTS = 80, 3, 200_000
_WEIGHTS = ("weight", "bias", "running_mean", "running_var", "mat2", "params")
_ALSO_WEIGHTS = {"matmul": ("other",), "addmm": ("self",)}
_NOT_PROBED = ("jiterator", "sparse", "resize", "empty")


class Call(NamedTuple):
    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    stored: tuple[str, ...] = ()  # the arguments that are parameters, and not inputs
    results: Any = None
    twist: str = ""  # "dynamic" or "channels_last", for the inputs

    def named(self) -> dict[str, Any]:
        names = [argument.name for argument in self.operator._schema.arguments]
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def described(self) -> dict[str, Any]:
        """As JSON, from which `node_of` makes a node."""
        return {
            "operator": str(self.operator),
            "args": {
                name: _plain(each, name in self.stored) for name, each in self.named().items()
            },
            "results": [_plain(each, False) for each in pytree.tree_leaves(self.results)],
            **({"twist": self.twist} if self.twist else {}),
        }


def _plain(argument: Any, is_stored: bool) -> Any:
    if isinstance(argument, torch.Tensor):
        dtype = str(argument.dtype).removeprefix("torch.")
        return {"tensor": dtype, "shape": list(argument.shape), "stored": is_stored}
    if isinstance(argument, list | tuple):
        return [_plain(each, is_stored) for each in argument]
    if isinstance(argument, torch.dtype):
        return {"dtype": str(argument).removeprefix("torch.")}
    if argument is None or isinstance(argument, int | float | str):
        return argument
    return str(argument).removeprefix("torch.").removesuffix("_format")


def node_of(described: dict[str, Any]) -> Node:
    def argument(plain: Any) -> Any:
        if isinstance(plain, list):
            return [argument(each) for each in plain]
        if not isinstance(plain, dict):
            return plain
        if "dtype" in plain:
            return dtypes.named(plain["dtype"])
        shape = tuple(plain["shape"])
        value = Value("", TensorType(dtypes.named(plain["tensor"]), shape, dense_strides(shape)))
        value.role = Role.PARAMETER if plain["stored"] else Role.USER
        return value

    arguments = [(name, argument(each)) for name, each in described["args"].items()]
    results = [argument(each) for each in described["results"] if isinstance(each, dict)]
    return make_node("", operators.lookup(described["operator"]), arguments, results, {})


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        copy = partial(torch.clone, memory_format=torch.contiguous_format)
        before = pytree.tree_map_only(torch.Tensor, copy, (args, kwargs or {}))
        results = function(*args, **(kwargs or {}))
        self.calls.append(Call(function, before[0], before[1], results=results))
        return results


def calls_of(function: Callable[[], Any]) -> list[Call]:
    recorder = _Recorder()
    # In inference mode a composite operator arrives whole, as in an exported program.
    for mode in (torch.inference_mode, torch.no_grad):
        with suppress(Exception), mode(), recorder:
            function()
    return recorder.calls


def _functions(dtype: Any) -> Iterator[Callable[[], Any]]:
    from torch.testing._internal.common_methods_invocations import op_db

    yield from extra_samples(dtype)
    for info in op_db:
        if dtype in info.supported_dtypes("cpu") and not any(w in info.name for w in _NOT_PROBED):
            torch.manual_seed(0)
            for each in islice(info.sample_inputs("cpu", dtype), _SAMPLES_AN_OPERATOR):
                yield partial(info, each.input, *each.args, **each.kwargs)


def _is_usable(call: Call) -> bool:
    leaves = pytree.tree_leaves((call.args, call.kwargs, call.results))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    return (
        bool(tensors)
        and all(
            each.layout is torch.strided and 0 < each.numel() < _MAX_ELEMENTS for each in tensors
        )
        and not any(word in str(call.operator) for word in _NOT_PROBED)
    )


def _has_a_functional_twin(node: Node) -> bool:
    """Lowering turns `add_` into `add`, so one of the two is enough."""
    twin = node.operator.spelling.replace("_.", ".")
    return (
        bool(node.operator.writes)
        and twin != node.operator.spelling
        and operators.lookup(twin).is_known
    )


def calls_by_signature(dtype: Any) -> dict[str, dict[Signature, list[Call]]]:
    """A few calls for each operator and signature, with weights as inputs and as parameters."""
    found: dict[str, dict[Signature, list[Call]]] = {}
    for function in _functions(dtype):
        for call in filter(_is_usable, calls_of(function)):
            names = (*_WEIGHTS, *_ALSO_WEIGHTS.get(call.operator.overloadpacket.__name__, ()))
            weights = tuple(name for name in names if call.named().get(name) is not None)
            for variant in [call, call._replace(stored=weights)] if weights else [call]:
                node = node_of(variant.described())
                if node.operator.is_known and not _has_a_functional_twin(node):
                    by_signature = found.setdefault(node.operator.spelling, {})
                    alike = by_signature.setdefault(signature_of(node), [])
                    is_new = all(each.described() != variant.described() for each in alike)
                    alike += [variant] if is_new and len(alike) < _CALLS_A_SIGNATURE else []
    return found
