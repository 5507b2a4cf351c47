"""Releases compare as numbers wherever they are used: as text, 1.10 would come before 1.4."""

import pytest

from edgelint_passes.engine.selection import release_named
from edgelint_passes.ir import Op
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.lowering import release_table
from edgelint_passes.lowering.conditions import Faults, Supports
from edgelint_passes.lowering.releases import RELEASES, RUNTIMES, Release

V1_4, V1_6, V1_10, V2_0 = IN_ORDER = (Release(1, 4), Release(1, 6), Release(1, 10), Release(2, 0))
TABLE = """\
# A heading
added\t1.10\ttrue
changed\t"old"
changed\t1.6\t"newer"
changed\t1.10\t"newest"
removed\ttrue
removed\t1.10\tnull
"""
RELU = """
    input %x: float32[4]
    %y: float32[4] = aten.relu.default(%x)
    return %y
"""


def test_releases_sort_as_numbers():
    assert tuple(sorted(map(Release.parse, ["1.10", "2.0", "1.4", "1.6"]))) == IN_ORDER


@pytest.mark.parametrize("version", ["1.10", "1.10.2", "v1.10", " V1.10.0 ", "1.10.0a0+cpu"])
def test_a_version_keeps_both_digits(version):
    assert Release.parse(version) == V1_10
    assert str(Release.parse(version)) == "1.10"


@pytest.mark.parametrize(
    "version", ["", "1", "1.", ".4", "1.x", "1,4", "1.4x", "-1.4", "latest", "1." + "4" * 5000]
)
def test_what_is_no_version_is_refused(version):
    assert Release.parse(version) is None
    with pytest.raises(ValueError, match="is unknown; choose from"):
        release_named(version)


def test_only_a_known_release_can_be_named():
    assert tuple(release_named(f"{release}.1") for release in RUNTIMES) == RUNTIMES
    for version in ("0.3", "0.8", "1.400", "99.0"):
        with pytest.raises(ValueError, match=f"choose from {RUNTIMES[0]}, .*{RELEASES[-1]}$"):
            release_named(version)


def test_a_table_gives_the_last_fact_up_to_the_release(project, monkeypatch):
    (project / "facts.txt").write_text(TABLE)
    monkeypatch.setattr(release_table, "FOLDER", str(project))
    monkeypatch.setattr(release_table, "RELEASES", IN_ORDER)
    table = release_table.ReleaseTable("facts")
    changed = [table.get("changed", release) for release in IN_ORDER]
    assert changed == ["old", "newer", "newest", "newest"]
    assert table.by_release("added") == [(V1_10, True), (V2_0, True)]
    assert table.by_release("removed") == [(V1_4, True), (V1_6, True)]


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ({"since": V1_10}, [V1_10, V2_0]),
        ({"since": V1_4, "until": V1_10}, [V1_4, V1_6]),
        ({"since": V1_4, "until": V1_6}, [V1_4]),
        ({"since": V1_6, "until": V2_0}, [V1_6, V1_10]),
    ],
)
def test_a_condition_holds_from_since_and_before_until(span, expected):
    (node,), conditions = parse_program(RELU).graph, Supports()
    conditions(Op.RELU, **span)(lambda node: None)
    assert [release for release in IN_ORDER if conditions.about(node, release)] == expected


def test_a_fault_is_fixed_by_its_until_and_by_later_releases():
    faults = Faults()
    faults(Op.RELU, until=V1_10)(lambda node: None)
    assert [release for release in IN_ORDER if list(faults.fixed_by(release))] == [V1_10, V2_0]
