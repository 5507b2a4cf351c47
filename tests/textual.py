"""Cases in the notation of `edgelint show`. They need no torch, and take a millisecond each."""

import re
from array import array

import pytest

from edgelint_passes.analysis.quantization import ARM_MARK
from edgelint_passes.editing.fix import Grade
from edgelint_passes.engine.walk import Engine
from edgelint_passes.ir import Medium, Model
from edgelint_passes.ir.model import Weights
from edgelint_passes.ir.parser import parse_program
from edgelint_passes.ir.pte_method import PteMethod
from edgelint_passes.ir.text import graph_lines
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.catalogue import TARGETS

SAFE, ROUNDING, UNSAFE = Grade
_INPUT = re.compile(r"^ *(?:input|parameter|buffer|constant) .*", re.MULTILINE)
_HEADER = re.compile(r"^ *program .*", re.MULTILINE)


class _GivenWeights(Weights):
    """The elements of stored tensors and of sample inputs, by the name of their value."""

    def __init__(self, elements):
        self._elements = elements

    def elements(self, value):
        return self._elements.get(value.name)

    def sample_of(self, value, inputs):
        return self.elements(value)

    def is_all_zero(self, value):
        return not any(self.elements(value)) if value.name in self._elements else None

    def chunks(self, value):
        if value.name in self._elements:
            yield array("f" if value.dtype.is_float else "b", self.elements(value)).tobytes()

    def storage_of(self, value):
        return value.state_name or None

    def can_read(self, value):
        return True

    can_reshape = can_compute = can_read


def model_of(
    text,
    ranges=None,
    *,
    medium=Medium.ARCHIVE,
    sample_sizes=None,
    elements=None,
    trainable=(),
    marked_by_arm=(),
    ports=None,
    program=None,
    file=None,
):
    """The text has one program or several. The other arguments give what it cannot say.

    `sample_sizes` are by symbol, `trainable` names inputs and `marked_by_arm` nodes. `ports` are
    the inputs and outputs that each delegate expects. `program` and `file` are attributes of each
    `Program` and of the `Model`.
    """
    texts = filter(str.strip, re.split(r"\n(?= *program )", text))
    model = Model([parse_program(method, ranges) for method in texts], medium, "text")
    for method in model.programs:
        if elements is not None:
            method.weights = _GivenWeights(elements)
        if medium is Medium.PTE:
            method.is_lowered, method.pte = True, PteMethod([0, 0])
        for value in method.graph.inputs:
            value.requires_grad = value.name in trainable
            for size in value.shape if sample_sizes else ():
                for atom in getattr(size, "atoms", ()):
                    atom.hint = sample_sizes[atom.name]
        for node in method.graph:
            if node.name in marked_by_arm:
                node.meta = {"custom": f'{{"{ARM_MARK}": {{"quantized": true}}}}'}
        for call in method.delegate_calls if ports else ():
            call.bind("delegate", call.args["delegate"]._replace(inputs=ports[0], outputs=ports[1]))
        _set_attributes(method, program or {})
    _set_attributes(model, file or {})
    return model


def _set_attributes(owner, attributes):
    assert attributes.keys() <= vars(owner).keys()
    vars(owner).update(attributes)


def _run(rule, text, wanted, target="generic", ranges=None, **facts):
    """`facts` are fields of `Options`, or arguments of `model_of`."""
    options = {name: facts.pop(name) for name in Options._fields if name in facts}
    model = model_of(text, ranges, **facts)
    target = TARGETS[target] if isinstance(target, str) else target
    rules = [RULES[rule]] if RULES[rule].runs_on(target) else []
    engine = Engine(model, rules, Options(target, **options))
    remaining = engine.fix(wanted)
    assert not engine.faults, engine.faults
    return model, [located.match for located in remaining]


def matches(rule, text, target="generic", ranges=None, **facts):
    return _run(rule, text, lambda match: False, target, ranges, **facts)[1]


def _text(model):
    """With values named for their operators, so that a case need not guess new names."""
    return "\n".join(graph_lines(model, by_module=True))


def _described(found):
    return [(match.message, match.fix and match.fix.grade) for match in found]


def firing(check):
    check.fires = True
    return check


def near_miss(check):
    check.fires = False
    return check


def becomes(before, after, *, grade=SAFE, **facts):
    """The rule's fixes turn one graph into the other. Inputs that stay need not be repeated."""

    @firing
    def check(rule):
        found = matches(rule, before, **facts)
        assert {match.fix.grade for match in found if match.fix} == {grade}, _described(found)
        model, remaining = _run(rule, before, lambda match: True, **facts)
        inputs = [] if _INPUT.search(after) else _INPUT.findall(before)
        expected = "\n".join([*_HEADER.findall(before), *inputs, after])
        fixed, expected = _text(model), _text(model_of(expected, facts.get("ranges")))
        assert fixed == expected, f"the fixes give\n{fixed}\nand not\n{expected}"
        assert not remaining, _described(remaining)

    return check


def reports(text, words, *, grade=None, variant="usual", **facts):
    """One finding, with a fix only if its grade is given. `variant` is an attribute of the rule."""

    @firing
    def check(rule):
        found = matches(rule, text, **facts)
        assert len(found) == 1, _described(found)
        (match,) = found
        assert words in match.message, _described(found)
        assert (match.fix and match.fix.grade) is grade, _described(found)
        assert match.variant is getattr(RULES[rule], variant), match.variant

    return check


def is_silent(text, **facts):
    @near_miss
    def check(rule):
        found = matches(rule, text, **facts)
        assert not found, _described(found)

    return check


def cases(rule, **checks):
    @pytest.mark.parametrize("check", checks.values(), ids=list(checks))
    def test(check):
        check(rule)

    test.rule, test.checks = rule, list(checks.values())
    return test


def edited(text, *changes):
    """The text with each pair's first string replaced by its second, as for a near miss."""
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new)
    return text


def quantize(value, scale=0.1, zero_point=0):
    return _conversion("quantize", value, scale, zero_point)


def dequantize(value, scale=0.1, zero_point=0):
    return _conversion("dequantize", value, scale, zero_point)


def _conversion(name, value, scale, zero_point):
    arguments = f"{value}, {scale}, {zero_point}, -128, 127, int8"
    return f"quantized_decomposed.{name}_per_tensor.default({arguments})"
