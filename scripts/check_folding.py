"""Compares the numpy evaluator with torch, and writes the list of the operators that match.

    python scripts/check_folding.py

The calls are those of PyTorch's operator samples, in each dtype. Each is also made with extreme
elements and numbers, with operands of two dtypes, and through the operator's other overloads.
"""

import math
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from executorch.exir.passes import dim_order_ops_registry  # noqa: F401  (it registers them)
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from decompositions.calls import Call, calls_of
from decompositions.nodes import node_of
from edgelint.constant_folding.casts import MayDifferFromTorchError
from edgelint.constant_folding.evaluator import COVERED, evaluate
from edgelint.constant_folding.operators import OPERATORS, is_plain
from edgelint_passes.analysis.constants import is_exactly_rounded
from edgelint_passes.ir import Node, operators
from edgelint_passes.ir.graph import values_in
from edgelint_passes.ir.pte_method import is_out_variant

_FLOATS = (torch.float16, torch.float32, torch.float64)
_DTYPES = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, *_FLOATS)
_NUMBERS = (True, -1, 3, 256, 70_000, 2**24 + 1, -(2**40), 0.1, 0.5, -2.0, 1e39, math.inf, math.nan)
_NUMBER_ARGUMENTS = ("other", "alpha", "exponent", "min", "max", "value", "fill_value", "s")
_INDICES = ("index", "indices", "repeats", "condition", "mask")
_SAMPLED_AS = ("T", "__getitem__", "interpolate", "vector_norm")
_VARIED_CALLS = 4  # for each overload and dtype, this many are repeated with other operands
_OUT_CALLS = 30  # for each overload and dtypes, this many are repeated through the out variant
_ULPS = 8
# Terms can cancel in these, so the tolerance is relative to the terms and not to the result.
_SUMS = "add sub rsub sum mean cumsum matmul mm bmm mv dot vdot arange upsample"


class Verdict(NamedTuple):
    covered: dict[str, set[Any]]
    faults: list[str]
    compared: int

    def table(self) -> str:
        lines = ["# The dtypes in which each operator equals torch, from scripts/check_folding.py."]
        for full_name, dtypes in sorted(self.covered.items()):
            names = (str(dtype).removeprefix("torch.") for dtype in _DTYPES if dtype in dtypes)
            lines.append(" ".join([full_name, *names]))
        return "\n".join(lines) + "\n"


def check() -> Verdict:
    covered: dict[str, set[Any]] = defaultdict(set)
    faults, compared, counts = [], 0, Counter[Any]()
    for call in (made for dtype in _DTYPES for made in _calls(dtype)):
        try:
            call = call._replace(results=call.operator(*call.args, **call.kwargs))
        except (RuntimeError, TypeError, ValueError, IndexError, OverflowError):
            continue  # no model holds a call that torch refuses
        tensors, node = _tensors((call.args, call.kwargs, call.results)), node_of(call)
        is_fit = all(tensor.dtype in _DTYPES and tensor.numel() for tensor in tensors)
        if is_fit and node.operator.name in OPERATORS and is_plain(node):
            kind = (call.operator, *(tensor.dtype for tensor in tensors))
            counts[kind] += 1
            out_calls = _through_out_variants(call, node) if counts[kind] <= _OUT_CALLS else []
            for made, made_node in [(call, node), *out_calls]:
                with suppress(MayDifferFromTorchError):
                    fault = _difference(made, made_node)
                    compared += 1
                    covered[made_node.operator.full_name].update(tensor.dtype for tensor in tensors)
                    faults += [f"{made_node.operator} {call.described()}: {fault}"] if fault else []
    return Verdict(covered, faults, compared)


