import math
from collections.abc import Iterator, Sequence

from edgelint_passes.rules.options import Budgets, Growth, worst_of
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import error


class OverBudget(Rule):
    """A model that exceeds a limit in the configuration.

        [tool.edgelint.budgets]
        file-size = "20 MB"
        arena-size = "+5%"
        delegate-calls = 1
        cpu-operators = "+2"
        sqnr = 25
        agreement = 30

    With these, a change that breaks delegation fails its pull request. All but the file's size hold
    for each method. A limit with a plus is a growth, which counts only with `--since` and in
    `edgelint diff`. Before lowering they hold for the forecast: with no target, that of `xnnpack`.
    `arena-size` includes the scratch and the state that a delegate's blob asks for, as Vela's does.
    `sqnr` is a lower limit in dB for each output of a quantized .pt2, and needs `--lower`.
    `agreement` is one for each output beside the base revision's, and needs `--profile` as well as
    `--since`. With `--profile`, the others hold for the .pte that lowering really made.
    """

    name = "over-budget"
    usual = Variant(error("the configuration sets this limit"))
    impact = Impact.OTHER
    advice = "`edgelint diff OLD NEW` shows what grew; raise the budget if that is meant"

    def check_program(self, graph: Context) -> Iterator[Match]:
        program, budgets = graph.program, graph.options.budgets
        if fidelity := graph.measured.fidelity:
            advice = "see the layers that lose most"
            yield from self._check_decibels("sqnr", fidelity.outputs, budgets.sqnr, advice, graph)
        if both := graph.measured.side_by_side:
            advice = "its answers have changed: look at its weights and its quantization"
            least = budgets.agreement
            yield from self._check_decibels("agreement", both.decibels, least, advice, graph)
        if budgets == Budgets():
            return
        known, target = graph.options.earlier, graph.target.name
        alone = None if program.is_getter else known.get((target, ""))
        earlier = known.get((target, program.name), alone) or [None] * 4
        rows = zip(Budgets._fields[:4], budgets[:4], uses(graph), earlier, strict=True)
        for field, limit, used, before in rows:
            budget, is_the_file = field.replace("_", "-"), field == "file_size"
            basis = f" from {before:,}" if isinstance(limit, Growth) and before is not None else ""
            if isinstance(limit, Growth):
                limit = None if before is None else int(before * (1 + limit.share)) + limit.amount
            if is_the_file and program.is_lowered and program is not graph.model.programs[0]:
                continue  # the first method has reported the file's size
            if used is not None and limit is not None and used > limit:
                subject = "the file" if is_the_file else program.name
                amount = f"{used:,} bytes" if "size" in field else f"{used:,}"
                verb = "is" if program.is_lowered or graph.measured.uses else "is predicted to be"
                message = f"{budget} of {subject} {verb} {amount}, and the budget is {limit:,}"
                message += "" if graph.has_own_forecast else f", on {graph.forecast.target.name}"
                message += f", by its growth{basis}" if basis else ""
                yield self.match(None, message, topic=f"{budget} {subject}")._replace(amount=used)

    def _check_decibels(
        self,
        budget: str,
        outputs: Sequence[float | None],
        least: float | None,
        advice: str,
        graph: Context,
    ) -> Iterator[Match]:
        method, worst = graph.program.name, worst_of(outputs)
        if least is not None and worst and worst[1] < least:
            subject = f"{budget} of output {worst[0]} of {method}"
            message = f"{subject} is {worst[1]:.1f} dB, and the budget is {least:g}"
            advice += "; lower the budget if that is meant"
            match = self.match(None, message, advice=advice, topic=f"{budget} {method}")
            yield match._replace(amount=math.ceil(least - worst[1]))


def uses(graph: Context) -> Sequence[int | None]:
    """What the program uses of each budget, in the order of the fields of `Budgets`."""
    if graph.measured.uses:
        return graph.measured.uses
    program, forecast = graph.program, graph.forecast
    memory = forecast.arena_bytes + (forecast.delegate_scratch_bytes or 0)
    memory += forecast.delegate_persistent_bytes or 0
    size = graph.model.total_bytes if program.is_lowered else forecast.file_bytes
    return size, memory, len(forecast.delegates), forecast.cpu_operators.total()
