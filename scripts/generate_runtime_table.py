"""Write lowering/tables/runtimes.txt: the kernels and the parts of the formats of each release.

They are read from the wheels, which are downloaded and never imported.
"""

import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from edgelint.runtimes.binaries import names_in
from edgelint_passes.lowering.kernels import RUNTIME_TABLE
from edgelint_passes.lowering.releases import RUNTIMES, Release
from generate_operator_lists import dotted, lines

_FOLDER = Path(__file__).parent.parent / ".tools" / "wheels"
_WITH_KERNELS = re.compile(
    r"_portable_lib|libcustom_ops_aot_lib|lib/libexecutorch(_kernels_\w+)?\.so"
)
_KERNEL = re.compile(r"(aten|dim_order_ops|et_copy|executorch_prim|llama)::(\w+)(\.\w+)?$")
_SCHEMAS = (
    "schema/program.fbs",
    "schema/scalar_type.fbs",
    "xnnpack/serialization/runtime_schema.fbs",
)
_DECLARATION = re.compile(r"(table|union|enum)\s+(\w+)[^{]*\{([^}]*)\}")


def wheel_of(release: Release) -> Path:
    if not (found := sorted(_FOLDER.glob(f"executorch-{release}.*.whl"))):
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest"]
        subprocess.run([*download, _FOLDER, f"executorch=={release}.*"], check=True)
        return wheel_of(release)
    return found[-1]


def kernels(wheel: zipfile.ZipFile) -> Iterator[str]:
    for member in wheel.namelist():
        if member.endswith(".so") and _WITH_KERNELS.search(member):
            with wheel.open(member) as library:
                found = map(_KERNEL.search, names_in(library))
                yield from (dotted(name[0]) for name in found if name)
    for entry in yaml.safe_load(wheel.read("executorch/kernels/quantized/quantized.yaml")):
        yield dotted(entry["func"].partition("(")[0])


def members_of_the_schemas(wheel: zipfile.ZipFile) -> Iterator[str]:
    """Such as `Program.named_data`."""
    for member in (name for name in wheel.namelist() if name.endswith(_SCHEMAS)):
        text = re.sub(r"//.*", "", wheel.read(member).decode())
        for kind, owner, body in _DECLARATION.findall(text):
            entries = body.split(";" if kind == "table" else ",")
            yield from (
                f"{owner}.{name[0]}" for text in entries if (name := re.search(r"\w+", text))
            )


def main() -> None:
    found = {}
    for release in RUNTIMES:
        with zipfile.ZipFile(wheel_of(release)) as wheel:
            keys = [*kernels(wheel), *members_of_the_schemas(wheel)]
        found[str(release)] = dict.fromkeys(keys, True)
    text = "\n".join(["# Written by scripts/generate_runtime_table.py", *lines(found), ""])
    Path(RUNTIME_TABLE.path).write_text(text, newline="\n")


if __name__ == "__main__":
    main()
