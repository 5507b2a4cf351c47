"""One program on one target, as the page needs it once the model is closed."""

from collections.abc import Sequence
from typing import NamedTuple


class PageNode(NamedTuple):
    name: str  # `Node.path`
    operator: str
    place: str  # "delegate", "cpu", "mixed", "free" or "unknown"
    kernels: int = 0  # on the CPU
    nanoseconds: float = 0
    cpu_nanoseconds: float = 0  # of those
    module: str = ""
    boxes: Sequence[str] = ()  # the modules that it is drawn in, or its delegate call
    call: str | None = None  # the delegate call of a .pte that runs it
    sources: Sequence[int] = ()  # by their places among the nodes
    inputs: str = ""
    outputs: str = ""
    refusal: str = ""
    line: str = ""  # the place, and then on a new line the code


class Part(NamedTuple):
    """A weight or a tensor, or several that are alike."""

    name: str
    nbytes: int
    nodes: Sequence[int]  # that read or make it


class PageGraph(NamedTuple):
    method: str
    target: str
    is_placed: bool  # it is known what runs where
    nodes: Sequence[PageNode]  # in the order of drawing
    left_out: int
    nanoseconds: float | None
    layers: dict[str, list[int]]  # the nodes of each module, with repeated layers as one
    backends: dict[str, str]  # of each delegate call of a .pte
    weights: Sequence[Part]  # the largest first
    arena: Sequence[int]  # the bytes in use over time
    at_the_peak: Sequence[Part]  # the largest first
