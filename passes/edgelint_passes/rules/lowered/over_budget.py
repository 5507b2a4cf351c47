from collections.abc import Iterator

from edgelint_passes.ir.model import Model
from edgelint_passes.rules.match import Match, Variant
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import error


class OverBudget(Rule):
    """A lowered model that exceeds a limit in the configuration.

        [tool.edgelint.budgets]
        file-size = "20 MB"
        arena-size = "512 KiB"
        delegate-calls = 1
        cpu-operators = 2

    With these, a change that breaks delegation fails its pull request. All but the file's size hold
    for each method, and only a .pte has an arena.
    """

    name = "over-budget"
    usual = Variant(error("the configuration sets this limit"))
    advice = "`edgelint diff OLD NEW` shows what grew; raise the budget if that is meant"

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        if not model.is_lowered:
            return
        budgets = options.budgets
        uses = [("file-size", "the file", model.file_bytes, budgets.file_size)]
        for program in model.programs:
            uses += [
                ("arena-size", program.name, program.arena_bytes, budgets.arena_size),
                (
                    "delegate-calls",
                    program.name,
                    len(program.delegate_calls),
                    budgets.delegate_calls,
                ),
                ("cpu-operators", program.name, len(program.cpu_operators), budgets.cpu_operators),
            ]
        for budget, subject, used, limit in uses:
            if used is not None and limit is not None and used > limit:
                unit = " bytes" if budget.endswith("size") else ""
                message = f"{budget} of {subject} is {used:,}{unit}, and the budget is {limit:,}"
                yield self.match(None, message, topic=f"{budget} {subject}")
