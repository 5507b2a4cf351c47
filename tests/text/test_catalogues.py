"""What holds of every rule and every target."""

import ast
import inspect
import re

import pytest

from edgelint_passes.ir import Medium, Model, Op, operators
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.targets.catalogue import BACKENDS, TARGETS
from edgelint_passes.targets.costs import UNKNOWN, Pattern
from edgelint_passes.targets.generic import Generic
from edgelint_passes.targets.target import Blocker, Target
from helpers import DATA, ROOT, edgelint
from textual import matches

PASSES = ROOT / "passes/edgelint_passes"
CLONE = """
    input %x: float32[3]
    %y: float32[3] = aten.clone.default(%x)
    %z: float32[3] = aten.sin.default(%y)
    return %z
"""


@pytest.mark.parametrize("rule", RULES.values(), ids=list(RULES))
def test_a_rule_names_only_variants_that_it_has(rule):
    nodes = ast.walk(ast.parse(inspect.getsource(type(rule))))
    named = {
        n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "self"
    }
    assert {name for name in named if not hasattr(rule, name)} == set()
    assert rule.variants[0] is rule.usual
    assert all(variant.when for variant in rule.variants) or len(rule.variants) == 1
    assert any(map(rule.runs_on, TARGETS.values()))


def test_every_rule_and_target_is_listed():
    def defined(folder, base):
        texts = (path.read_text(encoding="utf-8") for path in (PASSES / folder).rglob("*.py"))
        return {name for text in texts for name in re.findall(rf"class (\w+)\(\w*{base}\)", text)}

    bases = {"FailureRule", "ForecastRule", "ScaleRule"}
    assert defined("rules", "Rule") - bases == {type(rule).__name__ for rule in RULES.values()}
    targets = defined("targets", "(?:Target|EthosU)") - {"Joined"}
    assert targets == {type(target).__name__ for target in TARGETS.values()}


def test_no_rule_or_analysis_names_a_target():
    names = {*BACKENDS, *(type(backend).__name__ for backend in BACKENDS.values())} - {"portable"}
    for path in (
        file for folder in ("rules", "analysis") for file in (PASSES / folder).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            word = getattr(node, "id", None) or getattr(node, "value", None)
            assert not (isinstance(word, str) and word in names), path


class Newcomer(Target):
    name = "newcomer"

    def blocker_of(self, pattern, edits, graph):
        return Blocker("it needs its clones") if pattern is Pattern.FLOAT_COPY else None


def test_a_new_target_inherits_no_cost():
    assert {Newcomer().cost(pattern) for pattern in Pattern} == {UNKNOWN}
    assert not RULES["int64-cast"].runs_on(Newcomer())


def test_generic_honours_the_blocker_of_a_new_target():
    known = list(BACKENDS.values())
    assert matches("noop-clone", CLONE, Generic(known, known[0]))
    assert not matches("noop-clone", CLONE, Generic([*known, Newcomer()], known[0]))


def test_every_member_of_the_enum_is_some_operator():
    table = (PASSES / "ir/operator_table.txt").read_text().splitlines()[1:]
    found = {operators.lookup(line.partition("\t")[0]).op for line in table}
    only_in_a_pte = (Op.ELIDED_VIEW, Op.POINTING_VIEW, Op.JUMP, Op.LABEL, Op.MOVE)
    assert set(Op) - found == {Op.DELEGATE, *only_in_a_pte}


@pytest.mark.parametrize("name", ["torch-2.13.pt2", "edge-1.6.pt2"])
def test_what_show_prints_can_be_read_back(name):
    shown = edgelint("show", DATA / name).out.partition("\n\n")[2]
    assert graph_lines(Model([parse_program(shown)], Medium.ARCHIVE, "")) == shown.splitlines()


@pytest.mark.parametrize(
    "table", sorted((PASSES / "lowering/tables").glob("*.txt")), ids=lambda p: p.stem
)
def test_a_table_is_filled_and_names_no_python_object(table):
    text = table.read_text(encoding="utf-8")
    assert re.search(r"\naten\.(add|rsub)\.\w+\t", text)
    assert not re.search(r'"<|0x[0-9a-f]{6}', text)
