from collections.abc import Iterator

from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES
from edgelint_passes.rewrite.edits import Drop
from edgelint_passes.rules.context import Context
from edgelint_passes.rules.match import Fix, Match, Variant
from edgelint_passes.rules.rule import Rule
from edgelint_passes.targets.costs import note, warning
from edgelint_passes.wording import in_bytes


class UnusedWeight(Rule):
    """A stored tensor of 16 KiB or more that no method reads.

    A pooler whose output is dropped leaves one, and so does a layer for training alone. Only a .pte
    has a fix, since code that loads a `state_dict` may expect the tensor.
    """

    name = "unused-weight"
    usual = Variant(note("it makes the exported file larger"), "Before lowering")
    shipped = Variant(warning("it ships with the app, for nothing"), "In a .pte")
    costs_time = False
    helps_once_lowered = True
    advice = "delete the attribute before export"

    def check_program(self, graph: Context) -> Iterator[Match]:
        program = graph.program
        idle = [v for v in program.state if not (v.users or v.is_mutated)]
        idle = [value for value in idle if value.type.nbytes >= NOTABLE_WEIGHT_BYTES]
        if not idle:
            return
        used = [(p, v) for p in graph.model.programs for v in p.state if v.users or v.is_mutated]
        names = {value.state_name for _, value in used} - {""}
        least = min(value.type.nbytes for value in idle)
        alike = ((each, value) for each, value in used if value.type.nbytes >= least)
        storages = {each.weights.storage_of(value) for each, value in alike} - {None}
        for value in idle:
            if value.state_name not in names and program.weights.storage_of(value) not in storages:
                subject = value.state_name or str(value.type)
                message = f"nothing reads {subject} ({in_bytes(value.type.nbytes)})"
                variant = self.shipped if program.shipped else self.usual
                fix = Fix.safe([Drop(value)]) if program.shipped and not value.pinned else None
                yield self.match(None, message, fix, variant=variant, topic=subject)
