from collections.abc import Iterator

from edgelint_passes.findings import Finding
from edgelint_passes.model import TORCH_SAVE, Dialect, Model
from edgelint_passes.options import Options
from edgelint_passes.rule import Rule


class UnloadableEdgeArchive(Rule):
    """An edge program that was saved with `torch.export.save`.

    The save succeeds, and `torch.export.load` then cannot resolve the edge operators.

        exir.save(edge.exported_program(), "model.pt2")
    """

    name = "unloadable-edge-archive"
    advice = "save it with executorch.exir.save"

    def check_model(self, model: Model, options: Options) -> Iterator[Finding]:
        if model.container == TORCH_SAVE and any(
            each.dialect is Dialect.EDGE for each in model.programs
        ):
            yield self.finding(
                None, "this edge program was written by torch.export.save; use exir.save"
            )
