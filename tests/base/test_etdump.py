"""`--profile-from`, on dumps that the runtime's tracer wrote."""

import random
import shutil
import struct
from pathlib import Path

import pytest

import mutations
from edgelint.formats.etdump import read_dump
from helpers import DATA, assert_one_line_error, edgelint, report, seeds

MODEL, DUMP = DATA / "xnnpack-1.6.pte", DATA / "xnnpack-1.6.etdump"


def forecast_of(*arguments):
    (forecast,) = report(*arguments)["models"][0]["forecasts"]
    return forecast


def test_the_times_are_the_medians_of_the_dump():
    calls, found = read_dump(str(DUMP)).calls, forecast_of(MODEL, "--profile-from", DUMP)
    medians = {n: sorted(call.ticks[n] for call in calls)[1] for n in calls[0].ticks}
    total, casts = sum(medians.values()), medians[1] + medians[2]
    assert (found["time_basis"], found["time_shares_basis"]) == ("measured", "measured")
    assert found["milliseconds"] == round(total / 1e6, 3)
    assert found["time_shares"] == pytest.approx(
        {"XnnpackBackend": 1 - casts / total, "dim_order_ops::_to_dim_order_copy": casts / total},
        abs=1e-5,
    )
    assert sum(node["share"] for node in found["profile"]["nodes"]) == pytest.approx(1, abs=1e-4)
    assert {"convolution", "max_pool2d"} < {node["operator"] for node in found["profile"]["nodes"]}
    assert found["profile"]["load_milliseconds"] > 0
    chain = report(MODEL, "--profile-from", DUMP, "--select", "cast-chain")["findings"][0]
    assert chain["time_share"] == pytest.approx(casts / total, abs=1e-3)


def test_without_a_dump_the_shares_are_estimates():
    found = forecast_of(MODEL)
    assert (found["time_basis"], found["profile"]) == ("estimated", None)
    assert sum(found["time_shares"].values()) == pytest.approx(1, abs=1e-4)


def test_a_backend_that_cannot_run_here_gets_its_share():
    Path("npu.pte").write_bytes(MODEL.read_bytes().replace(b"XnnpackBackend", b"NeutronBackend"))
    assert forecast_of("npu.pte")["time_shares"] is None
    shares = forecast_of(MODEL, "--profile-from", DUMP)["time_shares"]
    assert (
        forecast_of("npu.pte", "--profile-from", DUMP)["time_shares"]["NeutronBackend"]
        == (shares["XnnpackBackend"])
    )
    assert "ms on the device" in edgelint("npu.pte", "--profile-from", DUMP).out


def test_a_microcontroller_counts_cycles():
    data, name = MODEL.read_bytes(), b"EthosUBackend"
    old, new = (struct.pack("<I", len(n)) + n.ljust(14, b"\0") for n in (b"XnnpackBackend", name))
    Path("npu.pte").write_bytes(data.replace(old, new))
    found = forecast_of("npu.pte", "--profile-from", DUMP)
    assert (found["milliseconds"], "EthosUBackend" in found["time_shares"]) == (None, True)
    assert " cycles" in edgelint("npu.pte", "--profile-from", DUMP).out


def test_a_branch_that_was_not_taken_has_no_time():
    found = forecast_of(DATA / "attention-1.4.pte", "--profile-from", DATA / "attention-1.4.etdump")
    assert "aten::tan" in found["cpu_operators"]
    assert ("aten::tan" in found["time_shares"], "aten::erf" in found["time_shares"]) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("model", "dump", "words"),
    [
        ("portable-1.6.pte", DUMP, "another model: instruction 0 is a delegate there"),
        ("attention-1.4.pte", DUMP, "another model"),
        (MODEL, "attention-1.4.etdump", "another model"),
        (MODEL, "net.py", "it is no ETDump"),
        (MODEL, "absent.etdump", "such file"),
    ],
)
def test_another_file_is_refused_by_name(model, dump, words):
    run = edgelint(DATA / model, "--profile-from", DATA / dump)
    assert_one_line_error(run, Path(model).name, Path(dump).name, words)


def test_it_goes_with_one_pte_and_no_fix(model):
    assert_one_line_error(edgelint(model, "--profile-from", DUMP), "needs the .pte")
    assert "one .pte" in edgelint(".", "--profile-from", DUMP).err
    shutil.copyfile(MODEL, "model.pte")
    assert "none of --fix" in edgelint("model.pte", "--profile-from", DUMP, "--fix").err
    Path("edgelint.toml").write_text("fix = true\nprofile = true")
    assert forecast_of("model.pte", "--profile-from", DUMP)["profile"]["etdump"] == str(DUMP)
    assert Path("model.pte").read_bytes() == MODEL.read_bytes()


def test_a_damaged_dump_is_read_or_refused():
    codes = set()
    for seed in seeds(100):
        damage = mutations.damage_a_number if seed % 2 else mutations.damage_bytes
        Path("damaged").write_bytes(damage(DUMP.read_bytes(), random.Random(seed)))
        run = edgelint(MODEL, "--profile-from", "damaged")
        assert "internal error" not in run.err
        codes.add(run.code == 2)
    assert codes == {True, False}
