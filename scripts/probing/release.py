"""What the installed ExecuTorch lists: its kernels, and what each partitioner knows."""

import importlib.metadata
from pathlib import Path
from typing import Any

import yaml
from executorch import exir
from executorch.runtime import Runtime

from edgelint.pytorch.lower.backends import Lowering


def installed(target: str) -> dict[str, Any]:
    folder = Path(exir.__file__).parent.parent / "kernels"
    libraries = {
        library: {_name(entry) for entry in yaml.safe_load((folder / library / file).read_text())}
        for library, file in (("portable", "functions.yaml"), ("quantized", "quantized.yaml"))
    }
    registered = {name.partition(".")[0] for name in Runtime.get().operator_registry.operator_names}
    own = {name for name in registered if name.startswith("aten::") and "::sym_" not in name}
    libraries["optimized"] = own - libraries["portable"] - {"aten::_local_scalar_dense"}
    return {
        "release": [int(n) for n in importlib.metadata.version("executorch").split(".")[:2]],
        "kernels": {library: sorted(names) for library, names in libraries.items()},
        "target": target,
        "knows": sorted(Lowering(target).partitioners[0].target_partitioner_configs)
        if target == "xnnpack"
        else [],
    }


def _name(entry: dict[str, Any]) -> str:
    name: str = (entry.get("op") or entry["func"]).partition("(")[0].partition(".")[0]
    return name if "::" in name else f"aten::{name}"
