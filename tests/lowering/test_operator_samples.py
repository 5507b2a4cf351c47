"""The forecast on a seeded sample of PyTorch's operator samples, against real lowering."""

import itertools
import random

import pytest
import torch
from torch.utils import _pytree as pytree

from deploying import predicted, really
from edgelint.errors import ModelError
from exporting import saved
from helpers import seeds

UNCOMPARABLE = ("empty", "rand", "drop", "normal", "uniform", "bernoulli", "multinomial", "rrelu")
UNCOMPARABLE += ("cauchy", "exponential", "geometric", "fractional", "jiter", "sparse", "resize")


def a_model(dtype, chance):
    from torch.testing._internal.common_methods_invocations import op_db

    usable = (op for op in op_db if not any(word in op.name for word in UNCOMPARABLE))
    op = chance.choice([each for each in usable if dtype in each.supported_dtypes("cpu")])
    sample = chance.choice(list(op.sample_inputs("cpu", dtype)))
    leaves, tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors):
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(each) else each for each in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, tree)
        return op(first, *args, **kwargs)

    return op.name, call, [each.contiguous() for each in leaves if torch.is_tensor(each)]


@pytest.mark.slow
def test_no_working_model_gets_an_error_and_most_failures_do():
    """One dtype's sample alone is too small to hold to a percentage."""
    caught, exact, missed = [], [], []
    dtypes = (torch.float32, torch.float16, torch.int32)
    for dtype, seed in itertools.product(dtypes, seeds(14, share=0.02)):
        torch.manual_seed(seed)
        name, model, inputs = a_model(dtype, random.Random(f"{dtype}{seed}"))
        if not inputs or not all(each.numel() for each in inputs):
            continue
        try:
            truth = really(saved(model, *inputs), "xnnpack")
        except (ModelError, RuntimeError, torch._dynamo.exc.UserError):
            continue  # torch itself cannot export or run it
        facts, errors = predicted("model.pt2", "xnnpack")
        if truth.outcome == "runs":
            assert errors == [], name
            exact.append(facts.delegate_calls == truth.delegate_calls)
        elif truth.outcome == "wrong results" and not errors:
            # It depends on the data, as for an integer remainder of a negative number.
            assert facts.outcome == "unknown", name
        else:
            caught.append(bool(errors))
            missed += [] if errors else [(name, dtype, [x.shape for x in inputs], truth.outcome)]
    assert len(exact) + len(caught) >= 21
    assert sum(exact) >= 0.85 * len(exact)
    assert sum(caught) >= 0.9 * len(caught), missed
