from collections.abc import Iterator

from edgelint_passes.ir import Dialect, Model
from edgelint_passes.ir.model import TORCH_SAVE
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Match, Rule, Variant
from edgelint_passes.targets.costs import error


class UnloadableEdgeArchive(Rule):
    """An edge program that was saved with `torch.export.save`.

    The save succeeds, and `torch.export.load` then cannot resolve the edge operators.

        exir.save(edge.exported_program(), "model.pt2")
    """

    name = "unloadable-edge-archive"
    usual = Variant(
        error("neither torch.export.load nor exir.load can load it"), outcome=Outcome.FAILS_TO_LOWER
    )
    advice = "save it with executorch.exir.save"

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        dialects = (program.dialect for program in model.programs)
        if model.container == TORCH_SAVE and Dialect.EDGE in dialects:
            message = "this edge program was written by torch.export.save; use exir.save"
            yield self.match(None, message)
