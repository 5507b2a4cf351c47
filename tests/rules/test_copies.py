import torch
import torch.nn.functional as F
from torch.export import Dim

from cases import fixed, kept, silent, verdicts
from exports import Function, dynamic, load, noise, saved
from helpers import FIX, edit, findings, only, operators, rules

ROWS, IMAGE, ATEN = noise(3, 4), noise(1, 3, 6, 6), ["aten"]
CHANNELS_LAST = torch.channels_last
TRAINABLE = ROWS.clone().requires_grad_()


@torch.library.custom_op("edgelint_tests::bump", mutates_args=["x"])
def bump(x: torch.Tensor) -> None:
    x.add_(1)


def written_after(view):
    def model(x):
        y = x.sin()
        reached, saved_copy = view(y), y.clone()
        reached.add_(1)
        return saved_copy * y

    return model


def copy_is_written_through_a_view(x):
    y = x.sin()
    z = y.clone()
    z.t()[0].zero_()
    return y + z


def written_before(x):
    y = x.sin()
    y.add_(1)
    return y.clone().cos()


def written_by_a_custom_operator(x):
    y = x.sin()
    z = y.clone()
    bump(y)
    return y * z


def written_without_grad(x):
    y = x.sin()
    z = y.clone()
    with torch.no_grad():
        y.add_(1)
    return y * z


def other_input_is_written(x, y):
    z = x.clone()
    y.add_(1)
    return z * y


def old_state(m, x):
    before = m.count.clone()
    m.count.add_(x)
    return before


def reshaped_in_place(x):
    y = x.sin()
    z = torch.ops.aten.alias(y)
    z.t_()
    return z.cos(), y.cos()


def two_copies(x):
    y = x.sin()
    return y.clone(), y.clone()


def in_a_branch(x):
    return torch.cond(x.sum() > 0, lambda y: y.sin().clone().cos(), lambda y: y.cos(), (x,))


def branch_returns_a_copy(x):
    return torch.cond(x.sum() > 0, lambda y: y.clone(), lambda y: y.cos(), (x,))


def in_a_loop(x):
    def step(count, y):
        return count + 1, y.sin().clone().cos()

    return torch.while_loop(lambda count, y: count < 3, step, (torch.tensor(0), x))[1]


def under_autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        return (x @ x.t()).clone().sin()


def literal_is_written(x):
    return torch.tensor([1.0, 2, 3, 4]).add_(x[0]) * x


test_noop_clone = verdicts(
    "noop-clone",
    plain=fixed(lambda x: x.sin().clone().cos(), ROWS),
    of_an_input=fixed(lambda x: x.clone().cos(), ROWS),
    as_the_output=fixed(lambda x: x.sin().clone(), ROWS),
    in_a_list=fixed(lambda x: torch.cat([x.clone(), x, x.clone()]), ROWS),
    of_an_index=fixed(lambda x, i: x[:, i.clone()], ROWS, torch.tensor([1, 0])),
    of_a_literal=fixed(lambda x: x + torch.tensor([1.0, 2, 3, 4]), ROWS),
    channels_last=fixed(lambda x: x.clone().sin(), IMAGE.to(memory_format=torch.channels_last)),
    one_of_two_outputs=fixed(two_copies, ROWS),
    written_before=fixed(written_before, ROWS, forms=ATEN),
    trainable=fixed(lambda x: x.exp().clone().sin(), TRAINABLE),
    dynamic_shape=fixed(
        lambda x: x.sin().clone().cos(), ROWS, also=[(noise(7, 4),)], **dynamic({0: Dim.AUTO})
    ),
    in_a_branch=fixed(in_a_branch, ROWS),
    in_a_loop=fixed(in_a_loop, ROWS, forms=["aten", "core"]),
    in_a_map=fixed(
        lambda x: torch._higher_order_ops.map(lambda y: y.sin().clone().cos(), x), ROWS, forms=ATEN
    ),
    under_autocast=fixed(under_autocast, ROWS, forms=ATEN),
    source_is_written=silent(written_after(lambda y: y), ROWS, forms=ATEN),
    written_through_a_view=silent(written_after(lambda y: y.view(-1)[2:]), ROWS, forms=ATEN),
    written_through_a_split=silent(written_after(lambda y: y.chunk(2, 1)[1]), ROWS, forms=ATEN),
    written_through_dropout=silent(
        written_after(lambda y: F.dropout(y, 0.5, False)), ROWS, forms=ATEN
    ),
    written_through_type_as=silent(written_after(lambda y: y.type_as(y)), ROWS, forms=ATEN),
    written_through_einsum=silent(
        written_after(lambda y: torch.einsum("ij->ji", y)), ROWS, forms=ATEN
    ),
    copy_is_written=silent(copy_is_written_through_a_view, ROWS, forms=ATEN),
    custom_operator=silent(written_by_a_custom_operator, ROWS, forms=ATEN),
    written_in_a_subgraph=silent(written_without_grad, ROWS, forms=ATEN),
    inputs_may_be_one_tensor=silent(other_input_is_written, ROWS, ROWS + 1, forms=ATEN),
    literal_is_written=silent(literal_is_written, ROWS, forms=ATEN),
    state_before_its_update=silent(Function(old_state, count=ROWS * 0), ROWS),
    returns_an_input=silent(lambda x: x.clone(), ROWS),
    returns_a_view_of_it=silent(lambda x: x.clone().t(), ROWS, forms=["aten", "core"]),
    returns_a_part=silent(lambda x: x.sin()[1].clone(), ROWS, forms=["aten", "core"]),
    keeps_outputs_apart=silent(lambda x: (y := x.relu(), y.clone()), ROWS),
    branch_returns_a_copy=silent(branch_returns_a_copy, ROWS),
    to_channels_last=silent(
        lambda x: x.sin().clone(memory_format=torch.channels_last).cos(), IMAGE
    ),
    makes_it_contiguous=silent(
        lambda x: x.t().contiguous().view(-1).sin(), ROWS, forms=["aten", "core"]
    ),
    reader_uses_the_offset=silent(
        lambda x: x[1].clone().as_strided((2,), (1,), 1).sin(), ROWS, forms=["aten", "core"]
    ),
    decides_a_convolutions_layout=silent(
        lambda x, w: F.conv2d(
            x.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format), w
        ),
        noise(2, 5, 5, 1),
        noise(4, 1, 3, 3),
        forms=ATEN,
    ),
)


