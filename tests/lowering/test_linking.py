"""What edgelint says of an app, beside what that app really loads."""

import itertools
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import executorch.codegen
import pytest
import torch
import torch.nn.functional as F
import torchgen
import yaml
from executorch.codegen.tools.gen_oplist import gen_oplist
from executorch.codegen.tools.gen_selected_op_variants import write_selected_op_variants
from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.schema import SubsegmentOffsets
from torch import nn
from torch.export import Dim

import releases
from apps import LIBRARIES, build_app, pool_after_loading, wheel
from delegated_models import IMAGE, network
from deployments import INSTALLED
from edgelint.runtimes.files import builds_in
from edgelint_passes.lowering.kernels import RUNTIME_TABLE
from exports import Function, export, noise, save, saved
from helpers import DATA, FIX, edgelint, findings, report, third_party, tool
from pte_files import results, write_stock_pte
from toolchain import quantized


def errors(*arguments):
    return [finding for finding in findings(*arguments) if finding["severity"] == "error"]


def forecast(*arguments):
    return report(*arguments)["models"][0]["forecasts"][0]


def lowered(name, program, target="portable", **options):
    write_stock_pte(program, target, **options)
    return Path("stock.pte").rename(f"{name}.pte")


@pytest.fixture(scope="module")
def whole_app(tmp_path_factory):
    return build_app(tmp_path_factory.mktemp("app") / "app")


@pytest.mark.slow
def test_each_verdict_is_that_of_the_app():
    conv = nn.Conv2d(4, 4, 3)
    models = {
        "conv": export(conv, IMAGE),
        "normed": export(nn.Sequential(conv, nn.LayerNorm(6)), IMAGE),
        "int8": quantized("xnnpack", conv, IMAGE),
    }
    pairs = itertools.product(models.items(), ("portable", "xnnpack"))
    files = [lowered(f"{name}-{target}", program, target) for (name, program), target in pairs]
    verdicts = set()
    for number, wanted in enumerate(itertools.product((0, 1), repeat=len(LIBRARIES))):
        app = build_app(f"app{number}", list(itertools.compress(LIBRARIES, wanted)))
        for file in files:
            loads = pool_after_loading(app, file) is not None
            assert loads == (not errors(file, "--runtime", app)), (file, wanted)
            verdicts.add(loads)
    assert verdicts == {True, False}


@pytest.mark.slow
def test_libraries_are_found_as_the_loader_finds_them(monkeypatch):
    file, app = DATA / "xnnpack-1.6.pte", build_app("app", LIBRARIES[:1], rpath="$ORIGIN/lib")
    lost = forecast(file, "--runtime", app)
    assert (lost["outcome"], errors(file, "--runtime", app)) == ("unknown", [])
    assert "libexecutorch.so, which was not found" in lost["unknown"]
    Path("lib").symlink_to(wheel() / "lib")
    (error,) = errors(file, "--runtime", shutil.copy(app, "beside"))
    assert (error["rule"], "xnnpack_backend" in error["help"]) == ("missing-backend", True)
    assert not errors(
        file, "--runtime", "beside", "--runtime", "lib/libexecutorch_backend_xnnpack.so"
    )
    Path("elsewhere").mkdir()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(wheel() / "lib"))
    assert errors(file, "--runtime", shutil.copy(app, "elsewhere/app"))


