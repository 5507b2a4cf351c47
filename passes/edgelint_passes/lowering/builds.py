"""What a file of an app's build shows that the app links."""

from enum import Enum, auto
from typing import NamedTuple

from edgelint_passes.lowering.releases import Release

BUILT_IN = "runtime"  # as a kernel's library: the runtime itself registers it
_SELECTABLE = ("aten", "dim_order_ops")  # the other libraries are linked beside a selective build


class Kind(Enum):
    BINARY = auto()
    SELECTIVE = auto()
    GRADLE = auto()
    SWIFT = auto()
    REACT_NATIVE = auto()


class Build(NamedTuple):
    """A field is None where the file does not say."""

    path: str
    kind: Kind
    backends: frozenset[str] | None = None
    kernels: frozenset[str] | None = None  # as they are registered, such as "aten::add.out"
    libraries: frozenset[str] | None = None  # of kernels
    dtypes: frozenset[tuple[str, str]] = frozenset()  # of the kernels that have only some
    release: Release | None = None
    reads_inline_constants: bool | None = None
    lost_library: str | None = None  # one that it loads, and that was not found

    def has_backend(self, backend: str) -> bool | None:
        if self.backends is None or (self.kind is Kind.BINARY and "Backend" not in backend):
            return None
        return _is_among(backend, self.backends)

    def has_kernel(self, kernel: str, library: str | None) -> bool | None:
        """`library` is the one of ExecuTorch's that has the kernel, if any does."""
        if self.libraries is not None:
            return library == BUILT_IN or library in self.libraries
        if self.kernels is None:
            return None
        if any(_is_among(name, self.kernels) for name in (kernel, f"{kernel}.default")):
            return True
        if self.kind is Kind.BINARY:
            return False
        namespace = kernel.partition("::")[0]
        is_selected = any(name.startswith(f"{namespace}::") for name in self.kernels)
        return False if library != BUILT_IN and (is_selected or namespace in _SELECTABLE) else None

    def has_an_overload_of(self, operator: str) -> bool:
        return any(name.partition(".")[0].endswith(operator) for name in self.kernels or ())


def _is_among(name: str, names: frozenset[str]) -> bool:
    """A linker may store a string as the end of another, or right behind other data."""
    return name in names or any(other.endswith(name) for other in names)
