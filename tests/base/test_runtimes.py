"""`runtime` and `edgelint needs`, on the files that people write."""

import json
import random
import shutil
import struct
import sys
from pathlib import Path

import pytest

from edgelint.errors import EdgelintError
from edgelint.formats.delegates import ethos_u
from edgelint.formats.flat_tables import Source
from edgelint.runtimes.files import builds_in
from helpers import DATA, assert_one_line_error, edgelint, findings, git, report, write_zip

PTE = DATA / "xnnpack-1.6.pte"  # it has XNNPACK's Sin, of 1.1, and a kernel of 0.4
ANDROID = "org.pytorch:executorch-android"
SWIFT = {"identity": "executorch", "state": {"branch": "swiftpm-1.0.1", "revision": "0"}}
STOCK = {
    "kotlin": ("build.gradle.kts", f'implementation("{ANDROID}:1.0.1")'),
    "groovy": ("build.gradle", f"implementation '{ANDROID}:1.0.0' // was {ANDROID}:0.5.1"),
    "commented": (
        "build.gradle",
        f"// '{ANDROID}:0.5.1'\n/* '{ANDROID}:0.6.0' */\napi '{ANDROID}:1.0.0'",
    ),
    "variable": (
        "build.gradle.kts",
        f'val et_version = "1.0.1"\nimplementation("{ANDROID}:${{et_version}}")',
    ),
    "map": (
        "BUILD.GRADLE",
        "api group: 'org.pytorch', name: 'executorch-android', version: '1.0.1'",
    ),
    "catalog": (
        "libs.versions.toml",
        f'[versions]\net = "1.0.1"\nx = {{ module = "{ANDROID}", version.ref = "et" }}',
    ),
    "swift": ("Package.resolved", json.dumps({"pins": [SWIFT], "version": 2})),
    "old swift": ("Package.resolved", json.dumps({"object": {"pins": [SWIFT]}, "version": 1})),
    "react native": ("package.json", '{"dependencies": {"react-native-executorch": "^0.7.3"}}'),
}


def errors(*arguments):
    return [finding for finding in findings(*arguments) if finding["severity"] == "error"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", STOCK)
def test_a_dependency_line_gives_the_release(name, encoding):
    path, text = STOCK[name]
    Path(path).write_bytes(f"\n{text}\n".replace("\n", "\r\n").encode(encoding))
    (error,) = errors(PTE, "--runtime", path)
    assert error["message"].endswith("Sin came with ExecuTorch 1.1, and the app has 1.0")
    assert errors(PTE, "--runtime", path, "--executorch", "1.1") == []


def test_a_missing_backend_names_the_line_to_add(model):
    Path("build.gradle").write_text(f"implementation '{ANDROID}:1.4.0'")
    (error,) = errors(
        model, "--runtime", "build.gradle", "--target", "vulkan", "--select", "missing-backend"
    )
    assert f'implementation("{ANDROID}-vulkan:1.4.+") in build.gradle' in error["help"]
    Path("build.gradle").write_text(f"implementation '{ANDROID}-vulkan:1.4.0'")
    assert not errors(
        model, "--runtime", "build.gradle", "--target", "vulkan", "--select", "missing-backend"
    )


def test_a_target_without_a_backend_does_not_load_a_delegate():
    assert [error["rule"] for error in errors(PTE, "--target", "portable")] == ["missing-backend"]
    Path("build.gradle").write_text(f"implementation '{ANDROID}:1.4.0'")
    assert errors(PTE, "--target", "portable", "--runtime", "build.gradle") == errors(PTE) == []


def test_the_key_is_relative_to_its_file_and_the_flag_replaces_it():
    Path("app/android").mkdir(parents=True)
    Path("app/edgelint.toml").write_text('runtime = "android\\\\build.gradle"')
    Path("app/android/build.gradle").write_text(f"implementation '{ANDROID}:0.7.0'")
    Path("new.gradle").write_text(f"implementation '{ANDROID}:9.0.0'")
    shutil.copy(PTE, "app")
    assert errors("app") and not errors("app", "--runtime", "new.gradle")


def test_an_app_that_goes_back_to_an_older_release_fails_its_pull_request(project):
    shutil.rmtree(".git")
    Path("edgelint.toml").write_text('runtime = ["build.gradle"]')
    Path("build.gradle").write_text(f"implementation '{ANDROID}:1.1.0'")
    shutil.copy(PTE, "model.pte")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "A model"]):
        git(*command)
    assert edgelint("--since", "HEAD").code == 0
    Path("build.gradle").write_text(f"implementation '{ANDROID}:1.0.0'")
    assert [error["change"] for error in errors("--since", "HEAD")] == ["new"]


