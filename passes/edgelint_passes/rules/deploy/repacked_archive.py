from collections.abc import Iterator

from edgelint_passes.ir import Model
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Match, Rule, Variant
from edgelint_passes.targets.costs import error


class RepackedArchive(Rule):
    """A .pt2 that was unzipped and zipped again, with entries that torch cannot load.

    `zip -r` adds an entry for each folder, and macOS adds `__MACOSX` and `.DS_Store`.
    `torch.export.load` fails on anything outside the root folder, and on anything under `models/`
    that is not a program.
    """

    name = "repacked-archive"
    usual = Variant(error("torch.export.load fails on it"), outcome=Outcome.FAILS_TO_LOWER)
    advice = "save it again with torch.export.save, or delete those entries with `zip -d`"

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        if strays := model.stray_members:
            more = f" and {len(strays) - 1} more" if strays[1:] else ""
            yield self.match(None, f"the archive has the stray entry {strays[0]}{more}")
