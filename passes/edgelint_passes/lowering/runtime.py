"""The ExecuTorch release, kernel libraries and recipe that will lower and run a model."""

from collections.abc import Iterable
from enum import Enum
from fnmatch import fnmatchcase
from typing import NamedTuple

from edgelint_passes.lowering.builds import Build
from edgelint_passes.lowering.releases import RELEASES, Release

LIBRARIES = ("portable", "optimized", "quantized", "llm", "torchao")


class Recipe(Enum):
    DEFAULT = "default"  # the partitioner alone, with every setting at its default
    BACKEND = "backend"  # with the backend's own compile configuration and transform passes
    LLM = "llm"  # as ExecuTorch's export_llm does it


class Runtime(NamedTuple):
    release: Release = RELEASES[-1]
    libraries: frozenset[str] = frozenset(LIBRARIES)
    custom_kernels: tuple[str, ...] = ()
    recipe: Recipe = Recipe.DEFAULT
    is_release_assumed: bool = False  # the user has named none, and may have any
    builds: tuple[Build, ...] = ()  # the files that together show what the app links
    older_release: Release | None = None  # the app's, if it is before any whose lowering is known

    @property
    def release_of_the_app(self) -> Release:
        return self.older_release or self.release

    @property
    def other_releases(self) -> list[Release]:
        """The other releases that the app may have, if the user has named none."""
        others = [release for release in RELEASES if release != self.release]
        return others if self.is_release_assumed else []

    def has_backend(self, backend: str) -> bool | None:
        """None where no file of the app's build says."""
        return _by_any(build.has_backend(backend) for build in self.builds)

    def has_kernel(self, kernel: str, library: str | None) -> bool | None:
        return _by_any(build.has_kernel(kernel, library) for build in self.builds)

    def links(self, name: str) -> bool:
        """Whether the user has listed the operator among their own kernels."""
        return any(fnmatchcase(name, _without_overload(entry)) for entry in self.custom_kernels)


def _by_any(verdicts: Iterable[bool | None]) -> bool | None:
    return max((verdict for verdict in verdicts if verdict is not None), default=None)


def _without_overload(entry: str) -> str:
    namespace, _, rest = entry.replace("::", ".").partition(".")
    return f"{namespace}::{rest.partition('.')[0]}" if rest else f"*::{namespace}"
