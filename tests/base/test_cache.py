"""A second check is served from the cache, and never a stale one."""

import os
import shutil
import time
from pathlib import Path

import pytest

from edgelint.run import cache
from edgelint.run.runner import Runner
from helpers import FIX, edgelint, rules


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def checked(monkeypatch, folder):
    """The paths that were really checked."""
    paths, run = [], Runner.run
    monkeypatch.delenv("EDGELINT_NO_CACHE")
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(folder))
    monkeypatch.setattr(Runner, "run", lambda self, job: paths.append(job.path) or run(self, job))
    return paths


def settled(*arguments):
    time.sleep(0.05)  # a file that has only just changed is not cached
    return edgelint(*arguments)


@pytest.mark.parametrize("format", ["text", "json", "sarif", "markdown"])
def test_the_second_report_is_the_same(model, source, checked, format):
    options = ("--output-format", format, "--target", "xnnpack,portable")
    assert settled(*options) == settled(*options)
    assert checked == ["model.pt2"]
    settled(*options, "--no-cache")
    assert len(checked) == 2


def test_a_model_with_its_old_size_and_time_is_checked_again(model):
    settled()
    status = model.stat()
    model.write_bytes(bytes(status.st_size))
    os.utime(model, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert settled().code == 2


def test_a_changed_source_counts(model, source):
    source.unlink()
    assert "exported from" in settled().out
    shutil.copyfile(Path(__file__).parents[1] / "data/net.py", source)
    assert "--> models/net.py:11" in settled().out
    source.write_text(source.read_text().replace(".clone()", ".clone()  # edgelint: ignore"))
    assert "noop-clone" not in settled().out


def test_changed_settings_and_baselines_count(model):
    settled()
    Path("edgelint.toml").write_text('select = ["casts"]')
    assert rules() == {"cast-chain"}
    Path("accepted.json").write_text('{"version": 2, "findings": []}')
    assert settled("--baseline", "accepted.json").code == 1
    settled("--write-baseline", "accepted.json")
    assert settled("--baseline", "accepted.json").code == 0


def test_another_version_checks_again(model, checked, monkeypatch):
    settled()
    monkeypatch.setattr(cache.Cache, "_code", 0)
    settled()
    assert len(checked) == 2


def test_a_fix_is_never_served_from_the_cache(model):
    settled(), settled(*FIX)
    assert settled().code == 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"copies", b"copied")],
)
def test_a_damaged_entry_is_only_a_miss(model, folder, checked, damage):
    first = settled()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (settled(), len(checked)) == (first, 2)


def test_a_folder_that_cannot_be_written_is_no_matter(model, monkeypatch):
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(model.absolute() / "cache"))
    assert settled()[::2] == (1, "")


def test_nothing_is_kept_in_the_repository_and_no_checkout_matches_an_entry(model, checked):
    settled()
    assert sorted(os.listdir()) == [".git", "model.pt2"]
    os.replace(shutil.copy2(model, "copy"), model)
    settled()
    assert len(checked) == 2