@pytest.mark.slow
def test_libraries_in_archives():
    file, lib = DATA / "xnnpack-1.6.pte", wheel() / "lib"
    names = ["libexecutorch.so", "libexecutorch_kernels_optimized.so"]
    subprocess.run([tool("ar"), "qS", "libapp.a", *(lib / name for name in names)], check=True)
    assert [error["rule"] for error in errors(file, "--runtime", "libapp.a")] == ["missing-backend"]
    with zipfile.ZipFile("app.apk", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(file, "assets/model")  # which names the backend too
        for name in names:
            archive.write(lib / name, f"lib/x86_64/{name}")
    assert [error["rule"] for error in errors(file, "--runtime", "app.apk")] == ["missing-backend"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.3.4", "0.4.10"])
def test_the_ios_library_of_react_native_has_what_its_dependency_line_says(version):
    subprocess.run([tool("npm"), "pack", "-s", f"react-native-executorch@{version}"], check=True)
    with tarfile.open(f"react-native-executorch-{version}.tgz") as archive:
        archive.extractall(members=[m for m in archive if ".xcframework/" in m.name], filter="data")
    Path("package.json").write_text(
        f'{{"dependencies": {{"react-native-executorch": "^{version}"}}}}'
    )
    framework = "package/ios/ExecutorchLib.xcframework"
    binary = f"{framework}/ios-arm64/ExecutorchLib.framework/ExecutorchLib"
    (stated,) = builds_in(["package.json"], None)
    for real in (builds_in([path], None)[0] for path in (framework, binary)):
        assert real.lost_library is None
        assert all(map(real.has_backend, stated.backends)) and not real.has_backend("VulkanBackend")
        for kernel in ("aten.add.out", "aten.elu.out", "aten.masked_select.out", "aten.rand.out"):
            is_in_the_wheel = bool(RUNTIME_TABLE.get(kernel, stated.release))
            assert real.has_kernel(kernel.replace(".", "::", 1), "portable") == is_in_the_wheel
    for runtime in ("package.json", framework):
        (error,) = errors(DATA / "portable-1.6.pte", "--runtime", runtime)
        assert "_clone_dim_order" in error["message"]


def gated(x, ids):
    rows = torch.cond(x.sum() > 0, torch.sin, torch.cos, [x])
    return torch.cat([rows[:, ids], F.gelu(x, approximate="none")], 1), F.interpolate(
        x[None, None], scale_factor=2.0
    )


@pytest.mark.slow
def test_the_pool_is_what_a_real_loader_takes(whole_app):
    with_lists = export(gated, noise(3, 5), torch.tensor([1, 0]))
    shapes = [{0: Dim("batch", max=6)}]
    files = [
        *DATA.glob("*.pte"),
        lowered("lists", with_lists),
        lowered("dynamic", export(network(), IMAGE, dynamic_shapes=shapes), "xnnpack"),
    ]
    for file in files:
        assert forecast(file)["method_pool_bytes"] == pool_after_loading(whole_app, file), file


@pytest.mark.slow
def test_inline_constants_load_once_they_are_in_a_segment(whole_app):
    path = shutil.copyfile(third_party("linear-inline-constants.pte"), "model.pte")
    assert pool_after_loading(whole_app, path) is None
    assert [error["rule"] for error in errors(path, "--runtime", whole_app)] == ["inline-constants"]
    assert report(path, *FIX)["models"][0]["fixed"] == {"inline-constants": 1}
    assert pool_after_loading(whole_app, path)


def test_constants_that_were_moved_give_the_same_results():
    model = Function(
        lambda m, x: (x.erf().clone() * m.gain).erf() + m.shift, gain=noise(8), shift=noise(3, 1)
    )
    calls = [("forward", [noise(3, 8)])]
    stock = write_stock_pte(export(model, *calls[0][1]), "portable")
    program = deserialize_pte_binary(stock.buffer).program
    program.constant_segment = SubsegmentOffsets(0, [])
    Path("inline.pte").write_bytes(_program_to_flatbuffer(program).data)
    with pytest.raises(RuntimeError):
        results("inline.pte", calls)
    severities = [
        findings("inline.pte", "--select", "inline-constants", *release)[0]["severity"]
        for release in (["--executorch", "1.2"], [], ["--executorch", "1.3.1"])
    ]
    assert severities == ["note", "warning", "error"]
    assert "inline-constants" in report("inline.pte", *FIX)["models"][0]["fixed"]
    torch.testing.assert_close(
        results("inline.pte", calls), results("stock.pte", calls), rtol=0, atol=0
    )


_LOWER_A_GELU = """
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
program = torch.export.export(torch.nn.GELU("tanh"), (torch.ones(4),))
lowered = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
open("gelu.pte", "wb").write(lowered.to_executorch().buffer)
"""


@pytest.mark.slow
def test_a_node_of_the_newest_release_does_not_load_on_the_oldest(whole_app):
    newest = releases.environment_for(releases.NAMES[-1])
    subprocess.run([sys.executable, "-c", _LOWER_A_GELU], env=newest, check=True)
    assert pool_after_loading(whole_app, "gelu.pte") and not errors("gelu.pte")
    with pytest.raises(RuntimeError):
        results("gelu.pte", [("forward", [torch.ones(4)])])
    (error,) = errors("gelu.pte", *INSTALLED)
    assert (error["rule"], "ApproxGelu came with ExecuTorch 1.6" in error["message"]) == (
        "old-runtime",
        True,
    )


def test_executorchs_own_selection_is_read_with_its_dtypes():
    def function(x):
        return x.sin() + x

    selected, integers = (
        lowered(x.dtype, export(function, x)) for x in (noise(4), noise(4).double())
    )
    other = lowered("other", export(torch.erf, noise(4)))
    gen_oplist(Path("selected_operators.yaml"), model_file_path=str(selected))
    runtime = ("--runtime", "selected_operators.yaml")
    assert errors(selected, *runtime) == []
    assert {"float32, and not for float64" in e["message"] for e in errors(integers, *runtime)} == {
        True
    }
    (error,) = errors(other, *runtime)
    assert "add aten::erf.out to EXECUTORCH_SELECT_OPS_LIST" in error["help"]
    (error,) = errors(saved(torch.erf, noise(4)), "--target", "portable", *runtime)
    assert error["rule"] == "missing-kernel"


def test_executorchs_generator_takes_what_needs_writes():
    files = [
        lowered("sin", export(torch.sin, noise(4))),
        lowered("cast", export(lambda x: x.half().erf(), noise(4))),
    ]
    assert edgelint("needs", *files, "--output-format", "yaml", "-o", "selected.yaml").code == 0
    assert not any(errors(file, "--runtime", "selected.yaml") for file in files)
    own = set()
    for file in files:
        gen_oplist(Path("own.yaml"), model_file_path=str(file))
        own |= yaml.safe_load(Path("own.yaml").read_text())["operators"].keys()
    assert yaml.safe_load(Path("selected.yaml").read_text())["operators"].keys() == own
    write_selected_op_variants("selected.yaml", ".")
    assert "ScalarType::Half" in Path("selected_op_variants.h").read_text()

    root, native = (
        Path(executorch.codegen.__path__[0]),
        Path(torchgen.__path__[0], "packaged/ATen/native"),
    )
    Path("source/templates").mkdir(parents=True)  # the wheel has the generator without them
    Path("source/templates/RegisterCodegenUnboxedKernels.cpp").write_text("${unboxed_kernels}")
    options = {
        "source-path": "source",
        "generate": "sources",
        "install-dir": "generated",
        "tags-path": native / "tags.yaml",
        "aten-yaml-path": native / "native_functions.yaml",
        "functions-yaml-path": root.parent / "kernels/portable/functions.yaml",
        "op-selection-yaml-path": "selected.yaml",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    subprocess.run([sys.executable, "-m", "executorch.codegen.gen", *flags], check=True)
    registered = "".join(path.read_text() for path in Path("generated").glob("Register*.cpp"))
    assert all(f'"{name}"' in registered for name in own) and "aten::cos" not in registered


def test_no_fix_comes_to_need_a_kernel_that_the_app_lacks():
    path = saved(lambda x: F.scaled_dot_product_attention(x, x, x), noise(1, 2, 64, 16))
    portable, runtime = ("--target", "portable"), ("--runtime", "selected.yaml")
    edgelint("needs", path, *portable, "--output-format", "yaml", "-o", "selected.yaml")
    free = shutil.copyfile(path, "free.pt2")
    report(free, *FIX, "--rounding-fixes", *portable)
    assert errors(free, *portable, *runtime)
    report(path, *FIX, "--rounding-fixes", *portable, *runtime)
    assert not errors(path, *portable, *runtime)


def test_xnnpacks_own_memory_is_reported_beside_the_arena():
    model = nn.Sequential(nn.Conv2d(1, 64, 1), nn.ReLU(), nn.Conv2d(64, 32, 1), nn.Conv2d(32, 1, 1))
    program = export(model, noise(1, 1, 64, 64))
    for path in (save(program), lowered("model", program, "xnnpack")):
        found = forecast(path, "--target", "xnnpack")
        assert (
            found["delegate_workspace_bytes"] == (64 + 32) * 64 * 64 * 4 > 10 * found["arena_bytes"]
        )
        assert "and about 1.5 MB inside XNNPACK" in edgelint(path, "--target", "xnnpack").out
