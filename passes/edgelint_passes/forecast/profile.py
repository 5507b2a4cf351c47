"""What a call of a method really took, and how that time divides among a graph's nodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import Node, Program, sizes

T = TypeVar("T")
_PRODUCTS = ("Convolution", "Deconvolution", "Fully Connected", "Batch Matrix", "Dynamic Fully")


class Instruction(NamedTuple):
    number: int  # its index in the method
    kernel: str  # such as "aten::index", or a delegate's backend
    nanoseconds: float
    nodes: Sequence[str]  # the names of those that it stands for, in the program that is checked
    operators: Sequence[tuple[str, float]] = ()  # inside XNNPACK, by its own names


class Profile(NamedTuple):
    nanoseconds: float
    instructions: Sequence[Instruction] = ()  # none without the event tracer
    shapes: Sequence[Sequence[int]] = ()  # of the inputs. A dump does not have them
    tried: str = ""  # the inputs, in words
    dump: str | None = None  # the file that a device wrote
    load_nanoseconds: float | None = None
    peak_bytes: int | None = None
    counts_cycles: bool = False  # a microcontroller's dump has those, and no nanoseconds

    def sizes_of(self, program: Program) -> dict[str, int]:
        """What the program's dynamic sizes were."""
        given = (value for value in program.user_inputs if value and value.is_tensor)
        shapes = zip(given, self.shapes, strict=False)
        pairs = (pair for value, shape in shapes for pair in zip(value.shape, shape, strict=False))
        dynamic = ((list(size.atoms), n) for size, n in pairs if isinstance(size, sizes.Symbolic))
        return {atoms[0].name: n for atoms, n in dynamic if len(atoms) == 1}


def divided(
    instruction: Instruction, nodes: Sequence[Node], estimate: Callable[[Node], float]
) -> Iterator[tuple[Node, float]]:
    """Each node's part of the instruction's time. Estimates decide only where the tracer does not.

    XNNPACK names its operators and not their tensors, but runs them in the graph's order.
    """
    working = [node for node in nodes if estimate(node)] or list(nodes)
    groups = paired(instruction.operators, working) or [(instruction.nanoseconds, working)]
    # What no operator has is spent in preparing each of them.
    rest = max(instruction.nanoseconds - sum(time for time, _ in groups), 0) / max(len(working), 1)
    for time, members in groups:
        total = sum(map(estimate, members))
        for node in members:
            yield node, rest + time * (estimate(node) / total if total else 1 / len(members))


def paired(
    operators: Sequence[tuple[str, float]], nodes: Sequence[Node]
) -> list[tuple[float, list[Node]]]:
    """Times, each with the nodes that took it. Empty if the two have not the same products."""
    timed = _cut_at(operators, lambda operator: operator[0].startswith(_PRODUCTS))
    own = _cut_at(nodes, lambda node: node.op in HEAVY)
    if not operators or len(timed) != len(own):
        return []
    groups = []
    for events, members in zip(timed, own, strict=True):
        if len(events) == len(members):
            groups += [(time, [node]) for (_, time), node in zip(events, members, strict=True)]
        elif members:
            groups.append((sum(time for _, time in events), members))
    return groups


def _cut_at(items: Sequence[T], is_alone: Callable[[T], bool]) -> list[list[T]]:
    pieces: list[list[T]] = [[]]
    for item in items:
        if is_alone(item):
            pieces += [[item], []]
        else:
            pieces[-1].append(item)
    return pieces