def gradient_arrives_by_a_write(x):
    y = torch.zeros(3, 4)
    view = y.view(-1)
    y.add_(x)
    return view.detach() * x.view(-1)


LINEAR = Function(lambda m, x: m.linear(x).detach() * m.linear(x), linear=torch.nn.Linear(4, 4))

test_noop_alias = verdicts(
    "noop-alias",
    eval_dropout=fixed(lambda x: F.dropout(x.sin(), 0.5, training=False).cos(), ROWS, forms=ATEN),
    dropout_in_place=fixed(lambda x: F.dropout(x.sin(), 0.5, False, True).cos(), ROWS, forms=ATEN),
    drops_nothing=fixed(lambda x: F.dropout(x.sin(), 0.0, training=True).cos(), ROWS, forms=ATEN),
    alias=fixed(lambda x: torch.ops.aten.alias(x.sin()).cos(), ROWS),
    detach_without_a_gradient=fixed(lambda x: x.sin().detach().cos(), ROWS),
    training_dropout=silent(lambda x: F.dropout(x.sin(), 0.5, training=True).cos(), ROWS),
    detach_steers_a_gradient=silent(lambda x: x + (x.round() - x).detach(), TRAINABLE, forms=ATEN),
    gradient_from_a_parameter=silent(LINEAR, ROWS, forms=ATEN),
    gradient_arrives_by_a_write=silent(gradient_arrives_by_a_write, TRAINABLE, forms=ATEN),
    reshaped_in_place=silent(reshaped_in_place, ROWS, forms=ATEN),
)

WIDTH = dynamic({1: Dim.AUTO})

test_noop_shape = verdicts(
    "noop-shape",
    expand_and_repeat=fixed(lambda x: x.sin().expand(3, 4).repeat(1, 1).cos(), ROWS),
    view_and_reshape=fixed(lambda x: x.sin().view(3, -1).reshape(-1, 4).cos(), ROWS),
    whole_slice=fixed(lambda x: x.sin()[:, -9:9].cos(), ROWS, forms=ATEN),
    dynamic_expand=fixed(
        lambda x: x.sin().expand(x.shape).cos(), ROWS, also=[(noise(3, 9),)], **WIDTH
    ),
    slice_covers_every_size=fixed(
        lambda x: x[:, :64].sin(), noise(2, 8), forms=ATEN, also=[(noise(2, 63),)], **WIDTH
    ),
    slice_cuts_some_sizes=silent(lambda x: x[:, :64].sin(), noise(2, 100), forms=ATEN, **WIDTH),
    view_forgets_channels_last=silent(
        lambda x: (
            (y := x.clone(memory_format=CHANNELS_LAST)),
            y.reshape(1, 1, -1, 5).to(memory_format=CHANNELS_LAST),
        ),
        noise(1, 1, 4, 5),
        forms=ATEN,
    ),
    view_decides_a_convolutions_layout=silent(
        lambda x, w: F.conv2d(x.view(x.shape), w),
        IMAGE.to(memory_format=CHANNELS_LAST),
        noise(4, 3, 1, 1),
        forms=ATEN,
    ),
    broadcasts=silent(lambda x: x.expand(3, 4).sum(0), ROWS[:1]),
    repeat_is_a_copy=silent(lambda x: x.repeat(1, 1), ROWS),
    repeat_is_written=silent(lambda x: x.repeat(1, 1).add_(1) * x, ROWS, forms=ATEN),
    repeat_makes_it_contiguous=silent(lambda x: x.t().repeat(1, 1).sin(), ROWS, forms=ATEN),
)


