from collections.abc import Iterator

from edgelint_passes.ir import Op, Value
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note


class MissingQuantParams(Rule):
    """Quantized inputs or outputs whose scale the file does not record.

    The app has to quantize and dequantize them, and numbers that are copied into its source go
    stale at the next calibration. ExecuTorch's convention is a constant method for each, such as
    `input0_scale`, or `encode_input0_scale` for the method `encode`.
    """

    name = "missing-quant-params"
    usual = Variant(note("the app has to get the scales from somewhere else"))
    impact = Impact.OTHER
    advice = (
        "with to_integers = quantized_io_pass(), lower with transform_passes=[to_integers], "
        "constant_methods=to_integers.constant_methods()"
    )

    def check_program(self, graph: Context) -> Iterator[Match]:
        program = graph.program
        missing = [
            f"{side} {position} ({value.dtype})"
            for side, position, value in (program.boundary() if program.is_lowered else ())
            if (side, position) not in program.recorded_scales and _is_quantized(value, side)
        ]
        if missing:
            more = f" and {len(missing) - 3} more" if missing[3:] else ""
            message = f"{program.name} records no scale for {', '.join(missing[:3])}{more}"
            yield self.match(None, message, topic=program.name)


def _is_quantized(value: Value, side: str) -> bool:
    if not value.dtype.is_integer or value.dtype.bits > 16:
        return False
    nodes = value.readers if side == "input" else [value.producer] if value.producer else []
    if side == "input":
        views = [node for node in nodes if node.op in (Op.VIEW, Op.ELIDED_VIEW)]
        nodes += [user for view in views for user in view.output.users]
    elif nodes and nodes[0].op in (Op.VIEW, Op.ELIDED_VIEW) and nodes[0].input.producer:
        nodes = [nodes[0].input.producer]
    return any(node.op is Op.DELEGATE or "quantize" in node.operator.title for node in nodes)
