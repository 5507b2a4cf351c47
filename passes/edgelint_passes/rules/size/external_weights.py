from collections.abc import Iterator

from edgelint_passes.ir import Model
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.phrases import counted, in_bytes
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import error, note, warning


class ExternalWeights(Rule):
    """A .pte that keeps weights in a .ptd file, and a tensor that is missing from it or differs.

    The .ptd is sought in the same folder. One counts if it has the .pte's name, is the only one, or
    holds a tensor that is needed.
    """

    name = "external-weights"
    usual = Variant(
        error("the method fails to load"), "Missing or mismatched", outcome=Outcome.FAILS_TO_LOAD
    )
    absent = Variant(
        warning("the method loads only if the app gets it from elsewhere"), "No .ptd beside it"
    )
    present = Variant(note("the app has to load both"), "All there")
    impact = Impact.OTHER
    advice = "write the .pte and the .ptd from one lowering, and commit them together"

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        if model.external is None:
            return
        keys, files, file_bytes, faults = model.external
        for fault in faults:
            yield self.match(None, fault, topic="faults")
        needs = f"it needs {counted(len(keys), 'tensor')}"
        if files and not faults:
            message = f"{needs} from {' and '.join(files)} ({in_bytes(file_bytes)})"
            yield self.match(None, message, variant=self.present, advice="ship them together")
        elif not faults:
            message = f"{needs} from a .ptd file, and none is beside it"
            yield self.match(None, message, variant=self.absent, topic="absent")
