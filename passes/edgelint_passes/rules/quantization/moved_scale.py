from collections.abc import Iterator

from edgelint_passes.analysis import scales
from edgelint_passes.analysis.scales import kind_of, scale_of, source_of, stored_as, tensors_of
from edgelint_passes.analysis.spans import covered_by
from edgelint_passes.ir import Model, Quantization, Value, sizes
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import Scales
from edgelint_passes.rules.quantization.scale_rule import named
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import warning

_FAR_RATIO, _FAR_SHIFT = 4, 0.4  # of a scale; of a zero point, as a share of the range
_LEAST_ELEMENTS = 256  # the range of fewer differs by chance


class MovedScale(Rule):
    """An activation's scale or zero point that moved far since the earlier version.

    It needs `--since` or `edgelint diff`. Far is a scale that is four times as large or as small,
    or a zero point that moved by two fifths of the range. A new calibration on similar data stays
    well within that. It is a note where the change repairs a quantization that was ruined.
    """

    name = "moved-scale"
    usual = Variant(warning("calibration saw other data, or some tensor now has a few levels"))
    impact = Impact.ACCURACY
    advice = "check the calibration's data and preprocessing; --lower --inputs FILE measures it"

    def could_have_fired(self, was_lowered: bool, was_compared: bool) -> bool:
        return was_compared

    def check_program(self, graph: Context) -> Iterator[Match]:
        earlier = graph.options.earlier_scales
        if not earlier:
            return
        before = earlier.get(graph.program.name, earlier.get("", {}))
        moved = [
            (tensor, old, new)
            for place, alike in _by_place(graph.program_analysis(tensors_of)).items()
            if len(before.get(place, ())) == len(alike)
            for tensor, old in zip(alike, before[place], strict=True)
            if (new := scale_of(tensor)) and _is_far(tensor, old, new)
        ]
        if moved:
            first, old, new = moved[0]
            source = source_of(first)
            message = (
                f"{counted(len(moved), 'scale')} moved far, first that of {named(source)}: "
                f"it covered {covered_by(old)}, and now covers {covered_by(new)}"
            )
            yield self.match(source.producer, message)._replace(amount=len(moved))


def scales_in(model: Model) -> dict[str, Scales]:
    """Each program's scales, by its name. A sole program is also under "", as it may be renamed."""
    groups: dict[str, Scales] = {}
    programs = [program for program in model.programs if not program.is_getter]
    for program in programs:
        places = _by_place(tensors_of(program)).items()
        groups[program.name] = {key: [*filter(None, map(scale_of, alike))] for key, alike in places}
    return groups | ({"": groups[programs[0].name]} if len(programs) == 1 else {})


def _by_place(tensors: list[Value]) -> dict[tuple[object, ...], list[Value]]:
    """Groups quantized activations by operator, shape and module: names change with each export."""
    groups: dict[tuple[object, ...], list[Value]] = {}
    for tensor in (x for x in tensors if scale_of(x) and not stored_as(x)):
        if not any(map(scale_of, scales.behind(tensor))):
            source = source_of(tensor)
            module = source.producer.module if source.producer else ""
            groups.setdefault((named(source), module), []).append(tensor)
    return groups


def _is_far(tensor: Value, old: Quantization, new: Quantization) -> bool:
    before, after = covered_by(old), covered_by(new)
    widths = [span.high - span.low for span in (before, after)]
    shift = abs(before.low / widths[0] - after.low / widths[1])
    elements = sizes.example(tensor.type.numel)
    is_large = elements >= _LEAST_ELEMENTS or kind_of(source_of(tensor)) == "input"
    ratio = _FAR_RATIO if is_large else _FAR_RATIO**2
    return max(widths) >= ratio * min(widths) or (is_large and shift >= _FAR_SHIFT)
