"""A tensor's type, and what its strides mean."""

from collections.abc import Sequence
from typing import NamedTuple

from edgelint_passes.ir import sizes
from edgelint_passes.ir.dtypes import NOT_A_TENSOR, DType
from edgelint_passes.ir.sizes import Size

Shape = tuple[Size, ...]
CHANNELS_LAST = [0, 2, 3, 1]
STRIDED = 7  # an operator's `layout` argument, as the export schema numbers it


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape
    strides: Shape
    offset: Size = 0
    device: str = "cpu"
    strided: bool = True  # False for sparse and opaque layouts

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def numel(self) -> Size:
        return sizes.product(self.shape)

    @property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape)

    @property
    def nbytes(self) -> int:
        """Its size, for the sample inputs if that is dynamic."""
        return sizes.example(self.numel) * self.dtype.bits // 8

    @property
    def dim_order(self) -> list[int]:
        """The dimensions from outermost to innermost in memory."""
        return sorted(range(len(self.shape)), key=lambda dim: -sizes.example(self.strides[dim]))

    @property
    def is_contiguous(self) -> bool:
        return self.same_layout(self.packed())

    @property
    def is_channels_last(self) -> bool:
        rank = len(self.shape)
        return rank in (4, 5) and self.dim_order == [0, *range(2, rank), 1]

    @property
    def is_only_channels_last(self) -> bool:
        """Whether it is 4-D and channels-last. False if sizes of 1 make it contiguous too."""
        if len(self.shape) != 4 or self.strides[3] == 1:
            return False
        return self.is_channels_last and not self.has_same_strides(self.packed())

    @property
    def is_dense(self) -> bool:
        """Whether it fills its memory, with no gap and no element shared."""
        return self.has_same_strides(self.packed(self.dim_order))

    @property
    def suggested_order(self) -> list[int]:
        """The order in which pads, pools and convolutions lay out their result for this input."""
        rank = len(self.shape)
        channels_last = [0, *range(2, rank), 1]
        if rank not in (4, 5):
            return list(range(rank))
        shape, strides = ([sizes.example(n) for n in dims] for dims in (self.shape, self.strides))
        reach = strides[1]
        for dim in reversed(channels_last):
            ambiguous = dim == 0 and reach == strides[1]
            if not strides[1] or not shape[dim] or strides[dim] < reach or ambiguous:
                return list(range(rank))
            reach = strides[dim] * shape[dim]
        return channels_last

    def packed(self, order: Sequence[int] | None = None) -> "TensorType":
        """A new tensor of this shape, with its dimensions in that order in memory."""
        return self._replace(strides=dense_strides(self.shape, order), offset=0)

    def same_layout(self, other: "TensorType") -> bool:
        """Whether both have one shape and place each element alike.

        The stride of a dimension of size 1 places nothing, but its rank among the strides
        decides whether a convolution's result is channels-last.
        """
        if not (self.strided and other.strided) or self.shape != other.shape:
            return False
        if self.strides == other.strides:
            return True
        return self.has_same_strides(other) and self.dim_order == other.dim_order

    def matches(self, other: "TensorType") -> bool:
        """Whether no operator could tell the two types apart."""
        return self.dtype is other.dtype and self.device == other.device and self.same_layout(other)

    def has_same_strides(self, other: "TensorType") -> bool:
        """Whether two types of one shape have equal strides, ignoring dimensions of size 1."""
        steps = zip(self.shape, self.strides, other.strides, strict=True)
        return all(size == 1 or mine == theirs for size, mine, theirs in steps)


SCALAR = TensorType(NOT_A_TENSOR, (), (), strided=False)


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    strides: list[Size] = [1] * len(shape)
    step: Size = 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = step
        step = step * (shape[dim] or 1)
    return tuple(strides)
