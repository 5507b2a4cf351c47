"""Cases in the notation of `edgelint show`. They need no torch, and take a millisecond each."""

import pytest

from edgelint_passes.engine.walk import Engine
from edgelint_passes.ir import Medium, Model
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.catalogue import TARGETS


def _run(rule, text, target, wanted, ranges=None):
    model = Model([parse_program(text, ranges)], Medium.ARCHIVE, "text")
    target = TARGETS[target] if isinstance(target, str) else target
    rules = [RULES[rule]] if RULES[rule].runs_on(target) else []
    engine = Engine(model, rules, Options(target))
    remaining = engine.fix(wanted)
    assert not engine.faults
    return model, [each.match for each in remaining]


def matches(rule, text, target="generic", ranges=None):
    return _run(rule, text, target, lambda match: False, ranges)[1]


def _lines(model):
    """With values named for their operators, so that a case need not guess new names."""
    return graph_lines(model, by_module=True)


def becomes(before, after, *, safe=True, target="generic", ranges=None):
    """The rule's fixes turn one graph into the other, which keeps the first one's inputs."""

    def check(rule):
        found = matches(rule, before, target, ranges)
        assert {match.fix.risk is None for match in found if match.fix} == {safe}
        model, _ = _run(rule, before, target, lambda match: True, ranges)
        head = [
            line for line in before.splitlines() if line.split()[:1] and line.split()[0] in _HEAD
        ]
        expected = parse_program("\n".join([*head, after]), ranges)
        assert _lines(model) == _lines(Model([expected], Medium.ARCHIVE, "text"))

    return check


_HEAD = ("program", "input", "parameter", "buffer", "constant")


def reports(text, words, *, target="generic", ranges=None):
    def check(rule):
        (match,) = matches(rule, text, target, ranges)
        assert words in match.message

    return check


def is_silent(text, *, target="generic", ranges=None):
    def check(rule):
        assert matches(rule, text, target, ranges) == []

    return check


def cases(rule, **checks):
    @pytest.mark.parametrize("check", checks.values(), ids=list(checks))
    def test(check):
        check(rule)

    return test
