from collections.abc import Iterator

from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import Model, Op
from edgelint_passes.lowering.work.units import multiply_adds
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.costs import note, warning
from edgelint_passes.targets.target import Target

_MANY_MULTIPLY_ADDS = 10**7


class NotDelegated(Rule):
    """A lowered model that does not call the target's backend, or calls another.

    A partitioner that is left out, or that takes no node, gives a valid .pte that runs on the
    portable kernels. A model that calls a second backend beside the target's gets a note.

    Without a target, a .pte that runs convolutions or large products with no delegate at all gets
    the warning. `--fix --relower` delegates it, and `target = "portable"` says that it is meant.
    """

    name = "not-delegated"
    usual = Variant(
        warning("the model does not run where it is meant to"), "It never calls the backend"
    )
    mixed = Variant(
        note("the model loads only where both backends are present"), "It also calls another"
    )
    slow = Variant(
        warning("XNNPACK runs those many times as fast"), "It has no target and no backend"
    )
    impact = Impact.DELEGATION
    advice = "pass the target's partitioner to to_edge_transform_and_lower, or correct the target"

    def runs_on(self, target: Target) -> bool:
        return target.delegate is not None or target is GENERIC

    def check_program(self, graph: Context) -> Iterator[Match]:
        if graph.target is not GENERIC or not graph.program.pte or _has_a_backend(graph.model):
            return
        backend = GENERIC.most_used.backends(graph.options.runtime)[-1]
        heavy = [n for n in graph if n.op in HEAVY and not backend.refusal(n)]
        convolutions = sum(node.op is Op.CONVOLUTION for node in heavy)
        if convolutions or sum(map(multiply_adds, heavy)) >= _MANY_MULTIPLY_ADDS:
            noun = "convolution" if convolutions else "matrix product"
            work = counted(convolutions or len(heavy), noun)
            message = f"{graph.program.name} calls no delegate, and has {work} on portable kernels"
            advice = 'set target = "portable" if that is meant'
            match = self.match(heavy, message, variant=self.slow, advice=advice)
            yield match._replace(needs_lowering=True)

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        if not model.is_lowered or options.target is GENERIC:
            return
        wanted, own = options.target.delegate, options.target.delegates
        calls = (node for program in model.programs for node in program.delegate_calls)
        backends = {node.args["delegate"].backend for node in calls}
        others = " and ".join(sorted(backends - own))
        if not backends and _refuses_the_heavy_work(model, options):
            return  # so the partitioner may well have been passed, and cpu-fallback says why
        if backends.isdisjoint(own):
            instead = f"it calls {others}" if others else "all of it runs on the CPU"
            match = self.match(None, f"the model never calls {wanted}; {instead}")
            yield match._replace(needs_lowering=not others)
        elif others:
            advice = f"link {others} into the app as well"
            message = f"the model calls {others} beside {wanted}"
            yield self.match(None, message, variant=self.mixed, advice=advice)


def _has_a_backend(model: Model) -> bool:
    return any(program.delegate_calls for program in model.programs)


def _refuses_the_heavy_work(model: Model, options: Options) -> bool:
    backend = options.target.backends(options.runtime)[-1]
    heavy = (node for program in model.programs for node in program.nodes if node.op in HEAVY)
    refusals = [backend.refusal(node) for node in heavy]
    return options.target.has_a_forecast and bool(refusals) and all(refusals)
