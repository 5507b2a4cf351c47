"""Each overload of an operator, such as `aten.view_copy.default`, with its schema and its `Op`.

The facts are in operator_table.txt, which scripts/generate_operator_table.py writes.
"""

import json
import os
from functools import lru_cache
from typing import Any, NamedTuple

from edgelint_passes.ir.op import Op, op_named
from edgelint_passes.ir.sorted_table import entries_for

REQUIRED: Any = object()
_TABLE = os.path.join(os.path.dirname(__file__), "operator_table.txt")

_SYNONYMS = {
    "cast": "to _to_copy _to_dim_order_copy type_as",
    "clone": "contiguous _clone_dim_order lift_fresh_copy",
    "view": "reshape _unsafe_view view_as reshape_as flatten unflatten",
    "expand": "expand_as broadcast_to",
    "permute": "transpose t",
    "pad": "constant_pad_nd",
    "max_pool": "max_pool1d max_pool2d max_pool3d "
    "max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices",
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "detach": "detach_",
    "dropout": "dropout_ native_dropout feature_dropout feature_dropout_ alpha_dropout "
    "alpha_dropout_ feature_alpha_dropout feature_alpha_dropout_",
    "batch_norm": "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
    "_native_batch_norm_legit_no_training",
    "softmax": "_softmax",
    "quantize": "quantize_per_tensor quantize_per_channel quantize_per_token "
    "quantize_per_channel_group quantize_affine",
    "dequantize": "dequantize_per_tensor dequantize_per_channel dequantize_per_token "
    "dequantize_per_channel_group dequantize_affine",
    "assert_metadata": "_assert_tensor_metadata",
    "assert": "_assert_scalar _assert_async sym_constrain_range sym_constrain_range_for_size",
    "item": "_local_scalar_dense",
}
_NAMES = {base: name for name, bases in _SYNONYMS.items() for base in bases.split()}
# Overloads and operators that share a name with something that they are not.
_DISTINCT = {
    "aten.view.dtype": "bitcast",
    "aten.view_copy.dtype": "bitcast",
    "aten.dequantize": "dequantize_legacy",
    "aten.quantize_per_tensor": "quantize_legacy",
    "aten.quantize_per_channel": "quantize_legacy",
}
_IMPURE = frozenset(("random", "effect"))  # advances the generator; asserts or prints
_ASSERTS = (Op.ASSERT, Op.ASSERT_METADATA)
VENDOR_NAMESPACES = ("cortex_m", "cadence")
_QUANTIZED_OUT_VARIANTS = {"out": "default", "Tensor_out": "tensor", "dtype_out": "dtype"}


class Parameter(NamedTuple):
    name: str
    kind: str  # tensor, tensors, int, ints, float, dtype and so on; "?" marks an optional one
    default: Any = REQUIRED


class Operator:
    """One overload of an operator."""

    def __init__(self, full_name: str, name: str, facts: dict[str, Any] | None = None) -> None:
        self.full_name = full_name  # such as "aten.view_copy.default"
        self.name = name  # such as "view"
        self.op = op_named(name)
        self.functional_op = op_named(name.removesuffix("_"), self.op)  # Op.ADD for `add_` too
        self.is_known = facts is not None  # an unknown one may alias and write any input
        facts = facts or {}
        self.parameters = [Parameter(*entry) for entry in facts.get("parameters", ())]
        self.defaults = {parameter.name: parameter.default for parameter in self.parameters}
        self.kinds = {parameter.name: parameter.kind for parameter in self.parameters}
        self.positional: int = facts.get("positional", len(self.parameters))
        self.results: int | None = facts.get("results")  # how many tensors, where that is fixed
        self.aliases: list[str] = facts.get("aliases", [])  # arguments that a result may share
        self.writes: list[str] = facts.get("writes", [])
        self.flags = frozenset(facts.get("flags", ()))
        self.is_pure = self.is_known and not self.writes and not self.flags & _IMPURE
        self.is_kernel = not self.flags & {"free", "scalar"} and self.op not in _ASSERTS

    def __repr__(self) -> str:
        return self.full_name

    @property
    def namespace(self) -> str:
        return self.full_name.partition(".")[0]

    @property
    def is_llm_kernel(self) -> bool:
        """Whether it is one of ExecuTorch's LLM kernels, which are meant to run on the CPU."""
        return self.namespace == "llama"

    @property
    def runtime_name(self) -> str:
        """Its name in ExecuTorch's runtime and error messages, such as "aten::view_copy"."""
        return f"{self.namespace}::{self.title}"

    @property
    def title(self) -> str:
        """What to call it in a message, such as "view_copy"."""
        parts = self.full_name.split(".")
        return parts[1] if len(parts) > 1 else parts[0]


OUTPUT = Operator("output", "output", {"flags": ["effect", "free"]})
DELEGATE = Operator("delegate", "delegate", {"flags": ["effect", "free"]})


def _facts(full_name: str) -> dict[str, Any] | None:
    return next(map(json.loads, entries_for(full_name, _TABLE)), None)


@lru_cache(maxsize=8192)
def lookup(full_name: str) -> Operator:
    """The operator named `namespace.name.overload`."""
    namespace, _, rest = full_name.partition(".")
    base, _, overload = rest.partition(".")
    if namespace in VENDOR_NAMESPACES and base in ("quantize_per_tensor", "dequantize_per_tensor"):
        facts = _facts(f"quantized_decomposed.{base}.default")
    elif namespace == "quantized_decomposed" and overload in _QUANTIZED_OUT_VARIANTS:
        facts = _facts(f"{namespace}.{base}.{_QUANTIZED_OUT_VARIANTS[overload]}")
    else:
        facts = _facts(full_name)
    if facts is None:
        return unknown(full_name)
    if "view_copy" in facts.get("flags", ()) and base not in _NAMES:
        base = base.removesuffix("_copy")
    if "scalar" in facts.get("flags", ()) and namespace != "aten":
        return Operator(full_name, f"scalar_{base}", facts)
    distinct = _DISTINCT.get(full_name) or _DISTINCT.get(f"{namespace}.{base}")
    return Operator(full_name, distinct or _NAMES.get(base, base), facts)


@lru_cache(maxsize=8192)
def unknown(full_name: str) -> Operator:
    """An operator of which nothing may be assumed. No rule's operator has its name."""
    return Operator(full_name, f"?{full_name}")


def full_name_of(name: str) -> str:
    """`aten.cat.default` for `cat`, and `aten.add.Tensor` for `add.Tensor`."""
    return [f"aten.{name}.default", f"aten.{name}", name][min(name.count("."), 2)]
