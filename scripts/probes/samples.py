"""Cases that are drawn at random, and that the forecast was not written from."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from probes.case import Case

_UNCOMPARABLE = (
    *("empty", "rand", "drop", "normal", "uniform", "bernoulli", "multinomial", "rrelu"),
    *("cauchy", "exponential", "geometric", "fractional", "jiter", "sparse", "resize"),
)
_DTYPES = (torch.float32,) * 4 + (torch.float16, torch.int32)


def operator_samples(seed: int, count: int) -> Iterator[Case]:
    """One call each, from PyTorch's own operator samples (OpInfo)."""
    from torch.testing._internal.common_methods_invocations import op_db

    chance = random.Random(seed)
    usable = [op for op in op_db if not any(word in op.name for word in _UNCOMPARABLE)]
    for op in chance.sample(usable, count):
        dtype = chance.choice(_DTYPES)
        dtype = dtype if dtype in op.supported_dtypes("cpu") else torch.float32
        name = " ".join(filter(None, (op.name, op.variant_test_name, str(dtype)[6:])))
        yield Case(name, partial(_one_call, op, dtype, chance.random()), ("xnnpack",))


def _one_call(op: Any, dtype: Any, seed: float) -> tuple[Any, ...]:
    trees = [
        pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        for sample in op.sample_inputs("cpu", dtype)
    ]
    sizes = ([x.numel() for x in leaves if torch.is_tensor(x)] for leaves, _ in trees)
    usable = [
        flattened for flattened, counts in zip(trees, sizes, strict=True) if counts and all(counts)
    ]
    leaves, tree = random.Random(seed).choice(usable)

    def call(*tensors: Any) -> Any:
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, tree)
        return op(first, *args, **kwargs)

    layout = torch.contiguous_format
    return call, *(x.detach().clone(memory_format=layout) for x in leaves if torch.is_tensor(x))
