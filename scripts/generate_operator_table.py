"""Write passes/edgelint_passes/ir/operator_table.txt from the installed torch and ExecuTorch.

Each line is an operator's full name, a tab, and its facts as JSON.
"""

import importlib
import json
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import torch
import yaml

TABLE = Path(__file__).parent.parent / "passes/edgelint_passes/ir/operator_table.txt"
NAMESPACES = ("aten", "quantized_decomposed", "dim_order_ops", "torchao", "llama")
REGISTERING_MODULES = (
    "torch.ao.quantization.fx._decomposed",
    "torchao.quantization.quant_primitives",
    "executorch.exir.passes.dim_order_ops_registry",
    "executorch.exir.passes._quant_patterns_and_replacements",
    "executorch.extension.llm.custom_ops.custom_ops",
)
KINDS = {
    "Tensor": "tensor",
    "List[Tensor]": "tensors",
    "List[Optional[Tensor]]": "tensors",
    "int": "int",
    "List[int]": "ints",
    "float": "float",
    "bool": "bool",
    "number": "number",
    "str": "str",
    "ScalarType": "dtype",
    "MemoryFormat": "memory_format",
    "Layout": "layout",
    "Device": "device",
}
MEMORY_FORMATS = ("contiguous", "preserve", "channels_last", "channels_last_3d")

# A composite operator is Python or C++ that calls others, so its schema cannot say whether it hands
# back an argument. Each is taken to do so, but for these, whose result is always new.
FRESH_COMPOSITES = """
    absolute adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d avg_pool1d batch_norm clip
    concat conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d group_norm
    instance_norm layer_norm linear log_sigmoid log_softmax matmul max_pool1d
    max_pool1d_with_indices max_pool2d max_pool3d pad prelu relu6 rms_norm
    scaled_dot_product_attention selu softmax square upsample_bilinear2d upsample_nearest2d where
    __and__ __or__ __xor__ _clone_dim_order _to_dim_order_copy
    choose_qparams_affine dequantize_affine quantize_affine
""".split()  # noqa: SIM905
# These are not composite, and return a view although their schemas do not say so.
HIDDEN_VIEWS = (
    "_unsafe_view",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "lift",
    "dequantize",
    "_to_cpu",
)
# Their result depends on where the elements lie in memory, and not only on the elements.
STRIDE_READERS = ("as_strided", "stride", "storage_offset", "_reshape_alias", "view_as_complex")
FILE_OPERATORS = ("from_file", "save", "_print", "_debug", "_test", "_foobar")
SCALAR_FUNCTIONS = {
    "_operator": "add sub mul floordiv truediv mod pow neg pos eq ne lt le gt ge and_ or_ "
    "lshift rshift",
    "math": "trunc floor ceil",
    "torch": "sym_not sym_int sym_float sym_ite sym_max sym_min sym_sqrt",
}


def overloads() -> Iterator[Any]:
    for module in REGISTERING_MODULES:
        importlib.import_module(module)
    names = {*torch._C._dispatch_get_all_op_names(), "aten::sym_size.int", "aten::sym_stride.int"}
    for qualified in sorted(names):
        namespace, _, rest = qualified.partition("::")
        name, _, overload = rest.partition(".")
        if namespace not in NAMESPACES or "backward" in name or name.startswith("_foreach"):
            continue
        if (namespace == "torchao" and not name.endswith("_affine")) or name == "fallback":
            continue
        if not name.startswith(FILE_OPERATORS):
            yield getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")


def parameter(argument: Any) -> list[Any]:
    text = str(argument.real_type).replace("SymInt", "int")
    optional = text.startswith("Optional[")
    kind = KINDS.get(text[len("Optional[") : -1] if optional else text, "other")
    entry = [argument.name, kind + "?" * optional]
    if not argument.has_default_value():
        return entry
    default = argument.default_value
    if kind == "memory_format" and default is not None:
        default = MEMORY_FORMATS[default]
    elif kind in ("dtype", "layout", "device") or isinstance(default, complex):
        default = None  # no rule reads these few, and a file leaves them out
    return [*entry, default]


def is_composite(operator: Any) -> bool:
    name, key = operator.name(), "CompositeImplicitAutograd"
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
    )


