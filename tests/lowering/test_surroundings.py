"""Every fix in real surroundings: lowered, run, and compared with torch element by element."""

import inspect
import json
import math
import re
import shutil
from contextlib import suppress

import pytest
import torch
import torch.nn.functional as F
from executorch.extension.pybindings.portable_lib import _load_for_executorch_from_buffer
from torch import nn
from torch.export import Dim

from edgelint.pytorch.fx.reader import read_exported
from edgelint_passes.rewrites import catalogue
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rewrite_fixes import FASTER_REWRITE_OPS
from exports import Function, dynamic, export, load, noise, save
from fixable_models import REWRITES, along_rows
from forks import in_a_fork
from helpers import FIX, members, report
from toolchain import lower, quantized

X = noise(2, 8, 16, 16)
SCALES = (1e-37, 1e-19, 1e-6, 0.01, 4, 12, 40, 1e4, 1e12, 1e19, 5e37)
RELATIVE, QUANTIZED = 2e-4, 0.1

SURROUNDINGS = {
    "alone": lambda m, x: m.piece(x),
    "between convolutions": lambda m, x: m.b(m.piece(m.a(x))),
    "before a softmax": lambda m, x: m.piece(m.a(x)).softmax(-1),
    "quantized afterwards": lambda m, x: m.b(m.piece(m.a(x))),
    "quantized, between two calls of a layer": lambda m, x: m.a(m.piece(m.a(x))),
    "between two calls of a 1-D layer": lambda m, x: along_rows(m.c, m.piece(along_rows(m.c, x))),
    "twice, with shared weights": lambda m, x: m.piece(m.a(x)) + m.piece(m.a(x.abs())),
    "with dynamic sizes": lambda m, x: m.b(m.piece(m.a(x))),
    "inside cond": lambda m, x: torch.cond(
        x.sum() > 0, lambda y: m.piece(y.sin()).cos(), lambda y: m.piece(y.cos()).sin(), (x,)
    ),
}


def trials(rewrite, surroundings):
    found = [X, -X]
    if surroundings == "alone":
        # A delegate may take a subnormal number for 0.
        scales = (scale for scale in SCALES if scale < rewrite.overflows_at)
        found += [F.hardshrink(X * scale, torch.finfo().tiny) for scale in scales]
    if surroundings == "alone" and rewrite.hides_nan:
        found.append(X.masked_fill(X > 2, math.nan))
    if surroundings == "with dynamic sizes":
        found.append(noise(3, 8, 12, 16))
    return [x.mT.contiguous().mT for x in found] if rewrite.is_transposed else found


def exported(rewrite, surroundings, sample):
    """None where torch cannot export the piece so."""
    torch.manual_seed(0)
    layers = {"a": nn.Conv2d(8, 8, 1), "b": nn.Conv2d(8, 8, 1), "c": nn.Conv1d(8, 8, 1)}
    model = Function(SURROUNDINGS[surroundings], piece=rewrite.piece, **layers)
    sizes = {0: Dim.AUTO(min=2, max=4), 2: Dim.AUTO(min=4, max=32)}
    options = dynamic(sizes) if surroundings == "with dynamic sizes" else {}
    if "quantized" not in surroundings or rewrite.form == "aten":
        with suppress(Exception):
            return export(model, sample, form=rewrite.form, **options)
    return None


@pytest.fixture(autouse=True)
def kernels_of_torch_itself():
    """oneDNN's differ by processor: with AVX-512, its GELU is infinite above 1.7e38."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield


def in_torch(module, x):
    with suppress(AssertionError, RuntimeError), torch.no_grad():  # a size that export has fixed
        return module(x)
    return None


def on_device(path, target, inputs, is_quantized):
    """With inputs and outputs converted as the file's record of its integer I/O says."""
    program = load(path)
    if is_quantized:
        program = quantized("xnnpack", program, inputs[0])
    pte = lower(program, target if target == "xnnpack" else "portable").to_executorch().buffer
    method, using = _load_for_executorch_from_buffer(pte), recorded_scales(path)
    sample, results = program.example_inputs[0][0], []
    for x in inputs:
        if "inputs" in using:
            x = (x / using["inputs"][0] + using["inputs"][1]).round().clamp(-128, 127).char()
        y = method.forward((x.contiguous() if sample.is_contiguous() else x,))[0].clone()
        scale, zero_point = using.get("outputs", (1, 0))
        results.append((y.float() - zero_point) * scale)
    return results


def recorded_scales(path):
    texts = [data for name, data in members(path).items() if name.endswith("edgelint-io.json")]
    record = json.loads(texts[0])["programs"]["model"] if texts else {}
    return {side: (e[0]["scale"], e[0]["zero_point"]) for side, e in record.items() if e}


