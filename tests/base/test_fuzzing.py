"""A quick, seeded stand-in for scripts/fuzz.py."""

import random
import re
import struct

import pytest

import mutations
from edgelint.formats.flat_tables import Source
from edgelint.formats.pte import schema
from helpers import DATA, FIX, assert_one_line_error, edgelint, edit, graph_of, seeds

FLAT = (".pte", ".bpte", ".ptd")
SEEDS = sorted(path for path in DATA.iterdir() if path.suffix in (".pt2", ".bin", *FLAT))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda path: path.name)
def test_damage_gives_a_report_or_one_line(seed):
    data, outcomes = seed.read_bytes(), set()
    for number in seeds(120):
        is_structural = number % 3 and seed.suffix not in FLAT
        damage = mutations.damage_structure if is_structural else mutations.damage_bytes
        with open("damaged", "w+b") as file:
            file.write(damage(data, random.Random(f"{seed.name}{number}")))
            file.flush()
            outcomes.add(mutations.exercise(file, number))
    assert "a report" in outcomes
    assert len(outcomes) > 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", sorted(DATA.glob("computed-*.pt2")), ids=lambda path: path.name)
def test_a_damaged_file_is_fixed_or_left_as_it_is(seed, project):
    outcomes = set()
    for number in seeds(60):
        damage = mutations.damage_a_member if number % 3 else mutations.damage_structure
        damaged = damage(seed.read_bytes(), random.Random(f"{seed.name}{number}"))
        outcomes.add(mutations.exercise_the_writer(damaged, project / "damaged.pt2"))
    assert "fixed" in outcomes
    assert len(outcomes) > 2


def test_state_that_is_no_tensor_is_refused(model):
    def disguise(parsed):
        first = graph_of(parsed)["inputs"][0]
        first["as_something"] = first.pop("as_tensor")

    assert "lists a parameter that is not a tensor" in edgelint(edit(model, disguise)).err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["portable-1.6.pte", "xnnpack-1.6.pte", "attention-1.4.pte"])
def test_a_damaged_pte_is_fixed_or_left_as_it_is(name, project):
    outcomes = set()
    for number in seeds(200):
        damage = mutations.damage_a_number if number % 2 else mutations.damage_bytes
        damaged = damage((DATA / name).read_bytes(), random.Random(f"{name}{number}"))
        outcomes.add(mutations.exercise_the_writer(damaged, project / "damaged.pte"))
    assert outcomes > {"fixed", "nothing to fix"}


def test_a_weight_past_the_end_of_the_file_is_named(project):
    data = (DATA / "portable-1.6.pte").read_bytes()
    table = Source(data).root(schema.Program).constant_segment
    old, new = (struct.pack("<2Q", table.offsets[-2], last) for last in (table.offsets[-1], 2**63))
    (project / "model.pte").write_bytes(data.replace(old, new, 1))
    assert_one_line_error(edgelint("model.pte", *FIX), "model.pte", "a weight runs past the end")


def test_a_pte_that_has_lost_its_header_is_refused(project):
    data = bytearray((DATA / "xnnpack-1.6.pte").read_bytes())
    data[8:12] = bytes(4)
    (project / "model.pte").write_bytes(data)
    assert_one_line_error(edgelint("model.pte", *FIX), "where its segments are")


@pytest.mark.parametrize("name", ["xnnpack-1.6.pte", "attention-1.4.pte"])
def test_a_damaged_blob_is_read_or_taken_for_opaque(name, project):
    original, draw = (DATA / name).read_bytes(), random.Random(0)
    starts = [header.start() - 4 for header in re.finditer(b"XH00", original)]
    for _ in range(150):
        data, start = bytearray(original), draw.choice(starts)
        offset, size = struct.unpack_from("<II", data, start + 10)
        for _ in range(3):
            place = start + offset + 4 * draw.randrange(size // 4)
            struct.pack_into("<I", data, place, draw.randrange(8))
        (project / "model.pte").write_bytes(data)
        assert "internal error" not in edgelint("model.pte").err
