"""Write the lists in lowering/tables/: each release's kernels, and what each partitioner knows.

They are read from ExecuTorch's own registries, in one process for each release.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import releases
from edgelint_passes.ir.operators import full_name_of
from edgelint_passes.lowering.release_table import ReleaseTable

Facts = dict[str, Any]
_DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


def _executorch(module: str) -> Any:
    return importlib.import_module(f"executorch.{module}")


def _root() -> Path:
    return Path(_executorch("exir").__file__).parent.parent


def _overloads() -> Iterator[Any]:
    from generate_operator_table import out_arguments, overloads

    return (operator for operator in overloads() if not out_arguments(operator))


def _edge(operator: Any) -> Any:
    return reduce(getattr, str(operator).split("."), _executorch("exir.dialects._ops").ops.edge)


def _full_name(target: Any) -> str:
    if callable(target) and not hasattr(target, "_schema"):
        return f"{target.__module__}.{target.__name__}"
    return str(target._op if hasattr(target, "to_out_variant") else target)


def _names(dtypes: Any) -> str:
    names = {str(dtype).removeprefix("torch.") for dtype in dtypes}
    return " ".join(name for name in _DTYPES if name in names)


def kernels() -> Facts:
    """For each out variant, the libraries that have its kernel, and its functional operator."""
    import yaml

    found: Facts = {}
    for library, file in (("portable", "functions.yaml"), ("quantized", "quantized.yaml")):
        for entry in yaml.safe_load((_root() / "kernels" / library / file).read_text()):
            name = (entry.get("op") or entry["func"]).partition("(")[0]
            found.setdefault(dotted(name), []).append(library)
    for name in _executorch("runtime").Runtime.get().operator_registry.operator_names:
        is_built_in = "::sym_" in name or "_local_scalar_dense" in name
        if name.startswith("aten::") and not is_built_in:
            found.setdefault(dotted(name), ["optimized"])
    functional = {facts["out"]: key for key, facts in reversed(dialect().items()) if "out" in facts}
    return {
        kernel: {"in": libraries} | ({"of": functional[kernel]} if kernel in functional else {})
        for kernel, libraries in found.items()
    }


def dotted(name: str) -> str:
    name = name.replace("::", ".") if "::" in name else f"aten.{name}"
    return name if name.count(".") == 2 else f"{name}.default"


@cache
def dialect() -> Facts:
    """For each functional operator: whether it is core ATen, its out variant, and its dtypes."""
    _executorch("runtime").Runtime.get()
    _executorch("kernels.quantized")  # which registers its out variants
    check = _executorch("exir.verification.verifier").EXIRATenDialectVerifier().check_valid_op
    found: Facts = {}
    for operator in _overloads():
        facts: Facts = {}
        with suppress(Exception):
            check(operator)
            facts["core"] = True
        with suppress(RuntimeError, AssertionError, AttributeError):
            facts["out"] = str(_edge(operator).to_out_variant())
        if facts and not operator._schema.is_mutable:
            found[str(operator)] = facts | _dtypes_of(operator)
    for function in _executorch(
        "exir.passes.executorch_prim_ops_registry"
    )._PYTHON_SYM_OPS_TO_EXECUTORCH_SYM_OPS:
        found[_full_name(function)] = {"core": True}
    return found


def _dtypes_of(operator: Any) -> Facts:
    """For each tensor argument the dtypes that it may not have, and the pairs that must agree."""
    with suppress(AttributeError):
        allowed = _edge(operator)._schema.dtype_constraint
        tensors = [a.name for a in operator._schema.arguments if "Tensor" in str(a.type)]
        rows = [
            {name: allowed.type_alias[alias].types for name, alias in row.items()}
            for row in allowed.type_constraint
        ]
        names = [name for name in tensors if rows and all(name in row for row in rows)]
        taken = {
            name: _names(dtype for row in rows for dtype in row[name]).split() for name in names
        }
        refused = {name: " ".join(n for n in _DTYPES if n not in taken[name]) for name in names}
        refused = {name: dtypes for name, dtypes in refused.items() if dtypes}
        pairs = [
            pair
            for pair in combinations(names, 2)
            if all(row[pair[0]] == row[pair[1]] and len(row[pair[0]]) == 1 for row in rows)
        ]
        return {key: fact for key, fact in (("refuses", refused), ("alike", pairs)) if fact}
    return {}


def xnnpack() -> Facts:
    partitioner = _executorch("backends.xnnpack.partition.xnnpack_partitioner").XnnpackPartitioner()
    known = partitioner.target_partitioner_configs
    return {str(operator): True for operator in _overloads() if operator.__name__ in known}


def vulkan() -> Facts:
    found: Facts = {}
    registry, utils = (
        _executorch(f"backends.vulkan.{module}") for module in ("op_registry", "utils")
    )
    for target, features in registry.vulkan_supported_ops.items():
        full_name = dotted(target) if isinstance(target, str) else _full_name(target)
        facts: Facts = {"any rank": True} if features.supports_highdim else {}
        for side, sets in (
            ("inputs", features.inputs_dtypes),
            ("outputs", features.outputs_dtypes),
        ):
            if sets.vals != [utils.ALL_T]:
                facts[side] = list(map(_names, sets.vals))
        found |= {} if full_name.startswith("et_vk") else {full_name: facts}
    return found


def coreml() -> Facts:
    module = _executorch("backends.apple.coreml.partition.coreml_partitioner")
    knows = module.ct.converters.mil.frontend.torch.is_torch_fx_node_supported
    refused = set(map(_full_name, module._UNSUPPORTED_OP_TARGETS))
    sizes = _executorch("exir.passes.executorch_prim_ops_registry")
    targets = [*_overloads(), *sizes._PYTHON_SYM_OPS_TO_EXECUTORCH_SYM_OPS]
    found: Facts = {}
    for target in (target for target in targets if _full_name(target) not in refused):
        with suppress(AttributeError, AssertionError):
            edge = _edge(target) if hasattr(target, "_schema") else target
            is_written = hasattr(target, "_schema") and target._schema.is_mutable
            if not is_written and knows(SimpleNamespace(op="call_function", target=edge)):
                found[_full_name(target)] = True
    return found


def tosa() -> Facts:
    """For each operator, the TOSA profiles that support it, and U55 if the Ethos-U55 does."""
    support = "backends.arm.operator_support"
    lists = _executorch(f"{support}.tosa_profile_supported_op_lists")
    checks = _executorch(f"{support}.tosa_supported_operators").get_registered_tosa_support_checks
    spec = _executorch("backends.arm.tosa").TosaSpecification.create_from_string
    not_on_u55 = _executorch(f"{support}.ethos_u55_support").EthosU55NotSupported.unsupported_ops
    found: Facts = {}
    for profile, listed in (
        ("INT", lists.TOSA_PRO_INT_SupportList),
        ("FP", lists.TOSA_PRO_FP_SupportList),
    ):
        checked = (
            target for check in checks(spec(f"TOSA-1.0+{profile}")) for target in check.targets
        )
        for target in {*listed, *checked}:
            has_u55 = profile == "INT" and target not in not_on_u55
            found.setdefault(_full_name(target), []).extend([profile, *["U55"] * has_u55])
    return found


def cortex_m() -> Facts:
    """The operators for which the Cortex-M passes have a CMSIS-NN kernel."""
    source = (_root() / "backends/cortex_m/passes/aten_to_cortex_m_pass.py").read_text()
    pattern = r"register_dialect_substitution\(\s*exir_ops\.edge\.(aten\.[\w.]+)"
    return dict.fromkeys(re.findall(pattern, source), True)


def qnn() -> Facts:
    """Each operator that Qualcomm's backend builds, keeps whole, rewrites or leaves on the CPU."""
    os.environ.setdefault("QNN_SDK_ROOT", os.devnull)  # or importing the backend downloads the SDK
    found: Facts = {}
    for file in sorted((_root() / "backends/qualcomm/_passes").glob("*.py")):
        if re.match("decompose|convert|canonical|re(place|move|compose)|lift|expand", file.name):
            text = file.read_text()
            # Some passes find their operator by a substring of its name.
            by_substring = map(full_name_of, re.findall(r'"([a-z_.]+)" in str\(\w+\.target', text))
            names = re.findall(r"(?:aten|dim_order_ops)\.\w+\.\w+", text)
            found |= dict.fromkeys([*names, *by_substring], "rewritten")
    builders = _executorch("backends.qualcomm.builders.node_visitor_manager")._node_visitor_dict
    found |= dict.fromkeys(builders, "built")
    lists = _executorch("backends.qualcomm.partition.common_defs")
    skipped = map(_full_name, (*lists.not_supported_operator, *lists.to_be_implemented_operator))
    found |= {name: "skipped" for name in skipped if found.get(name) != "rewritten"}
    kept = _executorch("backends.qualcomm.partition.utils").get_skip_decomp_table()
    return found | dict.fromkeys(map(_full_name, kept), "kept")


LISTS = (kernels, dialect, xnnpack, vulkan, coreml, tosa, cortex_m, qnn)


def lines(by_release: dict[str, Facts]) -> Iterator[str]:
    """A line for each change of a fact. `by_release` is ordered from the oldest release."""
    for key in sorted({key for facts in by_release.values() for key in facts}):
        before = None
        for release, facts in by_release.items():
            if facts.get(key) != before:
                before = facts.get(key)
                since = "" if release == next(iter(by_release)) else f"{release}\t"
                yield f"{key}\t{since}{json.dumps(before, separators=(',', ':'))}"


def main() -> None:
    found = {}
    for release in releases.NAMES:
        with tempfile.NamedTemporaryFile() as file:
            command = [sys.executable, __file__, file.name]
            subprocess.run(command, env=releases.environment_for(release), check=True)
            found[release] = json.load(file)
    for name in (read.__name__ for read in LISTS):
        body = lines({release: lists[name] for release, lists in found.items()})
        text = "\n".join(["# Written by scripts/generate_operator_lists.py", *body, ""])
        Path(ReleaseTable(name.replace("_", "-")).path).write_text(text, newline="\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        Path(sys.argv[1]).write_text(json.dumps({read.__name__: read() for read in LISTS}))
    else:
        main()