def wrong_elements(found, expected, nearby, is_pointwise, tolerance):
    """`nearby` is torch's result for inputs that differ in their last bit."""
    size, wobble = expected.abs().double(), (nearby - expected).abs().double().nan_to_num(0)
    if not is_pointwise:
        size, wobble = size.nan_to_num(0, 0, 0).max(), wobble.max()
    room = tolerance * size + 16 * wobble + 1e-35
    is_close = expected.isfinite() & ((found.double() - expected).abs() <= room)
    # Where a sum overflows, its order decides between infinity and NaN.
    is_void = not is_pointwise and not expected.isfinite().all()
    return ~(is_close | (found == expected) | (found.isnan() & expected.isnan()) | is_void)


def fault_in(rewrite, surroundings):
    """The rules that fixed the model, and what is wrong that is right without them."""
    inputs, is_quantized = trials(rewrite, surroundings), "quantized" in surroundings
    program = exported(rewrite, surroundings, inputs[0])
    if program is None:
        assert is_quantized or surroundings == "inside cond"
        return {}, None
    path = shutil.copyfile(save(program, "stock.pt2"), "fixed.pt2")
    options = ("--unsafe-fixes", "--target", rewrite.target, "--executorch", "1.4")
    fixed = report(path, *FIX, *options)["models"][0]["fixed"]
    if not fixed:
        return fixed, None
    module = program.module()
    inputs = [x for x in inputs if in_torch(module, x) is not None]
    is_pointwise = rewrite.is_pointwise and surroundings == "alone"

    def judged(results):
        if isinstance(results, str):
            return results
        expected = [[in_torch(module, x * (1 + step)) for step in (0, 2**-23)] for x in inputs]
        tolerance = QUANTIZED if is_quantized else RELATIVE
        pairs = zip(results, expected, strict=True)
        return [wrong_elements(found, *pair, is_pointwise, tolerance) for found, pair in pairs]

    if not fixed.keys() & {"float-io", "unsupported-layout"}:  # which change how it is called
        rewritten = load(path).module()
        in_pytorch = judged([in_torch(rewritten, x) for x in inputs])
        if any(wrong.any() for wrong in in_pytorch):
            return fixed, f"wrong in torch, by input: {[int(wrong.sum()) for wrong in in_pytorch]}"
    after = judged(in_a_fork(on_device, path, rewrite.target, inputs, is_quantized))
    if not isinstance(after, str) and not any(wrong.any() for wrong in after):
        return fixed, None
    before = judged(in_a_fork(on_device, "stock.pt2", rewrite.target, inputs, is_quantized))
    if isinstance(before, str):  # then only the fix for that very failure has to work
        is_due = RULES[rewrite.rule].family == "deploy" and surroundings == "alone"
        return fixed, "it is not fixed" if is_due else None
    if isinstance(after, str):
        return fixed, after[:200]
    counts = [
        0 if old.float().mean() > 0.5 else int((new & ~old).sum())
        for new, old in zip(after, before, strict=True)
    ]
    return fixed, f"wrong elements, by input: {counts}" if any(counts) else None


@pytest.mark.slow
@pytest.mark.parametrize("name", REWRITES)
def test_a_fix_holds_in_all_surroundings(name):
    rewrite = REWRITES[name]
    found = {surrounding: fault_in(rewrite, surrounding) for surrounding in SURROUNDINGS}
    faults = [f"{surrounding}: {fault}" for surrounding, (_, fault) in found.items() if fault]
    assert not faults, "\n".join(faults)
    assert any(rewrite.rule in fixed for fixed, _ in found.values()) == rewrite.is_fixed


def test_every_rule_with_a_fix_has_a_rewrite_here():
    def has_a_fix(rule):
        source = inspect.getsource(inspect.getmodule(rule))
        return isinstance(rule, ForecastRule) or re.search(r"\bFix[.(]|fix_for_speed", source)

    with_a_fix = {name for name, rule in RULES.items() if has_a_fix(rule)}
    # These two have a fix only in a .pte, which test_fixed_pte.py runs.
    apart = {"duplicate-weight", "unused-weight"}
    # These need state, a quantizer or a mode of their own: see test_decoders.py, test_rewrites.py.
    apart |= {"kv-cache", "unfused-activation", "training-mode", "unsupported-dynamic-size"}
    # These need an app or a branch: see test_linking.py, test_runtime_faults.py.
    apart |= {"inline-constants", "missing-backend", "old-runtime", "overwritten-branch"}
    apart |= {"quantizer-failure"}  # and this a setting: see test_noise.py
    assert with_a_fix - apart == {rewrite.rule for rewrite in REWRITES.values() if rewrite.is_fixed}


def test_every_rewrite_that_saves_time_has_a_case_here():
    pieces = (rewrite.piece for rewrite in REWRITES.values() if rewrite.rule == "slow-operator")
    nodes = [node for piece in pieces for node in read_exported(export(piece, X)).nodes]
    faster = [rewrite for rewrite in catalogue.REWRITES if rewrite.saves_time]
    assert [rewrite for rewrite in faster if not any(map(rewrite.matches, nodes))] == []
    assert {op for rewrite in faster for op in rewrite.operators} == set(FASTER_REWRITE_OPS)