def _through_out_variants(call: Call, node: Node) -> Iterator[tuple[Call, Node]]:
    packet = call.operator.overloadpacket
    for overload in (getattr(packet, name) for name in packet.overloads() if "out" in name):
        kernel = operators.lookup(str(overload))
        if kernel.parameters and is_out_variant(kernel, node.operator) and len(node.outputs) == 1:
            given = {
                name: argument for name, argument in call.kwargs.items() if name in kernel.kinds
            }
            with suppress(RuntimeError, TypeError):
                out = overload(**given, out=torch.empty_like(_tensors(call.results)[0]))
                out_node = node_of(Call(overload, (), given, results=out))
                if out_node.operator is kernel:
                    yield call._replace(results=out), out_node


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _difference(call: Call, node: Node) -> str | None:
    given = {
        value: tensor.numpy()
        for name, argument in call.named().items()
        if name in node.args
        for value, tensor in zip(values_in(node.args[name]), _tensors(argument), strict=True)
    }
    for value, expected in zip(node.outputs, _tensors(call.results), strict=True):
        found = torch.tensor(evaluate(value, given.__getitem__).copy())
        is_right = (found == expected) | (found.isnan() & expected.isnan())
        if not is_exactly_rounded(node):
            limits = torch.finfo(expected.dtype)
            tolerance = _ULPS * limits.eps * _magnitude(call, node, expected) + limits.tiny
            error = (found.double() - expected.double()).abs()
            is_right |= expected.isfinite() & (error <= tolerance)
        if not is_right.all():
            return f"{found[~is_right][0].item()} is {expected[~is_right][0].item()} in torch"
    return None


def _magnitude(call: Call, node: Node, expected: Any) -> Any:
    size = expected.double().abs()
    if node.operator.name.partition("_")[0] not in _SUMS.split():
        return size
    if node.operator.name == "arange" or node.operator.name.startswith("upsample"):
        return max(tensor.abs().max() for tensor in (size, *_tensors(call.args))) * 4
    named = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.double().abs(), call.named())
    if "alpha" in node.args:
        terms = [abs(named[name]) for name in ("self", "other")]
        return (terms[0] + terms[1]) * max(abs(node.args["alpha"]), 1)
    return call.operator(**{name: argument for name, argument in named.items() if name != "dtype"})


def _calls(dtype: Any) -> Iterator[Call]:
    seen: dict[Any, set[str]] = defaultdict(set)
    for call in (recorded for function in _samples(dtype) for recorded in calls_of(function)):
        operator, words = operators.lookup(str(call.operator)), call.described()
        if operator.name not in OPERATORS or not operator.is_pure:
            continue
        # Rounding division is never folded, and in torch it crashes on the lowest integer.
        if words not in seen[call.operator] and not call.named().get("rounding_mode"):
            call = Call(call.operator, (), call.named())
            variants = [call, *(_with_elements(call, make) for make in (_extreme, _spread))]
            if len(seen[call.operator]) < _VARIED_CALLS or not _tensors(call.kwargs):
                variants += [other for variant in variants[1:] for other in _with_operands(variant)]
            seen[call.operator].add(words)
            yield from (other for variant in variants for other in _in_each_overload(variant))


def _samples(dtype: Any) -> Iterator[Callable[[], Any]]:
    for info in op_db:
        name = info.name.rpartition(".")[2]
        overloads = (
            getattr(torch.ops.aten, name).overloads() if hasattr(torch.ops.aten, name) else []
        )
        names = {operators.lookup(f"aten.{name}.{overload}").name for overload in overloads}
        is_wanted = name in _SAMPLED_AS or not names.isdisjoint(OPERATORS)
        if is_wanted and dtype in info.supported_dtypes("cpu") and "masked." not in info.name:
            torch.manual_seed(0)
            for sample in info.sample_inputs("cpu", dtype):
                yield partial(info, sample.input, *sample.args, **sample.kwargs)
    # Calls that PyTorch's samples lack.
    x, aten, ordered = (
        _spread(torch.empty(3, 4, dtype=dtype)),
        torch.ops.aten,
        torch.ops.dim_order_ops,
    )
    for other in _DTYPES:
        like = x.to(other)
        yield from (partial(x.to, other), partial(x.type_as, like), partial(x.to, "cpu", other))
        yield partial(aten.to.dtype_layout, x, dtype=other)
        yield partial(ordered._to_dim_order_copy, x, dtype=other)
    yield from (partial(ordered._clone_dim_order, x), x.detach, partial(aten.alias, x))
    yield from (
        partial(aten.lift_fresh_copy, x),
        partial(aten.__and__, x, x),
        partial(aten.__or__, x, x),
    )
    yield from (partial(torch._weight_norm, x, g, dim) for g, dim in ((x[:, :1], 0), (x[:1], 1)))
    yield partial(torch._weight_norm, x, x[0, 0], -1)
    yield partial(aten.norm.ScalarOpt_dim, x, 2, [1])
    yield partial(torch.nn.functional.embedding, torch.tensor([2, 0]), x)
    yield from (
        partial(torch.arange, *bounds, dtype=dtype) for bounds in ((0, 100, 0.1), (9, 3000, 7))
    )


