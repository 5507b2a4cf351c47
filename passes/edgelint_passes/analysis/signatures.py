"""What an app passes to a method of a .pte, and gets from it."""

from typing import NamedTuple

from edgelint_passes.ir import DType, Program, Value, sizes


class TensorPort(NamedTuple):
    dtype: DType
    bounds: tuple[int, ...]  # its shape, if that is static
    is_dynamic: bool
    is_channels_last: bool
    is_planned: bool  # if not, the app gives it memory

    def __str__(self) -> str:
        traits = ("dynamic", "channels-last", "unplanned")
        has = self.is_dynamic, self.is_channels_last, not self.is_planned
        words = [trait for trait, holds in zip(traits, has, strict=True) if holds]
        return " ".join([*words, f"{self.dtype}{list(self.bounds)}"])


class Signature(NamedTuple):
    """A string stands for what is no tensor."""

    inputs: list[TensorPort | str]
    outputs: list[TensorPort | str]


def signature_of(method: Program) -> Signature:
    pte = method.pte
    assert pte

    def port(value: object) -> TensorPort | str:
        if not isinstance(value, Value) or not value.is_tensor:
            return "a number"
        bounds, is_planned = tuple(map(sizes.largest, value.shape)), value in pte.places
        traits = not value.type.is_static, value.is_channels_last, is_planned or value.is_stored
        return TensorPort(value.dtype, bounds, *traits)

    return Signature(list(map(port, method.user_inputs)), list(map(port, method.graph.outputs)))
