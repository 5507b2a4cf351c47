"""The rules as ExecuTorch passes."""

from collections.abc import Iterable, Mapping
from typing import Any

from executorch.exir import pass_base

from edgelint.config.settings import Settings, combine, layer_of
from edgelint.pytorch.fx import live
from edgelint.pytorch.fx.reader import read_exported, read_module
from edgelint.pytorch.fx.writer import write_back
from edgelint.worker.protocol import installed_release
from edgelint_passes.ir import Op, Program
from edgelint_passes.rules.match import Match


def transform_passes(
    target: str = "generic",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    extend_safe_fixes: Iterable[str] | None = None,
    rounding_fixes: bool = False,
    pre_quantization: bool = False,
    methods: Any = None,
) -> list[Any]:
    """Passes that apply the safe fixes, for `to_edge_transform_and_lower(transform_passes=...)`.

    `rounding_fixes` adds those that change inference only by rounding.

    `methods` is all that goes into the .pte: one program, or programs by name. Without it, no
    buffer counts as a constant, because a pass sees one method and another may write the buffer.

    With `pre_quantization`, one pass for the graph module that goes to `prepare_pt2e`. It removes
    the metadata asserts, and nothing that a quantizer might have annotated.
    """
    layer = layer_of(
        target=target,
        select=select,
        ignore=ignore,
        extend_safe_fixes=extend_safe_fixes,
        rounding_fixes=rounding_fixes,
    )
    settings = combine([layer, {"executorch": installed_release()}])
    if pre_quantization:
        return [RemoveMetadataAsserts(settings)]
    if methods is None:
        return [ApplyFixes(settings, None)]
    programs = methods.values() if isinstance(methods, Mapping) else [methods]
    read = [read_exported(live.expect_program(program)) for program in programs]
    return [ApplyFixes(settings, read)]


class ApplyFixes(pass_base.ExportedProgramPassBase):  # type: ignore[misc]
    """All the rules in one pass, because one's fix often uncovers another's match."""

    def __init__(self, settings: Settings, methods: list[Program] | None) -> None:
        self._settings, self._methods = settings, methods

    def call(self, exported_program: Any) -> Any:
        settings = self._settings
        program, _ = live.fixed(exported_program, settings, settings.allows_fix, self._methods)
        return pass_base.ExportedProgramPassResult(program, program is not exported_program)


class RemoveMetadataAsserts(pass_base.ExportPass):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings._replace(selected=settings.selected & {"leftover-assert"})

    def call(self, graph_module: Any) -> Any:
        program = read_module(graph_module)
        for graph in program.graph.with_subgraphs():
            for value in graph.raw.nodes:
                value.must_stay = True  # else it is removed with an assert that was its last user
        modified = live.apply_fixes(program, self._settings, self._is_wanted)
        write_back(program)
        return pass_base.PassResult(graph_module, modified)

    def _is_wanted(self, match: Match) -> bool:
        return match.nodes[0].op is Op.ASSERT_METADATA and self._settings.counts_as_safe(match)
