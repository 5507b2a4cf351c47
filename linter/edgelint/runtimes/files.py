"""Tells the files of the `runtime` setting apart, and reads each once."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache

from edgelint.disk import paths
from edgelint.errors import EdgelintError, ModelError, describe
from edgelint.runtimes import binaries, selective, shared_libraries, stock
from edgelint_passes.lowering.build_lines import COMPONENTS
from edgelint_passes.lowering.builds import Build, Kind

_BY_SUFFIX: dict[tuple[str, ...], Callable[[str, str], Build]] = {
    (".yaml", ".yml"): selective.read,
    (".gradle", ".kts", ".toml"): stock.read_gradle,
    (".json", ".resolved"): stock.read_json,
}
_KINDS = (
    "name an ELF or Mach-O binary, an .a, .aar, .apk or .xcframework, a selected_operators.yaml, "
    "a Gradle file, a Package.resolved or a package.json"
)
_MAX_TEXT_BYTES = 2**24


def builds_in(files: Sequence[str], earlier: Callable[[str], bytes | None] | None) -> list[Build]:
    """`earlier` gives a text file as it was at another revision. Raises EdgelintError."""
    named, builds = frozenset(map(os.path.basename, files)), []
    for path in map(os.path.abspath, files):
        shown = min(paths.for_display(path), path, key=len)
        try:
            builds.append(_build_in(path, shown, named, earlier))
        except (ModelError, OSError) as error:
            raise EdgelintError(f"{shown}: {describe(error)}") from None
    if all(build.kind is Kind.BINARY and not _shows_executorch(build) for build in builds):
        listed = ", ".join(build.path for build in builds)
        raise EdgelintError(f"{listed}: no part of ExecuTorch is there, and `runtime` needs one")
    return builds


def _build_in(
    path: str, shown: str, named: frozenset[str], earlier: Callable[[str], bytes | None] | None
) -> Build:
    for suffixes, read in _BY_SUFFIX.items():
        if path.lower().endswith(suffixes):
            data = (earlier and earlier(path)) or _contents_of(path)
            return read(shown, paths.decoded(data, path))
    status = os.stat(path)
    return _of_binaries(path, shown, named, (status.st_ino, status.st_ctime_ns))


def _contents_of(path: str) -> bytes:
    with paths.open_regular(path) as file:
        if len(data := file.read(_MAX_TEXT_BYTES + 1)) > _MAX_TEXT_BYTES:
            raise ModelError(f"it has more than {_MAX_TEXT_BYTES // 2**20} MiB")
    return data


@lru_cache(maxsize=64)
def _of_binaries(path: str, shown: str, named: frozenset[str], version: object) -> Build:
    """`version` only keeps the cache fresh."""
    if os.path.isdir(path):
        return binaries.build_of(shown, binaries.names_under(path), None)
    with paths.open_regular(path) as file:
        if not file.read(len(binaries.ARCHIVE)).startswith((*binaries.MAGICS, binaries.ZIP)):
            raise ModelError(f"it does not show what an app links; {_KINDS}")
    libraries, lost = shared_libraries.loaded_by(path, named)
    names = set[str]().union(*map(binaries.names_under, [path, *libraries]))
    return binaries.build_of(shown, names, lost)


def _shows_executorch(build: Build) -> bool:
    has_kernels = any(name.endswith(".out") for name in build.kernels or ())
    is_a_backend = any(build.has_backend(name) for name in COMPONENTS if "Backend" in name)
    has_the_runtime = build.reads_inline_constants is not None
    return has_kernels or is_a_backend or has_the_runtime or bool(build.lost_library)
