"""What an app passes to a method, and gets from it."""

import math
from typing import NamedTuple

from edgelint_passes.analysis import quantization
from edgelint_passes.analysis.delegates import definition, readers_of
from edgelint_passes.ir import Model, Op, Program, Value, sizes

_UNBOUNDED = 2**62


class Port(NamedTuple):
    """An input or an output. One that is no tensor has its Python type as `dtype`, and no shape."""

    dtype: str
    shape: tuple[int | None, ...] | None = None  # None for a dynamic size
    bounds: tuple[int | None, ...] | None = None  # None for a size that has none
    layout: str | None = None  # "contiguous", "channels_last" or "other"
    is_planned: bool = True  # if not, the app gives it memory
    scale: float | None = None
    zero_point: int | None = None
    is_scale_stored: bool = False  # so the app can read it from the file

    @property
    def is_dynamic(self) -> bool:
        return None in (self.shape or ())

    def __str__(self) -> str:
        if self.shape is None or self.bounds is None:
            return self.dtype
        pairs = zip(self.shape, self.bounds, strict=True)
        shape = (str(n) if n is not None else f"<={most}" if most else "any" for n, most in pairs)
        words = [f"{self.dtype}[{', '.join(shape)}]"]
        words += [f"in the layout {self.layout}"] * (self.layout != "contiguous")
        words += ["without planned memory"] * (not self.is_planned)
        words += (
            [f"with scale {self.scale:.6g} and zero point {self.zero_point}"] if self.scale else []
        )
        return " ".join(words)


class Signature(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]


def signatures_in(model: Model) -> dict[str, Signature]:
    return {method.name: signature_of(method, model) for method in model.programs}


def signature_of(method: Program, model: Model | None = None) -> Signature:
    """`model` has the constant methods, which may state scales."""

    def port(side: str, place: int, value: object) -> Port:
        if not isinstance(value, Value) or not value.is_tensor:
            return Port(_type_of(value, method))
        tensor = _tensor(value, method)
        if not value.dtype.is_integer:
            return tensor
        is_stored = (side, place) in method.recorded_scales
        stated = _stated_scale(f"{side}{place}", method, model) if is_stored and model else None
        scale, zero_point = stated or _scale_in_the_graph(side, value) or (None, None)
        return tensor._replace(scale=scale, zero_point=zero_point, is_scale_stored=is_stored)

    outputs = (method.graph.outputs[place] for place in method.user_outputs)
    return Signature(
        [port("input", *pair) for pair in enumerate(method.user_inputs)],
        [port("output", *pair) for pair in enumerate(outputs)],
    )


def _type_of(value: object, method: Program) -> str:
    if isinstance(value, Value):
        value = method.pte.numbers.get(value) if method.pte else None
    return "number" if value is None else type(value).__name__


def _tensor(value: Value, method: Program) -> Port:
    shape = tuple(size if isinstance(size, int) else None for size in value.shape)
    bounds = tuple(map(_upper_bound, value.shape))
    layout = "channels_last" if value.is_channels_last else "other"
    layout = "contiguous" if value.type.is_contiguous else layout
    is_planned = not method.pte or value in method.pte.places or value.is_stored
    return Port(value.dtype.name, shape, bounds, layout, is_planned)


def _upper_bound(size: sizes.Size) -> int | None:
    atoms = size.atoms if isinstance(size, sizes.Symbolic) else ()
    return sizes.largest(size) if all(atom.bounds[1] < _UNBOUNDED for atom in atoms) else None


def _stated_scale(name: str, method: Program, model: Model) -> tuple[float, int] | None:
    getters = {getter.name: getter.graph.outputs for getter in model.programs if getter.is_getter}
    for stem in (f"{method.name}_{name}", name):
        match getters.get(f"{stem}_scale"), getters.get(f"{stem}_zp"):
            case [float(scale)], [int(zero_point)] if 0 < scale < math.inf:
                return scale, zero_point
    return None


def _scale_in_the_graph(side: str, value: Value) -> tuple[float, int] | None:
    if side == "input":
        near = next((node for node in readers_of(value) if node.op is Op.DEQUANTIZE), None)
    else:
        near = definition(value).made_by(Op.QUANTIZE)
    using = quantization.parameters(near)
    return using and (using.scale, using.zero_point)
