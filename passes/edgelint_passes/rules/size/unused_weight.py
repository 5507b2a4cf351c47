from collections.abc import Iterator

from edgelint_passes.editing.edits import Drop
from edgelint_passes.ir import Op, Value
from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES
from edgelint_passes.phrases import counted, in_bytes
from edgelint_passes.rules.rule import Context, Fix, FixKind, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note, warning

_LEFT_BEHIND = "keep them: lowering drops them, and --lower measures the quantization against them"


class UnusedWeight(Rule):
    """A stored tensor of 16 KiB or more that no method reads.

    A pooler whose output is dropped leaves one, and so does a layer for training alone. Only a .pte
    has a fix, since code that loads a `state_dict` may expect the tensor. The float weights
    that `convert_pt2e` leaves behind are one note.
    """

    name = "unused-weight"
    usual = Variant(note("it makes the exported file larger"), "Before lowering")
    pte = Variant(warning("it ships with the app, for nothing"), "In a .pte")
    impact = Impact.OTHER
    fix_kind = FixKind.IN_PLACE
    advice = "delete the attribute before export"

    def check_program(self, graph: Context) -> Iterator[Match]:
        program = graph.program
        unused = [v for v in program.state if not (v.users or v.is_mutated)]
        unused = [value for value in unused if value.type.nbytes >= NOTABLE_WEIGHT_BYTES]
        if not unused:
            return
        used = [(p, v) for p in graph.model.programs for v in p.state if v.users or v.is_mutated]
        names = {value.state_name for _, value in used} - {""}
        least = min(value.type.nbytes for value in unused)
        alike = ((owner, value) for owner, value in used if value.type.nbytes >= least)
        storages = {owner.weights.storage_of(value) for owner, value in alike} - {None}
        unused = [v for v in unused if v.state_name not in names]
        unused = [v for v in unused if program.weights.storage_of(v) not in storages]
        left = _left_by_the_quantizer(unused, graph)
        if left:
            size = in_bytes(sum(value.type.nbytes for value in left))
            message = f"the quantizer left {counted(len(left), 'float weight')} behind ({size})"
            # Under the first one's name, so that a baseline which lists each covers this.
            yield self.match(None, message, advice=_LEFT_BEHIND, topic=left[0].state_name)
        for value in (value for value in unused if value not in left):
            subject = value.state_name or str(value.type)
            message = f"nothing reads {subject} ({in_bytes(value.type.nbytes)})"
            variant = self.pte if program.pte else self.usual
            fix = Fix.safe([Drop(value)]) if program.pte and not value.must_stay else None
            yield self.match(None, message, fix, variant=variant, topic=subject)


def _left_by_the_quantizer(unused: list[Value], graph: Context) -> list[Value]:
    """The float weights that quantizing left unused.

    It also folds some, such as a table of positions, so one quantized counterpart is enough.
    """
    shapes = {n.input.shape for n in graph if n.op is Op.DEQUANTIZE and n.input.is_stored}
    floats = [value for value in unused if value.dtype.is_float and not graph.program.is_lowered]
    return floats if any(value.shape in shapes for value in floats) else []