def _extreme(tensor: Any) -> Any:
    if tensor.dtype is torch.bool:
        return _drawn([False, True], tensor)
    if not tensor.is_floating_point():
        whole = torch.iinfo(tensor.dtype)
        return _drawn([whole.min, whole.min + 1, 0, 1, whole.max // 2, whole.max], tensor)
    limits = torch.finfo(tensor.dtype)
    sizes = [0.0, limits.tiny / 4, limits.tiny, 0.5, 1, 2.5, 300, limits.max, math.inf, math.nan]
    return _drawn([*sizes, *(-size for size in sizes)], tensor)


def _drawn(numbers: list[Any], like: Any) -> Any:
    return torch.tensor(numbers, dtype=like.dtype)[torch.randint(len(numbers), like.shape)]


def _spread(tensor: Any) -> Any:
    """Random finite values of many magnitudes, in the shape and dtype of the tensor."""
    noise = torch.randn(tensor.shape, dtype=torch.float64) * 4.0 ** torch.randint(
        -4, 4, tensor.shape
    )
    return (noise if tensor.is_floating_point() else noise.long()).to(tensor.dtype)


def _with_elements(call: Call, make: Callable[[Any], Any]) -> Call:
    named = {
        name: argument if name in _INDICES else pytree.tree_map_only(torch.Tensor, make, argument)
        for name, argument in call.kwargs.items()
    }
    return call._replace(kwargs=named)


def _with_operands(call: Call) -> Iterator[Call]:
    names = [parameter.name for parameter in call.operator._schema.arguments]
    changes: list[tuple[str, Any]] = [
        (name, number) for name in _NUMBER_ARGUMENTS if name in names for number in _NUMBERS
    ]
    changes += [("self", number) for number in _NUMBERS if "where" in str(call.operator)]
    for dtype in _DTYPES:
        changes += [("dtype", dtype)] if "dtype" in names else []
        for name, given in call.kwargs.items():
            if isinstance(given, torch.Tensor) and name in ("other", "exponent", "min", "vec2"):
                made = [make(given.to(dtype)) for make in (_extreme, _spread)]
                changes += [(name, operand) for operand in (*made, *made[0].flatten()[:1])]
            elif name == "tensors":
                changes.append((name, [*given, _extreme(given[0].to(dtype))]))
            elif name in ("index", "indices") and dtype in (torch.int32, torch.int64):
                cast = partial(torch.Tensor.to, dtype=dtype)
                changes.append((name, pytree.tree_map_only(torch.Tensor, cast, given)))
    return (call._replace(kwargs=call.kwargs | {name: argument}) for name, argument in changes)


def _in_each_overload(call: Call) -> Iterator[Call]:
    """The call through each overload that fits, such as `add.Scalar` or the edge's `view_copy`."""
    namespace, name, _ = str(call.operator).split(".")
    for title in (name, f"{name}_copy"):
        packet = getattr(getattr(torch.ops, namespace), title, None)
        for overload_name in packet.overloads() if packet else ():
            overload = getattr(packet, overload_name)
            operator = operators.lookup(str(overload))
            is_alike = operator.name == operators.lookup(str(call.operator)).name
            if is_alike and operator.is_pure and call.kwargs.keys() <= operator.kinds.keys():
                yield call._replace(operator=overload)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    verdict = check()
    print(*verdict.faults, f"{verdict.compared:,} calls, {len(verdict.faults):,} differ", sep="\n")
    if verdict.faults:
        sys.exit(1)
    COVERED.write_text(verdict.table(), "utf-8")
