"""The rules as ExecuTorch passes."""

from collections.abc import Iterable
from typing import Any

from executorch.exir.pass_base import (
    ExportedProgramPassBase,
    ExportedProgramPassResult,
    ExportPass,
    PassResult,
)

from edgelint.pytorch import live
from edgelint.pytorch.fx_reader import read_module
from edgelint.pytorch.fx_writer import write_back
from edgelint.settings import Settings, combine, layer_of
from edgelint_passes.findings import Finding


def transform_passes(
    target: str = "generic",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    extend_safe_fixes: Iterable[str] | None = None,
    pre_quantization: bool = False,
) -> list[Any]:
    """Passes that apply the safe fixes, for `to_edge_transform_and_lower(transform_passes=...)`.

    With `pre_quantization`, one pass for the graph module that goes to `prepare_pt2e`. It removes
    the metadata asserts, and nothing that a quantizer might have annotated.
    """
    layer = layer_of(
        target=target, select=select, ignore=ignore, extend_safe_fixes=extend_safe_fixes
    )
    settings = combine([layer])
    return [RemoveMetadataAsserts(settings) if pre_quantization else ApplyFixes(settings)]


class ApplyFixes(ExportedProgramPassBase):  # type: ignore[misc]
    """All the rules in one pass, because one's fix often uncovers another's finding."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def call(self, exported_program: Any) -> Any:
        program, _ = live.fixed(exported_program, self._settings, self._settings.counts_as_safe)
        return ExportedProgramPassResult(program, program is not exported_program)


class RemoveMetadataAsserts(ExportPass):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings._replace(selected=settings.selected & {"leftover-assert"})

    def call(self, graph_module: Any) -> Any:
        program = read_module(graph_module)
        for graph in program.graph.with_subgraphs():
            for value in graph.raw.nodes:
                value.pinned = True  # so that no node goes with the assert that was its last user
        modified = live.mend(program, self._settings, self._is_wanted)
        write_back(program)
        return PassResult(graph_module, modified)

    def _is_wanted(self, finding: Finding) -> bool:
        return finding.nodes[0].op == "assert_metadata" and self._settings.counts_as_safe(finding)