BAD = {
    "build.gradle": ("implementation libs.executorch", "libs.versions.toml"),
    "old.gradle": (f"implementation '{ANDROID}:0.3.0'", "knows 0.4 and later"),
    "package.json": ('{"dependencies": {}}', "react-native-executorch"),
    "list.json": ("[1]", "neither"),
    "Package.resolved": ('{"pins": [', "not valid JSON"),
    "functions.yaml": ("- op: add.out", "no selected_operators.yaml"),
    "broken.yaml": ("operators: {", "no selected_operators.yaml"),
    "notes.txt": ("XnnpackBackend", "name an ELF"),
    "cut.so": ("\x7fELF\x02\x01", "truncated or corrupt"),
    "cut.aar": ("PK\x03\x04", "cannot be read"),
    "lto.a": ("!<arch>\n`\nBC\xc0\xde", "bitcode"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_file_that_does_not_show_the_app_is_named(name):
    Path(name).write_bytes(BAD[name][0].encode("latin-1"))
    assert_one_line_error(edgelint(PTE, "--runtime", name), name, BAD[name][1])


def test_a_binary_without_executorch_and_a_file_that_is_absent_are_named():
    write_zip("app.apk", {"classes.dex": "XnnpackBackend\0"})
    assert_one_line_error(edgelint(PTE, "--runtime", "app.apk"), "app.apk", "no part of ExecuTorch")
    assert_one_line_error(edgelint(PTE, "--runtime", "absent.so"), "absent.so")


@pytest.mark.skipif(sys.platform != "linux", reason="the interpreter has to be an ELF file")
@pytest.mark.parametrize("magic", [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"])
def test_a_damaged_binary_is_one_error(magic):
    draw, real = random.Random(0), Path(shutil.which("true")).read_bytes()
    for number in range(40):
        data = bytearray(magic + real[4:])
        for _ in range(6):
            data[draw.randrange(4, 800)] = draw.randrange(256)
        Path(f"{number}.so").write_bytes(data)
        with pytest.raises(EdgelintError):
            builds_in([f"{number}.so"], None)


def test_a_pte_says_what_it_needs():
    assert (
        "It needs ExecuTorch 1.1 or later, with XNNPACK and the portable kernels."
        in edgelint(PTE).out
    )
    assert report(PTE)["models"][0]["forecasts"][0]["needs"] == {
        "backends": ["XnnpackBackend"],
        "kernel_libraries": ["portable"],
        "kernels": ["dim_order_ops::_to_dim_order_copy.out"],
        "oldest_release": "1.1",
    }


def test_needs_is_for_all_the_models_together():
    run = edgelint("needs", PTE, DATA / "portable-1.6.pte")
    assert run.code == 0
    for words in (
        "1.1 or later",
        "aten::convolution.out",
        "target_link_libraries(app PRIVATE executorch xnnpack_backend portable_ops_lib)",
        f'implementation("{ANDROID}:',
        '.product(name: "backend_xnnpack", package: "executorch")',
    ):
        assert words in run.out
    assert_one_line_error(edgelint("needs", "absent.pte"), "absent.pte")


def test_needs_writes_no_fix_whatever_the_configuration_says(model):
    Path("edgelint.toml").write_text("fix = true")
    before = model.read_bytes()
    run = edgelint("needs", model)
    assert ("predicted for xnnpack" in run.err, model.read_bytes()) == (True, before)


def test_the_signature_is_in_the_json(model):
    image = {"dtype": "float32", "shape": [1, 3, 8, 8], "bounds": [1, 3, 8, 8]}
    image |= {"layout": "contiguous", "scale": None, "zero_point": None}
    for path in (model, PTE):
        (forecast,) = report(path)["models"][0]["forecasts"]
        assert forecast["inputs"] == [image]
        assert [output["shape"] for output in forecast["outputs"]] == [[1, 4, 3, 3]]


def test_velas_stream_states_its_persistent_memory():
    def block(name, data):
        return struct.pack("<16sI12x", name, len(data)) + data + bytes(-len(data) % 16)

    sizes = (
        block(name, struct.pack("<I", n))
        for name, n in ((b"scratch_size", 96), (b"persistent_size", 48))
    )
    stream = b"".join([block(b"vela_bin_stream", b""), *sizes, block(b"vela_end_stream", b"")])
    found = ethos_u.describe("EthosUBackend", Source(stream), 0, len(stream))
    assert (found.scratch_bytes, found.persistent_bytes) == (96, 48)
