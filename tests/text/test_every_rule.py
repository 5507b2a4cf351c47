import runpy
from pathlib import Path

from edgelint_passes.rules.catalogue import FAMILY_OF


def test_each_rule_has_a_case_that_fires_and_a_near_miss():
    wanted = {(rule, fires) for rule in FAMILY_OF for fires in (True, False)}
    for family in set(FAMILY_OF.values()):
        module = runpy.run_path(str(Path(__file__).with_name(f"test_{family}.py")))
        tests = (test for test in module.values() if hasattr(test, "checks"))
        wanted -= {(test.rule, check.fires) for test in tests for check in test.checks}
    assert not wanted
