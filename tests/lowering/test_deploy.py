"""Each error is first reproduced with real ExecuTorch, and its near miss is shown to work."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from executorch import exir
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch.export import Dim

from deployments import INSTALLED, predicted, really
from edgelint.pytorch import lint
from exports import FORMS, Function, dynamic, export, load, noise, save, saved
from helpers import FIX, edgelint, findings, members, only, rules, write_zip
from toolchain import lower, lowered_cost, quantized, run

ROWS, IMAGE = noise(3, 4), noise(1, 3, 8, 8)


def errors(program, target="portable"):
    """The same through a file and through memory."""
    found = {
        finding["rule"]
        for finding in findings(save(program), "--target", target, *INSTALLED)
        if finding["severity"] == "error"
    }
    in_memory = lint(program, target)
    assert found == {finding.rule for finding in in_memory if finding.severity == "error"}
    return found


def on_device(program, *inputs, target="portable", **options):
    return run(lower(program, target).to_executorch(), *inputs, **options)


@pytest.mark.parametrize("form", FORMS)
def test_active_dropout_gives_other_results_each_call(form):
    program = export(torch.nn.Dropout(0.5), IMAGE, form=form, training=True)
    (first,), (second,) = on_device(program, IMAGE, calls=2)
    assert not torch.equal(first, second)
    assert errors(program) == {"training-mode"}
    assert not errors(export(torch.nn.Dropout(0.5), IMAGE, form=form))


@pytest.mark.parametrize("form", FORMS)
def test_training_batch_norm_does_not_lower(form):
    program = export(torch.nn.BatchNorm2d(3), IMAGE, form=form, training=True)
    assert "training-mode" in errors(program)
    with pytest.raises(RuntimeError, match="Missing out variants"):
        on_device(program, IMAGE)


@pytest.mark.parametrize(
    "norm",
    [
        torch.nn.BatchNorm2d(3),
        torch.nn.BatchNorm2d(3, track_running_stats=False),
        torch.nn.InstanceNorm2d(3),
        torch.nn.GroupNorm(1, 3),
    ],
)
def test_norms_in_eval_mode_run(norm):
    assert not any(errors(export(norm, IMAGE, form=form)) for form in FORMS)
    torch.testing.assert_close(on_device(export(norm, IMAGE), IMAGE)[0], norm.eval()(IMAGE))


@pytest.mark.parametrize("form", FORMS)
def test_an_unbounded_input_is_capped_at_the_sample(form):
    unbounded, bounded = (
        export(torch.sin, ROWS, form=form, **dynamic({0: Dim("rows", max=most)}))
        for most in (None, 9)
    )
    assert (errors(unbounded), errors(bounded)) == ({"unbounded-dynamic-dim"}, set())
    assert on_device(bounded, noise(9, 4))[0].shape == (9, 4)
    with pytest.raises(RuntimeError, match="set_inputs"):
        on_device(unbounded, noise(9, 4))


def test_an_unbounded_data_dependent_size_does_not_lower():
    program = export(lambda n: torch.ones(n.item()), torch.tensor(3))
    assert errors(program) == {"unbounded-dynamic-dim"}
    with pytest.raises(RuntimeError, match="upper bound"):
        lower(program, "portable").to_executorch()
    assert not errors(export(lambda x: x[x > 0], ROWS))


def counter(start, update=lambda count, x: count.add_(1)):
    def step(module, x):
        update(module.count, x)
        return module.count + x

    return Function(step, other=torch.ones(2), count=torch.full((4,), start))


@pytest.mark.parametrize("form", FORMS)
def test_a_buffer_loses_its_initial_contents(form):
    program, zeros = export(counter(5.0), ROWS, form=form), torch.zeros(3, 4)
    assert errors(program) == {"lost-buffer-state"}
    assert on_device(program, zeros)[0][0, 0] != 6
    assert not errors(export(counter(0.0), ROWS, form=form))
    assert not errors(export(counter(5.0, lambda count, x: count.copy_(x[0])), ROWS, form=form))


def test_a_buffer_that_is_written_through_a_view_or_without_grad():
    assert errors(export(counter(5.0, lambda count, x: count[:2].add_(1)), ROWS)) == {
        "lost-buffer-state"
    }
    assert errors(export(counter(5.0, torch.no_grad()(lambda count, x: count.add_(1))), ROWS)) == {
        "lost-buffer-state"
    }


@pytest.mark.parametrize("form", ["aten", "edge"])
def test_a_buffer_is_found_in_storage_that_it_shares(form):
    both = torch.tensor([1.0, 1, 1, 1, 0, 0, 0, 0])
    for count, expected in ((both[:4], {"lost-buffer-state"}), (both[4:], set())):
        model = Function(lambda m, x: m.count.add_(1) + x, both=both, count=count)
        model.count = (
            count.clone()
        )  # torch decomposes no program whose written buffer has a duplicate
        program = export(model, ROWS, form=form)
        program.state_dict.update(both=both, count=count)
        assert errors(program) == expected | ({"refused-arguments"} if form == "aten" else set())


def test_the_advice_for_a_lost_buffer_works():
    config = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["count"])])
    executable = lower(export(counter(5.0), ROWS), "portable").to_executorch(config)
    assert run(executable, torch.zeros(3, 4))[0][0, 0] == 6


@pytest.mark.parametrize("form", FORMS)
def test_an_operator_without_a_kernel_does_not_load(form, project):
    program = export(lambda x: x.cumprod(0), ROWS, form=form)
    assert errors(program) == errors(program, "xnnpack") == {"missing-kernel"}
    assert not errors(program, "generic")
    executable = lower(program, "portable").to_executorch()
    with pytest.raises(RuntimeError, match="Failed to load method"):
        run(executable, ROWS)
    (project / "model.pte").write_bytes(executable.buffer)
    assert only("missing-kernel", "model.pte")["severity"] == "error"
    (project / "edgelint.toml").write_text('custom-kernels = ["aten::cumprod.out"]')
    assert not rules("--target", "portable")


def everyday_operators(x):
    y = F.interpolate(F.silu(x).pow(2), scale_factor=2).flatten(2).softmax(-1)
    y = F.layer_norm(y, y.shape[-1:]).masked_fill(y > 0.5, 0).cumsum(1).clamp(-1, 1)
    y[:, 0] += torch.zeros_like(y[:, 0]).add_(1)
    a, b = y.chunk(2, -1)
    return torch.stack([a, b.flip(0)]).topk(2).values.mean(), torch.arange(3) + x.argmax()


@pytest.mark.parametrize("form", FORMS)
def test_everyday_operators_are_no_false_alarm(form, project):
    program = export(everyday_operators, IMAGE, form=form)
    assert not errors(program)
    executable = lower(program, "portable").to_executorch()
    assert run(executable, IMAGE)
    (project / "model.pte").write_bytes(executable.buffer)
    assert "missing-kernel" not in rules("model.pte")


def test_an_edge_program_saved_by_torch_does_not_load():
    torch.export.save(export(torch.sin, ROWS, form="edge"), "model.pt2")
    assert "exir.save" in only("unloadable-edge-archive", "model.pt2")["message"]
    with pytest.raises(RuntimeError):
        torch.export.load("model.pt2")


@pytest.mark.parametrize(
    "entry", ["model/", "model/data/", "model/models/", "model/models/.DS_Store", "__MACOSX/._a"]
)
def test_an_archive_that_was_zipped_again_is_an_error_where_torch_fails(entry):
    path = saved(torch.sin, ROWS)
    write_zip(path, members(path) | {entry: b""})
    with pytest.raises(RuntimeError) if rules(path) == {"repacked-archive"} else nullcontext():
        torch.export.load(path)


def between(pool):
    return lambda x: torch.utils._pytree.tree_map(
        lambda y: y.sin() if y.is_floating_point() else y, pool(x.sin())
    )


@pytest.mark.parametrize(
    ("pool", "image"),
    [
        (lambda x: F.max_pool2d(x, 2, 3), IMAGE),
        (lambda x: F.max_pool2d(x, 2, 2, return_indices=True), IMAGE),
        (lambda x: F.max_pool1d(x, 2, 2), IMAGE[0]),
    ],
    ids=["stride", "indices", "one dimension"],
)
def test_xnnpack_refuses_a_pool(pool, image):
    program = export(between(pool), image)
    assert (
        only("unsupported-maxpool", save(program), "--target", "xnnpack")["severity"] == "warning"
    )
    assert lowered_cost(program, "xnnpack").cpu_operators > 0


def test_xnnpack_crashes_on_a_pool_without_a_batch():
    program = export(between(lambda x: F.max_pool2d(x, 2, 2)), IMAGE[0])
    assert errors(program, "xnnpack") == {"unsupported-maxpool"}
    with pytest.raises(Exception, match="ChannelsLastTaggedReshapePass"):
        lower(program, "xnnpack")


@pytest.mark.parametrize(
    "pool", [lambda x: F.max_pool2d(x, 2), lambda x: torch.ops.aten.max_pool2d(x, [3], [2], [1])]
)
def test_xnnpack_crashes_on_a_pool_that_the_fix_makes_explicit(pool):
    program = export(between(pool), IMAGE)
    assert errors(program, "xnnpack") == {"unsupported-maxpool"}
    with pytest.raises(IndexError):
        lower(program, "xnnpack")
    assert not rules("model.pt2", "--target", "xnnpack", *INSTALLED, *FIX)
    assert lowered_cost(load("model.pt2"), "xnnpack") == (1, 0)
    torch.testing.assert_close(
        on_device(load("model.pt2"), IMAGE, target="xnnpack")[0], between(pool)(IMAGE)
    )


def on_arm(function):
    return quantized("ethos-u", Function(function, conv=torch.nn.Conv2d(3, 3, 1)), IMAGE)


@pytest.mark.slow
def test_a_float_operator_cuts_the_ethos_u_delegate_in_two():
    whole = on_arm(lambda m, x: m.conv(F.max_pool2d(m.conv(x).relu(), 2, 2).sigmoid()))
    assert lowered_cost(whole, "ethos-u").delegate_calls == 1
    cut = on_arm(lambda m, x: m.conv(torch.atan2(torch.atan2(m.conv(x), x), x)))
    lowered = lower(cut, "ethos-u").exported_program()
    assert lowered_cost(cut, "ethos-u").delegate_calls == 2
    assert "float-island" in {finding.rule for finding in lint(lowered, "ethos-u")}
    for convert in (
        lambda p: p,
        lambda p: p.run_decompositions(),
        lambda p: exir.to_edge(p).exported_program(),
    ):
        for program in (whole, cut):
            found = rules(save(convert(program)), "--target", "ethos-u")
            assert ("float-island" in found) == (program is cut)
            assert not errors(convert(program), "ethos-u")


def test_the_checks_on_a_data_dependent_size_are_not_counted_as_operators():
    path = save(export(lambda x: torch.nonzero(x[0]), ROWS))
    assert predicted(path, "portable")[0] == really(path, "portable")


@pytest.mark.parametrize("target", ["ethos-u", "cortex-m"])
def test_layers_that_were_decomposed_after_quantizing_are_still_integer(target):
    model = Function(lambda m, x: F.max_pool2d(m.conv(x), 2, 2), conv=torch.nn.Conv2d(3, 3, 1))
    core = quantized(target, model, IMAGE).run_decompositions()
    assert not errors(exir.to_edge(core).exported_program(), target)
    path = save(core)
    assert "cpu-fallback" not in rules(path, "--target", target)
    if target == "ethos-u":
        assert predicted(path, target)[0] == really(path, target)


def test_ethos_u_leaves_a_pool_with_indices_on_the_cpu():
    program = on_arm(lambda m, x: F.max_pool2d(m.conv(x), 2, 2, return_indices=True))
    assert "unsupported-maxpool" in rules(save(program), "--target", "ethos-u")
    assert "max_pool2d_with_indices" in str(lower(program, "ethos-u").exported_program().graph)


def test_an_error_fails_the_check_without_a_target():
    assert edgelint(saved(torch.nn.Dropout(0.5), IMAGE, training=True), *FIX).code == 1