def checks_a_value(x, n):
    count = n.item()
    torch._check(count > 2)
    torch._check(count < 9)
    return x.sum() + torch.ones(count).sum()


def checks_a_size(x):
    torch._check(x.shape[0] * x.shape[1] <= 40)
    return x.sin()


def checks_a_tensor(x):
    torch._assert_async((x > -9).all(), "too low")
    return x.sin()


test_leftover_assert = verdicts(
    "leftover-assert",
    before_a_cast=fixed(lambda x: x.half(), ROWS, forms=["aten", "core"]),
    on_a_value=kept(checks_a_value, ROWS, torch.tensor(4), forms=["aten", "core"]),
    on_a_tensor=kept(checks_a_tensor, ROWS, forms=ATEN),
)


def test_an_assert_that_the_ranges_prove_is_safe_to_remove():
    sizes = dynamic({0: Dim("rows", max=8), 1: Dim("columns", max=8)})
    path = saved(checks_a_size, ROWS, prefer_deferred_runtime_asserts_over_guards=True, **sizes)
    assert only("leftover-assert", path)["fix"] == {"safety": "unsafe"}
    edit(
        path,
        lambda parsed: [
            bounds.update(max_val=6) for bounds in parsed["range_constraints"].values()
        ],
    )
    assert only("leftover-assert", path)["fix"] == {"safety": "safe"}


def test_removing_an_unproven_assert_leaves_a_program_that_loads():
    path = saved(checks_a_value, ROWS, torch.tensor(4))
    assert not rules(path, *FIX, "--unsafe-fixes")
    assert "_assert_scalar" not in operators(path)
    assert load(path).module()(ROWS, torch.tensor(5)) == ROWS.sum() + 5


def test_a_fix_removes_no_dead_code_of_the_users_and_no_random_draw():
    path = saved(
        lambda x: (x.cos(), torch.rand_like(x).clone(), x.clone() + torch.rand_like(x))[2], ROWS
    )
    assert not rules(path, *FIX, "--select", "copies")
    assert operators(path) == ["cos", "rand_like", "rand_like", "add"]


def test_a_preserved_module_signature_keeps_its_values():
    inner = Function(lambda x: x.clone().sin().clone())
    model = Function(lambda m, x: m.inner(x.cos()).tan(), inner=inner)
    path = saved(model, ROWS, preserve_module_call_signature=("inner",))
    assert len(findings(path)[0]["nodes"]) == 1
    assert not rules(path, *FIX)
    assert torch.equal(torch.export.unflatten(load(path))(ROWS), model(ROWS))


ONE_ROW = {"also": [(ROWS[:1],)], **dynamic({0: Dim("rows", min=1, max=9)})}

test_noop_shape_where_a_size_may_be_one = verdicts(
    "noop-shape",
    squeeze=silent(lambda x: x.squeeze(0).sin(), ROWS, **ONE_ROW),
    squeeze_of_all=silent(lambda x: x.squeeze().sin(), ROWS, **ONE_ROW),
    view_restores_it=silent(lambda x: x.squeeze(0).sin().view(x.shape).cos(), ROWS, **ONE_ROW),
    squeeze_of_another=fixed(lambda x: x.sin().squeeze(1).cos(), ROWS, forms=ATEN, **ONE_ROW),
    never_one=fixed(
        lambda x: x.sin().squeeze(0).cos(), ROWS, forms=ATEN, **dynamic({0: Dim("rows", min=3)})
    ),
)

test_noop_clone_of_a_lazy_view = verdicts(
    "noop-clone",
    conjugate=silent(
        lambda x: torch.view_as_real(torch.complex(x, x).conj().clone()) + 1, ROWS, forms=ATEN
    ),
    negated=silent(lambda x: x._neg_view().clone().view(torch.int32) + 1, ROWS, forms=ATEN),
    input_may_be_conjugate=silent(
        lambda z: torch.view_as_real(z.clone()) + 1, torch.complex(ROWS, ROWS), forms=ATEN
    ),
    fresh_complex=fixed(lambda x: torch.complex(x, x).clone().abs(), ROWS, forms=ATEN),
)
