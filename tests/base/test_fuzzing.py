"""A quick, seeded stand-in for scripts/fuzz.py."""

import random

import pytest

import mutations
from helpers import DATA

SEEDS = sorted(path for path in DATA.iterdir() if path.suffix in (".pt2", ".pte", ".bin"))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda path: path.name)
def test_damage_gives_a_report_or_one_line(seed):
    data, outcomes = seed.read_bytes(), set()
    for number in range(150):
        is_structural = number % 3 and seed.suffix != ".pte"
        damage = mutations.damage_structure if is_structural else mutations.damage_bytes
        with open("damaged", "w+b") as file:
            file.write(damage(data, random.Random(f"{seed.name}{number}")))
            file.flush()
            outcomes.add(mutations.exercise(file, number))
    assert "a report" in outcomes
    assert len(outcomes) > 2
