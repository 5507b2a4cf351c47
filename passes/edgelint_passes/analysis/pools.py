"""The geometry of a max-pool."""

from typing import Any, NamedTuple

from edgelint_passes.ir import Node, Size, sizes

_MAX_SPAN = 512


class Window(NamedTuple):
    """A pool along one dimension."""

    kernel: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def count(self, size: int) -> int:
        """How many windows torch fits on an input of that size."""
        slack = size + 2 * self.padding - self.reach + (self.stride - 1 if self.ceil_mode else 0)
        count = slack // self.stride + 1
        starts_in_padding = (count - 1) * self.stride >= size + self.padding
        return count - 1 if self.ceil_mode and starts_in_padding else count

    def always_meets(self, size: Size) -> bool:
        """Whether every window holds an element of the input, and not only padding."""
        return sizes.bounds(size)[0] >= self.dilation or self.dilation == 1

    def is_same_pool(self, size: Size, unpadded: "Window", margin: int) -> bool:
        """Whether it has the windows that `unpadded` has on an input with `margin` on each side."""
        low, high = sizes.bounds(size)
        first = int(max(low, 1))
        # The counts repeat with the stride, so a short run of sizes stands for them all.
        last = int(min(high, first + self.reach + 2 * self.stride))
        wanted = {size: unpadded.count(size + 2 * margin) for size in range(first, last + 1)}
        return all(self.count(size) == count for size, count in wanted.items() if count > 0)


def windows(pool: Node) -> list[Window] | None:
    """A window for each spatial dimension, or None unless all arguments are sane literals."""
    rank = int(pool.operator.title[len("max_pool")])
    kernel = _per_dimension(pool.args["kernel_size"], rank)
    columns = [kernel, _per_dimension(pool.args["stride"], rank) or kernel]
    columns += [_per_dimension(pool.args[name], rank) for name in ("padding", "dilation")]
    if len(pool.input.shape) - rank not in (1, 2) or any(len(c) != rank for c in columns):
        return None
    ceil_mode = bool(pool.args["ceil_mode"])
    found = [Window(k, s, p, d, ceil_mode) for k, s, p, d in zip(*columns, strict=True)]
    is_valid = all(min(w.kernel, w.stride, w.dilation) > 0 and w.padding >= 0 for w in found)
    return found if is_valid and all(w.reach + w.stride < _MAX_SPAN for w in found) else None


def geometry_arguments(windows: list[Window]) -> dict[str, list[int]]:
    """The pool's `stride` and `padding`. A partitioner may fail without an explicit stride."""
    return {"stride": [w.stride for w in windows], "padding": [w.padding for w in windows]}


def has_explicit_window(pool: Node) -> bool:
    """Whether a two-dimensional pool gives its kernel and its stride as two numbers each."""
    return all(len(pool.args[name]) == 2 for name in ("kernel_size", "stride"))


def reads_indices(pool: Node) -> bool:
    return any(indices.users or indices.must_stay for indices in pool.outputs[1:])


def _per_dimension(argument: Any, rank: int) -> list[int]:
    numbers = argument if isinstance(argument, list) else [argument]
    if not all(isinstance(number, int) for number in numbers):
        return [0] * (rank + 1)
    return numbers * rank if len(numbers) == 1 else numbers
