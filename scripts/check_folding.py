"""Holds the numpy evaluator against torch, and writes the list of what that covers.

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
from edgelint.constant_folding.casts import UnsureError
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
_VARIED_CALLS = 4  # of an overload and a dtype, with each number and each second dtype
_OUT_CALLS = 30  # of an overload and its dtypes, also through the out variant that a .pte calls
_ULPS = 8
# Where an error is small beside the terms, and not beside the result.
_SUMS = "add sub rsub sum mean cumsum matmul mm bmm mv dot vdot arange upsample"


class Verdict(NamedTuple):
    covered: dict[str, set[Any]]
    faults: list[str]
    compared: int

    def table(self) -> str:
        lines = ["# The dtypes in which each operator equals torch, from scripts/check_folding.py."]
        for full_name, dtypes in sorted(self.covered.items()):
            names = (str(each).removeprefix("torch.") for each in _DTYPES if each in dtypes)
            lines.append(" ".join([full_name, *names]))
        return "\n".join(lines) + "\n"


def check() -> Verdict:
    covered: dict[str, set[Any]] = defaultdict(set)
    faults, compared, counts = [], 0, Counter[Any]()
    for call in (each for dtype in _DTYPES for each in _calls(dtype)):
        try:
            call = call._replace(results=call.operator(*call.args, **call.kwargs))
        except (RuntimeError, TypeError, ValueError, IndexError, OverflowError):
            continue  # no model holds a call that torch refuses
        tensors, node = _tensors((call.args, call.kwargs, call.results)), node_of(call)
        is_fit = all(each.dtype in _DTYPES and each.numel() for each in tensors)
        if is_fit and node.operator.name in OPERATORS and is_plain(node):
            kind = (call.operator, *(each.dtype for each in tensors))
            counts[kind] += 1
            twins = _through_out_variants(call, node) if counts[kind] <= _OUT_CALLS else []
            for made, twin in [(call, node), *twins]:
                with suppress(UnsureError):
                    fault = _difference(made, twin)
                    compared += 1
                    covered[twin.operator.full_name].update(each.dtype for each in tensors)
                    faults += [f"{twin.operator} {call.described()}: {fault}"] if fault else []
    return Verdict(covered, faults, compared)


def _through_out_variants(call: Call, node: Node) -> Iterator[tuple[Call, Node]]:
    packet = call.operator.overloadpacket
    for overload in (getattr(packet, name) for name in packet.overloads() if "out" in name):
        kernel = operators.lookup(str(overload))
        if kernel.parameters and is_out_variant(kernel, node.operator) and len(node.outputs) == 1:
            given = {name: each for name, each in call.kwargs.items() if name in kernel.kinds}
            with suppress(RuntimeError, TypeError):
                out = overload(**given, out=torch.empty_like(_tensors(call.results)[0]))
                twin = node_of(Call(overload, (), given, results=out))
                yield from [(call._replace(results=out), twin)] if twin.operator is kernel else []


def _tensors(tree: Any) -> list[Any]:
    return [each for each in pytree.tree_leaves(tree) if isinstance(each, torch.Tensor)]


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
            room = _ULPS * limits.eps * _magnitude(call, node, expected) + limits.tiny
            is_right |= expected.isfinite() & ((found.double() - expected.double()).abs() <= room)
        if not is_right.all():
            return f"{found[~is_right][0].item()} is {expected[~is_right][0].item()} in torch"
    return None


def _magnitude(call: Call, node: Node, expected: Any) -> Any:
    size = expected.double().abs()
    if node.operator.name.partition("_")[0] not in _SUMS.split():
        return size
    if node.operator.name == "arange" or node.operator.name.startswith("upsample"):
        return max(each.abs().max() for each in (size, *_tensors(call.args))) * 4
    named = pytree.tree_map_only(torch.Tensor, lambda each: each.double().abs(), call.named())
    if "alpha" in node.args:
        terms = [abs(named[name]) for name in ("self", "other")]
        return (terms[0] + terms[1]) * max(abs(node.args["alpha"]), 1)
    return call.operator(**{name: each for name, each in named.items() if name != "dtype"})


def _calls(dtype: Any) -> Iterator[Call]:
    seen: dict[Any, set[str]] = defaultdict(set)
    for call in (each for function in _samples(dtype) for each in calls_of(function)):
        operator, words = operators.lookup(str(call.operator)), call.described()
        if operator.name not in OPERATORS or not operator.is_pure:
            continue
        # Rounding division is never folded, and torch's traps on the lowest integer.
        if words not in seen[call.operator] and not call.named().get("rounding_mode"):
            call = Call(call.operator, (), call.named())
            variants = [call, *(_with_elements(call, each) for each in (_extreme, _spread))]
            if len(seen[call.operator]) < _VARIED_CALLS or not _tensors(call.kwargs):
                variants += [other for each in variants[1:] for other in _with_operands(each)]
            seen[call.operator].add(words)
            yield from (other for each in variants for other in _in_each_overload(each))


def _samples(dtype: Any) -> Iterator[Callable[[], Any]]:
    for info in op_db:
        name = info.name.rpartition(".")[2]
        overloads = (
            getattr(torch.ops.aten, name).overloads() if hasattr(torch.ops.aten, name) else []
        )
        names = {operators.lookup(f"aten.{name}.{each}").name for each in overloads}
        is_wanted = name in _SAMPLED_AS or not names.isdisjoint(OPERATORS)
        if is_wanted and dtype in info.supported_dtypes("cpu") and "masked." not in info.name:
            torch.manual_seed(0)
            for each in info.sample_inputs("cpu", dtype):
                yield partial(info, each.input, *each.args, **each.kwargs)
    # What PyTorch has no samples of.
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
    yield from (partial(torch.arange, *each, dtype=dtype) for each in ((0, 100, 0.1), (9, 3000, 7)))


def _extreme(tensor: Any) -> Any:
    if tensor.dtype is torch.bool:
        return _drawn([False, True], tensor)
    if not tensor.is_floating_point():
        whole = torch.iinfo(tensor.dtype)
        return _drawn([whole.min, whole.min + 1, 0, 1, whole.max // 2, whole.max], tensor)
    limits = torch.finfo(tensor.dtype)
    sizes = [0.0, limits.tiny / 4, limits.tiny, 0.5, 1, 2.5, 300, limits.max, math.inf, math.nan]
    return _drawn([*sizes, *(-each for each in sizes)], tensor)


def _drawn(numbers: list[Any], like: Any) -> Any:
    return torch.tensor(numbers, dtype=like.dtype)[torch.randint(len(numbers), like.shape)]


def _spread(tensor: Any) -> Any:
    """Finite, and of many magnitudes."""
    noise = torch.randn(tensor.shape, dtype=torch.float64) * 4.0 ** torch.randint(
        -4, 4, tensor.shape
    )
    return (noise if tensor.is_floating_point() else noise.long()).to(tensor.dtype)


def _with_elements(call: Call, make: Callable[[Any], Any]) -> Call:
    named = {
        name: each if name in _INDICES else pytree.tree_map_only(torch.Tensor, make, each)
        for name, each in call.kwargs.items()
    }
    return call._replace(kwargs=named)


def _with_operands(call: Call) -> Iterator[Call]:
    names = [each.name for each in call.operator._schema.arguments]
    changes: list[tuple[str, Any]] = [
        (name, number) for name in _NUMBER_ARGUMENTS if name in names for number in _NUMBERS
    ]
    changes += [("self", number) for number in _NUMBERS if "where" in str(call.operator)]
    for dtype in _DTYPES:
        changes += [("dtype", dtype)] if "dtype" in names else []
        for name, given in call.kwargs.items():
            if isinstance(given, torch.Tensor) and name in ("other", "exponent", "min", "vec2"):
                made = [make(given.to(dtype)) for make in (_extreme, _spread)]
                changes += [(name, each) for each in (*made, *made[0].flatten()[:1])]
            elif name == "tensors":
                changes.append((name, [*given, _extreme(given[0].to(dtype))]))
            elif name in ("index", "indices") and dtype in (torch.int32, torch.int64):
                cast = partial(torch.Tensor.to, dtype=dtype)
                changes.append((name, pytree.tree_map_only(torch.Tensor, cast, given)))
    return (call._replace(kwargs=call.kwargs | {name: each}) for name, each in changes)


def _in_each_overload(call: Call) -> Iterator[Call]:
    """Such as `add.Scalar` for `add.Tensor`, and the edge dialect's `view_copy` for `view`."""
    namespace, name, _ = str(call.operator).split(".")
    for title in (name, f"{name}_copy"):
        packet = getattr(getattr(torch.ops, namespace), title, None)
        for overload in (getattr(packet, each) for each in packet.overloads()) if packet else ():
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
