from collections.abc import Iterator

from edgelint_passes.rules.quantization.scale_rule import or_finer
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import warning

_RUINED_DB = 12


class NoisyOutput(Rule):
    """An output that is under 12 dB beside the float model's, as `--lower` measures it.

    The line is that of the layer which loses most. The sample inputs are used, unless `--inputs`
    gives real ones. On `portable` and `xnnpack` the figure is the runtime's, and elsewhere torch's.
    For a limit of your own, set the budget `sqnr`.
    """

    name = "noisy-output"
    usual = Variant(warning("the noise is over a quarter of the signal"))
    impact = Impact.ACCURACY
    advice = "calibrate on more real inputs"

    def could_have_fired(self, was_lowered: bool, was_compared: bool) -> bool:
        return was_lowered

    def check_program(self, graph: Context) -> Iterator[Match]:
        measured = graph.measured.fidelity
        if measured is None or measured.worst is None or measured.worst[1] >= _RUINED_DB:
            return
        place, decibels = measured.worst
        message = f"output {place} is at {decibels:.1f} dB on {measured.tried}"
        node, advice = None, None
        for layer in measured.worst_layers[:1]:
            node = next((other for other in graph if other.name == layer.node), None)
            message += f", and this {layer.operator} loses most, {layer}"
            advice = or_finer(self.advice, layer.operator, graph)
        yield self.match(node, message, advice=advice)
