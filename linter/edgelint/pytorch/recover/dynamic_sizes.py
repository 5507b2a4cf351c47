"""Which sizes of a method's inputs are dynamic.

A .pte marks a whole tensor as dynamic, and gives an upper bound for each of its sizes. So the
method is tried on fake tensors that are smaller in one size, or in several that belong together.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from edgelint_passes.ir import Op, Program, Value, sizes
from edgelint_passes.lowering.recovery import usual_lengths

_MAX_TRIES = 30  # for each size


class InputSize(NamedTuple):
    input: Value
    dim: int

    @property
    def bound(self) -> int:
        return sizes.largest(self.input.shape[self.dim])


Sample = dict[InputSize, int]  # the sizes that may be dynamic, each with a value that works


def samples_for(method: Program, works: Callable[[Sample], bool]) -> Iterator[Sample]:
    """Yields the samples to export with, the most promising first.

    At its bound, a size may happen to equal another, and export would then make it static.
    """
    inputs = [value for value in method.user_inputs if value and not value.type.is_static]
    every = [InputSize(value, dim) for value in inputs for dim in range(len(value.shape))]
    candidates = [size for size in every if size.bound > 1]
    surely_dynamic = _read_by_the_method(inputs).intersection(candidates)
    lengths, found, static = usual_lengths(method), Sample(), set[object]()
    for size in sorted(candidates, key=lambda size: size not in surely_dynamic):
        kind = tuple(map(sizes.largest, size.input.shape)), size.dim
        if size not in found and kind not in static:
            others = [other for other in candidates if other not in found and other != size]
            tries = islice(_smaller(size, others, lengths), _MAX_TRIES)
            found |= next((tried for tried in tries if works(found | tried)), {})
            static.update([] if size in found else [kind])
    if surely_dynamic <= found.keys() and {size.input for size in found} == set(inputs):
        yield {size: max(value, 2) for size, value in found.items()}  # export fixes a size of 1
        yield {size: size.bound for size in found}
    if candidates:
        yield {size: size.bound for size in candidates}


def _read_by_the_method(inputs: list[Value]) -> set[InputSize]:
    readers = (user for value in inputs for user in value.users if user.op is Op.SYM_SIZE)
    return {InputSize(node.input, node.args["dim"] % len(node.input.shape)) for node in readers}


def _smaller(size: InputSize, others: list[InputSize], lengths: dict[int, int]) -> Iterator[Sample]:
    bound = size.bound
    # The last keeps the remainder, for a size that has to be such as 32 * n + 1.
    values = [lengths.get(bound, 0), (bound + 1) // 2, bound - 2 ** (bound.bit_length() - 2)]
    values = [value for value in dict.fromkeys(values) if value]
    equal = [other for other in others if other.bound == bound]
    elsewhere = [other for other in equal if other.input is not size.input]
    alike = [other for other in elsewhere if other.dim == size.dim]
    for group in dict.fromkeys([(), *map(tuple, (alike, elsewhere, equal))]):
        yield from (dict.fromkeys([size, *group], value) for value in values)
    half = (bound + 1) // 2
    for other in others:  # a size may follow from another, as 2 * n or n + 1 does
        related = other.bound * half // bound, other.bound - bound + half
        if other.input is not size.input and other.bound != bound:
            yield from ({size: half, other: value} for value in related if value > 1)