def sharing(operator: Any, arguments: list[Any]) -> tuple[list[str], list[str]]:
    """The arguments that a result may share memory with, and those that may be written."""
    name = operator.overloadpacket.__name__
    tensors = [argument.name for argument in arguments if "Tensor" in str(argument.type)]
    aliases = [argument.name for argument in arguments if argument.alias_info]
    writes = [a.name for a in arguments if a.alias_info and a.alias_info.is_write]
    hides_view = name in HIDDEN_VIEWS or (is_composite(operator) and name not in FRESH_COMPOSITES)
    if operator.namespace == "llama":  # these always return a new tensor, if only a dummy
        aliases = []
    elif name == "type_as":
        aliases = tensors[:1]
    elif name.startswith("set_") or name == "resize_as_" or (hides_view and not aliases):
        aliases = tensors
    if "no_training" not in name and "functional" not in name:
        writes += [n for n in tensors if n.startswith("running_") and n not in writes]
    returns_tensors = any("Tensor" in str(result.type) for result in operator._schema.returns)
    return aliases if returns_tensors else [], writes


def flags(operator: Any) -> Iterator[str]:
    name, tags, returns = operator.overloadpacket.__name__, operator.tags, operator._schema.returns
    if torch.Tag.view_copy in tags or name in ("alias_copy", "detach_copy"):
        yield "view_copy"
    if torch.Tag.nondeterministic_seeded in tags or "empty" in name:
        yield "random"
    if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(tags):
        yield "binds"
    if not returns or "assert" in name:
        yield "effect"
    if torch.Tag.inplace_view in tags or name in ("requires_grad_", "set_data", "set_"):
        yield "reshapes"
    if any(reader in name for reader in STRIDE_READERS) or str(operator).endswith("view.dtype"):
        yield "strides"
    if torch.Tag.pointwise in tags:
        yield "pointwise"
    if name.startswith("sym_") and returns:
        yield "scalar"


def out_arguments(operator: Any) -> list[str]:
    return [argument.name for argument in operator._schema.arguments if argument.is_out]


def out_variant(operator: Any) -> str:
    """The operator that `to_executorch` calls in its place."""
    edge = importlib.import_module("executorch.exir.dialects._ops").ops.edge
    try:
        return str(reduce(getattr, str(operator).split("."), edge).to_out_variant())
    except (RuntimeError, AssertionError, AttributeError):
        return str(operator)


def kernels() -> set[str]:
    """The full names of the operators in ExecuTorch's portable and quantized kernel libraries."""
    root = Path(next(iter(importlib.import_module("executorch").__path__))) / "kernels"
    found = set()
    for path in ("portable/functions.yaml", "quantized/quantized.yaml"):
        for entry in yaml.safe_load((root / path).read_text()):
            name = (entry.get("op") or entry["func"]).partition("(")[0]
            name = name.replace("::", ".") if "::" in name else f"aten.{name}"
            found.add(name if name.count(".") == 2 else f"{name}.default")
    return found


def lines() -> Iterator[str]:
    operators, implemented = list(overloads()), kernels()
    names = " ".join(implemented)
    decomposed = set(torch.export.default_decompositions().keys())
    for operator in operators:
        full_name, schema = str(operator), operator._schema
        # The quantized library's own .out variants exist only once that library is loaded.
        is_linked = full_name in implemented and not full_name.startswith("quantized_")
        if out_arguments(operator) and not (is_linked or operator.namespace == "llama"):
            continue
        arguments = [argument for argument in schema.arguments if not argument.is_out]
        aliases, writes = sharing(operator, arguments)
        lowering = {
            "portable": bool({full_name, out_variant(operator)} & implemented)
            or (full_name.startswith("quantized_") and f"{operator.overloadpacket}." in names),
            "decomposes": operator in decomposed or is_composite(operator),
        }
        facts = {
            "parameters": [parameter(argument) for argument in arguments],
            "positional": sum(not argument.kwarg_only for argument in arguments),
            "aliases": aliases,
            "writes": writes,
            "flags": [*flags(operator), *(flag for flag, holds in lowering.items() if holds)],
        }
        facts = {key: fact for key, fact in facts.items() if fact != []}
        if schema.returns and all(str(result.type) == "Tensor" for result in schema.returns):
            facts["results"] = len(schema.returns)
        yield f"{full_name}\t{json.dumps(facts, separators=(',', ':'))}"
    for module, functions in SCALAR_FUNCTIONS.items():
        for function in functions.split():
            yield f'{module}.{function}\t{{"flags":["scalar"]}}'


def table() -> str:
    return "\n".join(["# Written by scripts/generate_operator_table.py", *sorted(lines()), ""])


if __name__ == "__main__":
    TABLE.write_text(table(), newline="\n")
