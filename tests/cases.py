"""One harness for every rule: a small model, a verdict, and all that a safe fix promises."""

import shutil

import pytest
import torch

from deployments import INSTALLED
from edgelint.pytorch import lint, transform_passes
from exports import (
    FORMS,
    assert_identical,
    assert_metadata_is_right,
    behaviour,
    export,
    load,
    save,
)
from helpers import FIX, is_graph, members, report, rules


class Case:
    """`fixed` is reported and then gone, `kept` is reported and stays, and `silent` is neither."""

    def __init__(self, verdict, model, *inputs, target="generic", forms=FORMS, also=(), **options):
        self.verdict, self.model, self.inputs = verdict, model, inputs
        self.target, self.forms, self.options = target, forms, options
        negated = tuple(-x.detach() if x.is_floating_point() else x for x in inputs)
        self.has_gradients = any(x.requires_grad for x in inputs)
        self.trials = [inputs, *also, *([] if self.has_gradients else [negated])]

    def check(self, rule, form):
        program = export(self.model, *self.inputs, form=form, **self.options)
        original, target = save(program, "original.pt2"), ("--target", self.target, *INSTALLED)
        path = shutil.copyfile(original, "model.pt2")
        is_reported = self.verdict != "silent"
        assert (rule in rules(path, *target)) == is_reported
        assert (rule in {finding.rule for finding in lint(program, self.target)}) == is_reported

        after = report(path, *target, *FIX)
        assert after["findings"] == report(path, *target)["findings"]
        assert (rule in {finding["rule"] for finding in after["findings"]}) == (
            self.verdict == "kept"
        )
        assert not report(path, *target, *FIX)["models"][0]["fixed"]
        assert _besides_the_graph(path) == _besides_the_graph(original)

        (fix_pass,) = transform_passes(self.target)
        transformed = fix_pass(program)
        assert transformed.modified == bool(after["models"][0]["fixed"])
        remaining = {finding.rule for finding in lint(transformed.exported_program, self.target)}
        assert (rule in remaining) == (self.verdict == "kept")
        if transformed.modified:
            gradients = self.has_gradients and form != "edge"
            expected = behaviour(load(original), *self.trials, gradients=gradients)
            for candidate in (load(path), transformed.exported_program):
                assert_identical(behaviour(candidate, *self.trials, gradients=gradients), expected)
                assert_metadata_is_right(candidate, self.inputs)


def _besides_the_graph(path):
    return {name: data for name, data in members(path).items() if not is_graph(name)}


def fixed(*arguments, **options):
    return Case("fixed", *arguments, **options)


def kept(*arguments, **options):
    return Case("kept", *arguments, **options)


def silent(*arguments, **options):
    return Case("silent", *arguments, **options)


def verdicts(rule, **cases):
    """A test that holds the rule against each case, in each of its dialects."""
    parameters = [
        pytest.param(case, form, id=f"{name}-{form}")
        for name, case in cases.items()
        for form in case.forms
    ]

    @pytest.mark.parametrize(("case", "form"), parameters)
    def test(case, form):
        torch.manual_seed(0)
        case.check(rule, form)

    return test
