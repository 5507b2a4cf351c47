"""numpy's constants beside torch's, and what is worth storing."""

import pytest
import torch
import torch.nn.functional as F

from edgelint.compute.evaluating import can_evaluate, evaluate
from edgelint.compute.operators import OPERATORS
from edgelint.pytorch import transform_passes
from edgelint.pytorch.fx.reader import read_exported
from exporting import Function, export, noise
from rounding import fixed_by_rounding

W, IMAGE, PLACES = noise(4, 6), noise(1, 2, 5, 7), torch.tensor([[3, 0], [1, 1]])
aten = torch.ops.aten
FUNCTIONS = ("abs", "ceil", "cos", "erf", "exp", "floor", "log", "neg", "reciprocal", "rsqrt")
FUNCTIONS += ("sigmoid", "sign", "sin", "sqrt", "square", "tanh", "trunc")
# Of floats w, whole numbers n and an image.
COMPUTATIONS = {
    "views": lambda w, n, i: [w.view(3, 8).t(), w.T, i.mT, i.squeeze(0), w[None], aten.alias(w)],
    "copies": lambda w, n, i: [w.clone(), w.detach(), (w * 3).int(), w.half(), w.bool(), n.float()],
    "parts": lambda w, n, i: [*w.split(4, 1), *w.split([1, 3]), *w.chunk(2), *w.unbind(1)],
    "slices": lambda w, n, i: [w[1:-1, ::2], w[-1], w.select(-1, 2), w.flip(0, 1)],
    "repeats": lambda w, n, i: [w.expand(2, 4, 6), w.repeat(2, 1, 2), w.repeat_interleave(2, 1)],
    "joins": lambda w, n, i: [
        torch.cat([w, w], -1),
        torch.stack([w, w], 1),
        F.pad(w, (1, -2, 0, 3), value=2),
    ],
    "triangles": lambda w, n, i: [w.tril(1), w.triu(-1)],
    "lookups": lambda w, n, i: [
        F.embedding(n, w),
        w[n],
        w[:, n],
        w.index_select(1, n[0]),
        w.gather(1, n),
    ],
    "fills": lambda w, n, i: [
        *(torch.full((2,), 1.5), torch.full_like(n, 7), w.new_full((2,), -torch.inf)),
        *(torch.zeros(2), torch.zeros_like(n), w.new_zeros(3), torch.scalar_tensor(0.1)),
        *(torch.ones(2), torch.ones_like(w), n.new_ones(3)),
    ],
    "ranges": lambda w, n, i: [torch.arange(5), torch.arange(9, 0, -2), torch.arange(0.1, 1, 0.3)],
    "arithmetic": lambda w, n, i: [
        w + 1,
        w.sub(w[0], alpha=3),
        1 - w,
        w * 0.1,
        n / 3,
        w**3,
        2**w,
        n * 0.5,
    ],
    "comparisons": lambda w, n, i: [n == 1, n != 1, n < 1.5, w <= 0.1, w > w[0], n >= 1],
    "logic": lambda w, n, i: [
        *(
            (w > 0) & (w < 1),
            (w > 1) | (w < 0),
            ~(w > 0),
            ~n,
            n.bitwise_and(n + 1),
            n.bitwise_or(4),
        ),
        *(w.logical_and(w > 0), n.logical_or(n > 2), n.logical_not()),
    ],
    "extremes": lambda w, n, i: [
        w.maximum(-w),
        w.minimum(-w),
        w.clamp(-1, 0.5),
        n.clamp_min(1),
        w.clamp_max(0),
        w.relu(),
    ],
    "functions": lambda w, n, i: [getattr(w, name)() for name in FUNCTIONS],
    "choices": lambda w, n, i: [torch.where(w > 0, w, 0.1), w.masked_fill(w[0] > 0, -torch.inf)],
    "reductions": lambda w, n, i: [
        *(w.sum(), w.sum(1, True), w.mean((0, 1)), w.amax(0), (w > 0).any(1), (w > -1).all(0)),
        *(
            w.norm(dim=1),
            aten.norm(w, 2, [0]),
            w.cumsum(1),
            (w > 0).cumsum(0),
            n.diff(prepend=n[:, :1]),
        ),
    ],
    "weight_norm": lambda w, n, i: [
        torch._weight_norm(w, w[:, :1], 0),
        torch._weight_norm(w, w[0, 0], -1),
    ],
    "products": lambda w, n, i: [
        w @ w.t(),
        w.mm(w.t()),
        i[0].bmm(i[0].mT),
        w.mv(w[0]),
        w[0].dot(w[1]),
        w[0].vdot(w[1]),
        w[0].outer(w[1]),
    ],
    "resizing": lambda w, n, i: [
        F.interpolate(i, size, mode=mode, align_corners=corners)
        for size in ((3, 4), (9, 11))
        for mode in ("bilinear", "bicubic")
        for corners in (False, True)
    ],
}


def program_of(computation, form="aten"):
    model = Function(lambda m: computation(m.w, m.n, m.i), w=W, n=PLACES, i=IMAGE)
    return export(model, form=form)


@pytest.mark.parametrize("name", COMPUTATIONS)
def test_numpy_computes_what_torch_does(name):
    exported = program_of(COMPUTATIONS[name])
    program, state = read_exported(exported), exported.state_dict | exported.constants
    assert all(can_evaluate(node) for node in program.nodes if node.outputs)
    for value, expected in zip(program.graph.outputs, exported.module()(), strict=True):
        found = evaluate(value, lambda stored: state[stored.state_name].numpy())
        torch.testing.assert_close(torch.tensor(found.copy()), expected, equal_nan=True)


def test_every_numpy_operator_is_held_against_torch():
    programs = (read_exported(program_of(each)) for each in COMPUTATIONS.values())
    assert set(OPERATORS) <= {node.operator.name for each in programs for node in each.nodes}


def stored_bytes(program):
    return sum(each.nbytes for each in (program.state_dict | program.constants).values())


def test_the_passes_store_no_tensor_of_zeros():
    x = noise(1, 4, 128, 8)
    program = export(F.scaled_dot_product_attention, x, x, x, noise(128, 128) > 0, form="edge")
    assert stored_bytes(transform_passes("xnnpack")[0](program).exported_program) < 100


def test_a_step_after_a_logarithm_is_left_to_the_device():
    """Libraries differ in its last bit, and that would be a whole bucket."""
    program = export(
        lambda x: x + (torch.arange(1, 65).log() / 0.6931471805599453).long(), noise(64)
    )
    fixed_by_rounding(program, (noise(64),))
    assert "to.dtype" in str(torch.export.load("model.pt2").graph)
