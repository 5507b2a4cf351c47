"""The inputs on which a fix is tried."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from edgelint.errors import ModelError
from edgelint.pytorch.load.real_inputs import real_inputs
from edgelint_passes.ir import INT16, Op, Program, Value, sizes

ANY_INTEGER = "integers from all of their range"
ZEROS = "zero inputs"
SATURATING = ("wide inputs", "large inputs")
_WIDE, _LARGE = 16, 1e4
_MAX_ELEMENTS = 2**24  # of any one tensor
_SIZED_BY_VALUES = (Op.ITEM, Op.REPEAT_INTERLEAVE, Op.ONE_HOT, Op.BINCOUNT)
_FLOATS: dict[str, Callable[[Any], Any]] = {
    "random": lambda noise: noise,
    "negative": lambda noise: -noise.abs() - 0.1,
    "zero": lambda noise: noise * 0,
    "wide": lambda noise: noise * _WIDE,
    "large": lambda noise: noise * _LARGE,
}


def trials(
    program: Program, samples: Any, inputs: str | None = None, usual: Mapping[str, int] = {}
) -> Iterator[tuple[str, list[Any]]]:
    """Yields each test input's description and flat arguments. The file `inputs` goes first.

    `usual` gives dynamic sizes to use in the place of the samples'.
    """
    stored = None if samples is None else pytree.tree_leaves(samples)
    if stored is not None and len(stored) != len(program.user_inputs):
        raise ModelError("its sample inputs do not match its signature")
    for number, arguments in enumerate(real_inputs(inputs, program, stored), 1):
        yield f"real input {number}", arguments
    if stored is not None:
        yield "the stored sample inputs", stored
    maker = _InputMaker(program, stored)
    for kind in _FLOATS:
        yield f"{kind} inputs", maker.arguments(kind, usual)
    if maker.may_take_any_integer:
        yield ANY_INTEGER, maker.arguments("random", usual, any_integer=True)
    for chosen in maker.other_sizes(usual):
        described = ", ".join(f"{symbol} = {size}" for symbol, size in chosen.items())
        yield f"random inputs with {described}", maker.arguments("random", chosen)


def random_arguments(
    program: Program, stored: list[Any] | None, chosen: Mapping[str, int], generator: Any
) -> list[Any]:
    return _InputMaker(program, stored, generator).arguments("random", chosen)


def fits(program: Program, chosen: Mapping[str, int]) -> bool:
    """Whether no tensor whose size follows from the chosen ones is too large to try."""
    values = [*program.graph.inputs, *(v for node in program.nodes for v in node.outputs)]
    counts = {value.type.numel for value in values if not value.type.is_static}
    symbolic = (count for count in counts if isinstance(count, sizes.Symbolic))
    affected = (count for count in symbolic if any(atom.name in chosen for atom in count.atoms))
    return all(sizes.example(count, chosen) <= _MAX_ELEMENTS for count in affected)


def bounds_that_fit(program: Program, inputs: str | None) -> dict[str, int]:
    """Smaller upper bounds for dynamic sizes too large to run. The real inputs still fit."""
    atoms = [atom for atom in dynamic_sizes(program) if atom.bounds[1] < 2**62]
    needed = {atom.name: atom.example for atom in atoms}
    for arguments in real_inputs(inputs, program, None):
        for value, tensor in zip(program.user_inputs, arguments, strict=True):
            for dim, size in enumerate(value.shape if value else ()):
                names = (atom.name for atom in size.atoms) if type(size) is sizes.Symbolic else ()
                needed |= {n: max(needed[n], tensor.shape[dim]) for n in names if n in needed}
    bounds = {atom.name: int(atom.bounds[1]) for atom in atoms}
    return {n: size for n, size in _halved(program, bounds, needed).items() if size < bounds[n]}


def _halved(program: Program, chosen: dict[str, int], usual: dict[str, int]) -> dict[str, int]:
    """The sizes, or smaller ones if some tensor would be too large to try."""
    least = {name: size + 3 for name, size in usual.items()}
    while any(size > least[name] for name, size in chosen.items()) and not fits(program, chosen):
        chosen = {name: min(size, max(size // 2, least[name])) for name, size in chosen.items()}
    return chosen


def dynamic_sizes(program: Program) -> list[sizes.Atom]:
    """The symbols that the caller chooses, by the sizes of the inputs."""
    given = (size for value in program.user_inputs if value for size in (*value.shape, value.size))
    atoms = {atom for size in given if isinstance(size, sizes.Symbolic) for atom in size.atoms}
    return sorted(atoms, key=lambda atom: atom.name)


class _InputMaker:
    def __init__(self, program: Program, stored: list[Any] | None, generator: Any = None) -> None:
        samples = stored or [None] * len(program.user_inputs)
        self._inputs = list(zip(program.user_inputs, samples, strict=True))
        self._program = program
        self._atoms = dynamic_sizes(program)
        self._generator = generator or torch.Generator().manual_seed(0)
        dtypes = (value.dtype for value in program.user_inputs if value)
        has_wide_integers = any(dtype.is_integer and dtype.bits > 16 for dtype in dtypes)
        # An integer that becomes a size or a trip count could take all memory or all day.
        risky = (node.subgraphs or node.op in _SIZED_BY_VALUES for node in program.nodes)
        self.may_take_any_integer = has_wide_integers and not any(risky)

    def other_sizes(self, instead: Mapping[str, int]) -> list[dict[str, int]]:
        atoms = self._atoms
        usual = {atom.name: instead.get(atom.name, atom.example) for atom in atoms}
        limits = {atom.name: atom.bounds for atom in atoms}
        # Dim.AUTO records a least size of 2, and people pass it 1.
        smallest = {atom.name: 1 if atom.least == 2 else int(max(atom.least, 0)) for atom in atoms}
        tried = [
            {name: int(min(max(limits[name][0], least), size)) for name, size in usual.items()}
            for least in (2, 1)
        ]
        tried += [smallest, {name: int(min(limits[name][1], n + 3)) for name, n in usual.items()}]
        # Each size at its bound while the others stay usual, as well as all at their bounds.
        tried += [usual | {name: max(smallest[name], 1)} for name in usual]
        largest = {name: int(limits[name][1]) for name in usual if limits[name][1] < 2**31}
        tried += [usual | largest, *(usual | {name: size} for name, size in largest.items())]
        affordable = [_halved(self._program, chosen, usual) for chosen in tried]
        return [case for n, case in enumerate(affordable) if case not in (usual, *affordable[:n])]

    def arguments(
        self, kind: str, chosen: Mapping[str, int], any_integer: bool = False
    ) -> list[Any]:
        arguments = []
        for value, sample in self._inputs:
            if value and value.is_tensor:
                arguments.append(self._tensor(value, sample, kind, chosen, any_integer))
            elif value is None or value.size is None:
                arguments.append(sample)
            else:
                arguments.append(sizes.example(value.size, chosen))
        return arguments

    def _tensor(
        self, value: Value, sample: Any, kind: str, chosen: Mapping[str, int], any_integer: bool
    ) -> Any:
        shape = [sizes.example(size, chosen) for size in value.shape]
        strides = [sizes.example(stride, chosen) for stride in value.type.strides]
        dims = zip(shape, strides, strict=True)
        count = 1 + sum(max(size - 1, 0) * stride for size, stride in dims)
        dtype, generator = value.dtype, self._generator
        if dtype.is_complex:
            parts = torch.randn(count, 2, generator=generator, dtype=torch.float64)
            elements = torch.view_as_complex(_FLOATS[kind](parts))
        elif not dtype.is_discrete:
            elements = _FLOATS[kind](torch.randn(count, generator=generator, dtype=torch.float64))
        elif kind == "zero":
            elements = torch.zeros(count)
        elif dtype.bits <= INT16.bits or any_integer:
            is_negative = kind == "negative" and dtype.low < 0
            high = 0 if is_negative else min(int(dtype.high) + 1, 2**63 - 1)
            elements = torch.randint(int(dtype.low), high, (count,), generator=generator)
        else:  # these are most often indices, so they are drawn from ones known to be valid
            has_sample = sample is not None and sample.numel()
            pool = sample.flatten() if has_sample else torch.tensor([0, 1])
            elements = pool[torch.randint(len(pool), (count,), generator=generator)]
        return elements.to(getattr(torch, dtype.name)).as_strided(shape, strides)
