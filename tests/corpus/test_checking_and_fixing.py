import hashlib
import shutil
import zipfile
from collections import Counter

import pytest
import torch

from exports import assert_identical, export, load, noise, save
from helpers import edgelint, findings, in_subprocess, is_graph, report, rules

NODES = {
    "minilm.aten": {"noop-alias": 19, "noop-cast": 2, "noop-shape": 3},
    "minilm.edge": {"noop-shape": 27, "noop-clone": 25, "view-chain": 18},
    "whisper.aten": {"noop-alias": 13, "noop-clone": 0},
    "whisper.edge": {"noop-shape": 20, "noop-clone": 29, "softmax-guard": 4},
    "smollm2.aten": {"noop-cast": 127, "leftover-assert": 129},
    "smollm2.edge": {"noop-shape": 151, "noop-clone": 90, "view-chain": 90},
    "resnet50.aten": {"padded-maxpool": 0, "unfused-pad-maxpool": 0},
    "resnet50.edge": {"padded-maxpool": 0, "unfused-pad-maxpool": 0},
}


def digests(path):
    with zipfile.ZipFile(path) as archive:
        return {
            name: hashlib.sha256(archive.read(name)).digest()
            for name in archive.namelist()
            if not is_graph(name)
        }


def outputs(path):
    program = load(path)
    with torch.no_grad():
        return program.module()(*program.example_inputs[0])


@pytest.mark.parametrize("name", NODES)
def test_the_known_waste_is_found(name, corpus):
    counts = Counter()
    for finding in findings(corpus / f"{name}.pt2"):
        counts[finding["rule"]] += finding["count"]
    assert {rule: counts[rule] for rule in NODES[name]} == NODES[name]


@pytest.mark.parametrize("name", NODES)
@pytest.mark.parametrize("target", ["generic", "portable", "xnnpack"])
def test_a_model_that_runs_has_no_error(name, target, corpus):
    assert edgelint(corpus / f"{name}.pt2", "--target", target, "--fail-on", "error").code == 0


def test_resnets_padded_pool_follows_a_relu(corpus):
    assert "padded-maxpool" not in rules(corpus / "resnet50.edge.pt2", "--target", "qnn")


@pytest.mark.parametrize("form", ["aten", "edge"])
def test_smollm2s_report_fits_on_two_screens(form, corpus):
    assert 0 < len(edgelint(corpus / f"smollm2.{form}.pt2").out.splitlines()) <= 100


@pytest.mark.parametrize("name", NODES)
def test_a_fix_changes_the_graph_alone_and_once(name, corpus, project):
    original = corpus / f"{name}.pt2"
    path = shutil.copyfile(original, project / "model.pt2")
    (outcome,) = report(path, "--fix", "--verify")["models"]
    assert outcome["fixed"] or name.startswith("resnet50")
    assert_identical(outputs(path), outputs(original))
    assert digests(path) == digests(original)
    assert edgelint(path).code == 0
    written = path.stat()
    assert not report(path, "--fix")["models"][0]["fixed"]
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


class Tables(torch.nn.Module):
    """One member is over 4 GiB, so the other one starts past that too."""

    def __init__(self):
        super().__init__()
        self.register_buffer("large", torch.zeros(2**30 + 2**20))
        self.register_buffer("small", noise(4))
        self.large[-4:] = noise(4) + 1

    def forward(self, x):
        return (x + self.large[-4:]).clone() * self.small


def test_a_file_over_4_gib_is_fixed_and_loads():
    x, module = noise(4), Tables()
    expected, path = module(x), save(export(module, x))
    del module
    assert path.stat().st_size > 2**32
    assert "noop-clone" in rules(path)
    assert in_subprocess(path, "--fix", "--no-verify").code == 0
    assert "noop-clone" not in rules(path)
    assert_identical(load(path).module()(x), expected)
