"""The base of the rules that find, from its scales, where quantization ruined a model."""

from collections.abc import Iterator

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.analysis.scales import kind_of, tensors_of
from edgelint_passes.analysis.spans import Spans
from edgelint_passes.ir import Value, sizes
from edgelint_passes.rules.rule import Context, Impact, Match, Rule
from edgelint_passes.targets.catalogue import BACKENDS, GENERIC
from edgelint_passes.targets.target import Quantizer


class ScaleRule(Rule):
    impact = Impact.ACCURACY

    def check_program(self, graph: Context) -> Iterator[Match]:
        spans = Spans(graph.program.weights)
        for tensor in graph.program_analysis(tensors_of):
            if match := self.check_tensor(tensor, spans, graph):
                yield match

    def check_tensor(self, tensor: Value, spans: Spans, graph: Context) -> Match | None:
        raise NotImplementedError


def named(tensor: Value) -> str:
    """Describes a tensor by operator and shape, since a delegate's blob has no source lines."""
    return f"{kind_of(tensor)} of {list(map(sizes.example, tensor.shape))}"


def quantizer_of(graph: Context) -> Quantizer | None:
    """The quantizer that made the model, as far as the graph and the target show."""
    own = (GENERIC.most_used if graph.target.runs_on_the_host else graph.target).quantizer
    own = GENERIC.most_used.quantizer if graph.target is GENERIC else own
    is_arms = any(ARM_MARK in str(node.meta.get("custom")) for node in graph)
    arms = (n.quantizer for n in BACKENDS.values() if n.quantizer and n.quantizer.mark == ARM_MARK)
    return next(arms) if is_arms and not (own and own.mark) else own


def or_finer(advice: str, operator: str, graph: Context) -> str:
    quantizer = quantizer_of(graph)
    ways = quantizer.precision_advice if quantizer else {}
    way = ways.get(operator, ways.get(""))
    return f"{advice}, or {way}" if way else advice
