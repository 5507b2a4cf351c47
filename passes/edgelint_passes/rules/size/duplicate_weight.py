from collections.abc import Iterator

from edgelint_passes.editing.edits import Share
from edgelint_passes.ir import Model, Value
from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES, DuplicateWeights
from edgelint_passes.phrases import in_bytes
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note, warning

_QUANTIZED = ("torchao", "quantized_decomposed")
_TIED = "quantize the embedding, so that the CPU's copy is small, or untie the head and prune it"


class DuplicateWeight(Rule):
    """The same weight, stored twice, also for two methods.

    Most often it is an embedding table that is tied to the head: the CPU looks tokens up in one
    copy, and the delegate packs another. Only weights of 16 KiB or more count, and their contents
    are compared only where their sizes match.

    In a .pte the fix points both at one copy, unless that is inside a delegate's blob or a .ptd.
    """

    name = "duplicate-weight"
    usual = Variant(warning("the file is that much larger"), "Stored twice")
    ahead = Variant(note("the .pte will be that much larger"), "Read by the delegate and the CPU")
    impact = Impact.OTHER
    fix_kind = FixKind.IN_PLACE
    advice = "make them one tensor before export, as in `head.weight = embedding.weight`"

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        groups = [group for group in model.duplicate_weights if not group.movable[1:]]
        state = (value for program in model.programs for value in program.state if groups)
        qparams = {value.state_name for value in state if _is_a_qparam(value)}
        return (self._of(group, model) for group in groups if not qparams.issuperset(group.names))

    def _of(self, group: DuplicateWeights, model: Model, fix: Fix | None = None) -> Match:
        first, *others = group.names
        wasted, more = in_bytes(group.nbytes * len(others)), " and others" if others[1:] else ""
        message = f"{first} is stored again as {others[0]}{more}, which takes {wasted}"
        advice = _TIED if model.is_lowered and not fix else None
        return self.match(None, message, fix, advice=advice, topic=first)

    def check_program(self, graph: Context) -> Iterator[Match]:
        model, pte, forecast = graph.model, graph.program.pte, graph.forecast
        for group in model.duplicate_weights if graph.program is model.programs[0] else ():
            if pte and group.movable[1:] and group.movable not in pte.merged:
                yield self._of(group, model, Fix.safe([Share(group.movable)]))
        for value in () if graph.program.is_lowered else graph.program.state:
            if len(value.users) > 1 and value.type.nbytes >= NOTABLE_WEIGHT_BYTES:
                places = {
                    forecast.is_delegated(user): user
                    for user in value.readers
                    if forecast.is_delegated(user) or forecast.on_cpu(user)
                }
                if len(places) > 1 and not value.is_mutated:
                    subject = f"{value.state_name} ({in_bytes(value.type.nbytes)})"
                    message = f"{subject} will be stored for the CPU and the delegate"
                    yield self.match(places[True], message, variant=self.ahead, advice=_TIED)


def _is_a_qparam(value: Value) -> bool:
    """Whether it is a scale or zero point, which torchao stores per layer and no user can tie."""
    users = value.users
    is_quantized = all(user.operator.namespace in _QUANTIZED for user in users)
    return bool(users) and is_quantized and all(user.input is not value for user in users)
