import os
import shutil
from pathlib import Path

import pytest

from helpers import DATA, edgelint, only, set_metadata

LINE = "y = F.conv2d(x, self.weight).clone()"


def located(model):
    source = only("noop-clone", model)["source"]
    return source and (source["path"], source["line"])


def trace(*frames):
    return "\n".join(
        f'  File "{path}", line {line}, in forward\n    {text}' for path, line, text in frames
    )


def place(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(DATA / "net.py", path))


@pytest.mark.parametrize(
    "path", ["models/net.py", "net.py", "vision/models/net.py", "src/app/models/net.py"]
)
def test_a_path_is_mapped_by_its_end(model, path):
    place(path)
    assert located(model) == (path, 11)


def test_the_longest_end_wins_and_a_tie_is_no_answer(model):
    place("a/net.py"), place("b/net.py")
    assert located(model) is None
    place("c/models/net.py")
    assert located(model) == ("c/models/net.py", 11)


def test_a_path_from_windows_is_mapped(model, source):
    assert located(set_metadata(model, stack_trace=trace((r"C:\dev\models\net.py", 11, LINE)))) == (
        "models/net.py",
        11,
    )


def test_a_line_that_moved_is_followed(model, source):
    source.write_text(
        "# one\n# two\n" + source.read_text() + f"\n    def other(self, x):\n        {LINE}\n"
    )
    assert located(model) == ("models/net.py", 13)


@pytest.mark.parametrize("now", ["y = something_else()", f"\n        {LINE}\n        {LINE}"])
def test_a_line_that_changed_or_is_ambiguous_falls_back_to_the_model(model, source, now):
    source.write_text(source.read_text().replace(LINE, now))
    assert located(model) is None
    assert "--> model.pt2, exported from net.py:11" in edgelint(model).out


def test_a_file_is_read_in_the_encoding_that_it_declares(model, source):
    line = "y = F.conv2d(x, self.größe).clone()"
    text = "# coding: latin-1\r\n" + source.read_text().replace(LINE, line)
    source.write_bytes(text.encode("latin-1"))
    set_metadata(model, stack_trace=trace(("/home/dev/models/net.py", 12, line)))
    assert located(model) == ("models/net.py", 12)


def test_a_nested_function_does_not_claim_the_lines_after_it(model, source):
    nested = f"def inner():\n            {LINE}\n        if x:\n            {LINE}"
    source.write_text(source.read_text().replace(LINE, nested))
    assert located(model) == ("models/net.py", 14)


def test_the_innermost_frame_in_the_repository_wins(model, source):
    place(".venv/lib/site-packages/layers/net.py")
    frames = [
        ("/home/dev/models/net.py", 14, "return F.max_pool2d(y, 3, 2).sin()"),
        ("/home/dev/models/net.py", 12, "y = y.double().float()"),
        ("/home/dev/.venv/lib/site-packages/layers/net.py", 11, LINE),
    ]
    assert located(set_metadata(model, stack_trace=trace(*frames))) == ("models/net.py", 12)
    assert only("noop-clone", model)["message"].endswith("made inside layers)")


@pytest.mark.parametrize(
    "inner", ["/lib/site-packages/torch/nn/modules/conv.py", "/home/dev/elsewhere/other.py"]
)
def test_only_an_installed_package_other_than_torch_is_named_as_the_maker(model, source, inner):
    set_metadata(model, stack_trace=trace(("/home/dev/models/net.py", 11, LINE), (inner, 1, "f()")))
    assert located(model) == ("models/net.py", 11)
    assert "made inside" not in only("noop-clone", model)["message"]


@pytest.mark.skipif(os.name != "posix", reason="needs symlinks")
@pytest.mark.parametrize(
    "named", ["{outside}/net.py", "../{outside.name}/net.py", "/x/linked/net.py"]
)
def test_no_file_outside_the_repository_is_read_or_named(model, named, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    place(outside / "net.py").write_text(f"{LINE}  # the secret\n")
    Path("linked").symlink_to(outside)
    set_metadata(model, stack_trace=trace((named.format(outside=outside), 1, LINE)))
    assert located(model) is None
    for format in ("text", "json", "sarif", "github", "markdown"):
        output = edgelint(model, "--output-format", format).out
        assert "secret" not in output
        assert outside.name not in output


@pytest.mark.skipif(os.name != "posix", reason="needs a colon in a file's name")
def test_a_colon_is_part_of_a_files_name(model):
    set_metadata(model, stack_trace=trace(("/home/dev/net:v2.py", 11, LINE)))
    assert "exported from net:v2.py:11" in edgelint(model).out
    place("net:v2.py")
    assert located(model) == ("net:v2.py", 11)
    assert only("noop-clone", model)["fingerprint"] == "676ae237f9251269", (
        "as released baselines have it"
    )
