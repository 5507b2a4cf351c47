from collections.abc import Iterator

from edgelint_passes.editing.edits import MoveConstants
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import error, note, warning

_REFUSED_FROM = Release(1, 3)


class InlineConstants(Rule):
    """A .pte in the old layout, whose constants are among its tables and not in a segment.

    From ExecuTorch 1.3 on, a runtime that was built with CMake refuses it, and every stock build is
    one. The fix moves the constants into a segment, which every release from 0.4 on reads.
    """

    name = "inline-constants"
    usual = Variant(
        error("the file fails to load on the device"),
        "The app refuses it",
        outcome=Outcome.FAILS_TO_LOAD,
    )
    perhaps = Variant(
        warning("an app with 1.3 or later fails to load it; --executorch names your release"),
        "No release is named",
    )
    ahead = Variant(note("it will not load once the app has 1.3 or later"), "The app reads it")
    impact = Impact.OTHER
    fix_kind = FixKind.IN_PLACE
    advice = "export it again, with ExecuTorch 0.5 or later"

    def check_program(self, graph: Context) -> Iterator[Match]:
        if all(method.pte and method.pte.has_inline_constants for method in graph.model.programs):
            fix, variant = Fix.safe([MoveConstants()]), self._variant(graph.options.runtime)
            message = "the file keeps its constants inline, as only old releases wrote them"
            yield self.match(None, message, fix, variant=variant)

    def _variant(self, runtime: Runtime) -> Variant:
        stated = {build.reads_inline_constants for build in runtime.builds} - {None}
        if stated:
            return self.ahead if any(stated) else self.usual
        if runtime.is_release_assumed:
            return self.perhaps
        return self.usual if runtime.release_of_the_app >= _REFUSED_FROM else self.ahead
