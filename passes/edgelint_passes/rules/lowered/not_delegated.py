from collections.abc import Iterator

from edgelint_passes.findings import Finding
from edgelint_passes.model import Model
from edgelint_passes.options import Options
from edgelint_passes.profiles import TARGETS
from edgelint_passes.rule import Rule


class NotDelegated(Rule):
    """A lowered model that does not call the target's backend, or calls another.

    A partitioner that is left out, or that takes no node, gives a valid .pte that runs on the
    portable kernels. A model that calls a second backend beside the target's gets a note.
    """

    name = "not-delegated"
    advice = "pass the target's partitioner to to_edge_transform_and_lower, or correct the target"

    def check_model(self, model: Model, options: Options) -> Iterator[Finding]:
        if not model.is_lowered:
            return
        wanted = TARGETS[options.target].backend
        calls = (node for program in model.programs for node in program.delegate_calls)
        backends = {node.args["delegate"].backend for node in calls}
        others = " and ".join(sorted(backends - {wanted}))
        if wanted not in backends:
            instead = f"it calls {others}" if others else "all of it runs on the CPU"
            yield self.finding(None, f"the model never calls {wanted}; {instead}")
        elif others:
            advice = f"link {others} into the app as well"
            yield self.finding(
                None, f"the model calls {others} beside {wanted}", variant="mixed", advice=advice
            )
