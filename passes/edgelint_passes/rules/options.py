"""What the user has chosen, as far as the rules care."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgelint_passes.analysis.signatures import Signature
from edgelint_passes.forecast.profile import Profile
from edgelint_passes.ir import Quantization
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.targets.catalogue import GENERIC
from edgelint_passes.targets.target import Target

EXACT_DB = 150  # stands for no noise at all
ANY_TARGET = ""  # a .pte runs as it is, whatever it is checked for


class Growth(NamedTuple):
    """A budget that is relative to the revision that the model is compared with."""

    share: float = 0
    amount: int = 0

    def __str__(self) -> str:
        return f"+{self.share * 100:g}%" if self.share else f"+{self.amount}"


class Budgets(NamedTuple):
    """The configured limits. All but the file's size hold for each method."""

    file_size: int | Growth | None = None
    arena_size: int | Growth | None = None
    delegate_calls: int | Growth | None = None
    cpu_operators: int | Growth | None = None
    sqnr: float | None = None  # the least, in dB
    agreement: float | None = None  # the same, beside the revision that the model is compared with


class LayerLoss(NamedTuple):
    node: str
    operator: str
    module: str
    decibels: float  # of its result
    loss: float  # in dB, from the worst of its inputs

    @property
    def added_noise(self) -> float:
        """The noise power that it adds. A fall from 12 to 6 dB adds more than from 40 to 30."""
        return 10 ** (-self.decibels / 10) - 10 ** (-(self.decibels + self.loss) / 10)

    def __str__(self) -> str:
        return f"from {self.decibels + self.loss:.1f} to {self.decibels:.1f} dB"


class Fidelity(NamedTuple):
    """A quantized program compared with its float reference, as signal-to-noise ratios in dB."""

    outputs: Sequence[float | None]  # None for one that holds no floats
    layers: Sequence[LayerLoss]  # in the program's order
    tried: str  # the inputs, in words
    dequantized: int  # the weights whose float originals the file lacks
    in_torch: Sequence[float | None] | None = None  # set where `outputs` are the runtime's

    @property
    def worst_layers(self) -> list[LayerLoss]:
        lossy = (layer for layer in self.layers if layer.loss >= 1)
        return sorted(lossy, key=lambda layer: -layer.added_noise)

    @property
    def worst(self) -> tuple[int, float] | None:
        return worst_of(self.outputs)


def worst_of(decibels: Sequence[float | None]) -> tuple[int, float] | None:
    """The output with the lowest figure, and that figure."""
    known = [(place, figure) for place, figure in enumerate(decibels) if figure is not None]
    return min(known, key=lambda pair: pair[1], default=None)


class SideBySide(NamedTuple):
    """A method and its earlier version, run on the same inputs."""

    decibels: Sequence[float | None]  # of each earlier output, to its difference from the new one
    tried: str  # the inputs, in words
    milliseconds: tuple[float, float]  # earlier, and now
    speedup: float | None  # None within the noise of the measurement


class Measured(NamedTuple):
    """What running one program on one target showed."""

    fidelity: Fidelity | None = None
    profile: Profile | None = None
    uses: Sequence[int | None] | None = None  # of each budget, by the .pte that lowering made
    side_by_side: SideBySide | None = None


Scales = Mapping[tuple[object, ...], Sequence[Quantization]]


class Options(NamedTuple):
    target: Target = GENERIC
    budgets: Budgets = Budgets()
    runtime: Runtime = Runtime()
    other_targets: tuple[Target, ...] = ()  # the run's other targets, which a fix must not harm
    # At the revision that the model is compared with, by target and program, in the budgets' order.
    earlier: Mapping[tuple[str, str], Sequence[int | None]] = {}
    earlier_scales: Mapping[str, Scales] = {}  # at that revision, by program
    earlier_signatures: Mapping[str, Signature] = {}  # the same
    measured: Mapping[tuple[str, str], Measured] = {}  # by target and program
    will_quantize: bool = False
