import math

from edgelint.findings.corrections import LoweringResult, corrected
from edgelint.results import Attempt
from edgelint_passes.analysis.signatures import signatures_in
from edgelint_passes.engine.walk import Engine, Located
from edgelint_passes.ir import Medium
from edgelint_passes.ir.model import EXIR_SAVE, TORCH_SAVE
from edgelint_passes.ir.pte_method import PteMethod
from edgelint_passes.lowering.builds import Build, Kind
from edgelint_passes.lowering.outcomes import Outcome
from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.options import Options
from edgelint_passes.targets.catalogue import TARGETS
from textual import (
    ROUNDING,
    SAFE,
    UNSAFE,
    becomes,
    cases,
    dequantize,
    edited,
    firing,
    is_silent,
    matches,
    model_of,
    near_miss,
    quantize,
    reports,
)

DROPOUT = """
    input %x: float32[4]
    %y: float32[4] = aten.dropout.default(%x, p=0.1, train=True)
    return %y
"""
IDLE_DROPOUT = edited(DROPOUT, ("True", "False"))
BATCH_NORM = """
    buffer %mean: float32[4] = mean
    buffer %var: float32[4] = var
    input %x: float32[2, 4]
    %y: float32[2, 4] = aten.batch_norm.default(%x, None, None, {}, 0.1, 1e-05, False)
    return %y
"""
ATTENTION = """
    input %x: float32[1, 4, 4]
    %y: float32[1, 4, 4] = aten.scaled_dot_product_attention.default(%x, %x, %x, dropout_p={})
    return %y
"""

test_training_mode = cases(
    "training-mode",
    dropout=becomes(DROPOUT, IDLE_DROPOUT, grade=UNSAFE),
    decomposed=reports(f"program forward (core ATen){DROPOUT}", "dropout is active"),
    idle_dropout=is_silent(IDLE_DROPOUT),
    drops_nothing=is_silent(edited(DROPOUT, ("0.1", "0.0"))),
    in_attention=becomes(ATTENTION.format(0.1), ATTENTION.format(0.0), grade=UNSAFE),
    batch_norm=becomes(
        BATCH_NORM.format("%mean, %var, True"),
        BATCH_NORM.format("%mean, %var, False"),
        grade=UNSAFE,
    ),
    batch_norm_in_eval_mode=is_silent(BATCH_NORM.format("%mean, %var, False")),
    no_running_statistics=is_silent(BATCH_NORM.format("None, None, True")),
)

DYNAMIC = """
    input %x: float32[s0]
    %y: float32[s0] = aten.sin.default(%x)
    return %y
"""
NONZERO = """
    input %x: float32[4]
    %y: int64[u0, 1] = aten.nonzero.default(%x)
    return %y
"""

test_unbounded_dynamic_dim = cases(
    "unbounded-dynamic-dim",
    input=reports(DYNAMIC, "dimension 0 of input x", ranges={"s0": (2, math.inf)}),
    bounded_input=is_silent(DYNAMIC, ranges={"s0": (2, 8)}),
    from_data=reports(
        NONZERO, "depends on data", variant="from_data", ranges={"u0": (0, math.inf)}
    ),
    bounded_from_data=is_silent(NONZERO, ranges={"u0": (0, 4)}),
)

COUNTER = """
    program forward (ATen)
    buffer %total: float32[2] = total
    input %x: float32[2]
    %y: float32[2] = aten.add_.Tensor(%total, %x)
    %z: float32[2] = aten.sin.default(%y)
    return %z
"""
READER = edited(COUNTER, ("add_", "add"))
NOT_ZERO = {"total": [0, 1]}

test_lost_buffer_state = cases(
    "lost-buffer-state",
    starts_at_one=reports(COUNTER, "buffer total", elements=NOT_ZERO),
    starts_at_zero=is_silent(COUNTER, elements={"total": [0, 0]}),
    unknown_contents=is_silent(COUNTER),
    only_read=is_silent(READER, elements=NOT_ZERO),
    overwritten_first=is_silent(
        edited(COUNTER, ("add_.Tensor", "copy_.default")), elements=NOT_ZERO
    ),
    callers_tensor=is_silent(
        edited(COUNTER, ("buffer", "input"), (" = total", "")), elements=NOT_ZERO
    ),
)

DECODE = edited(READER, ("forward", "decode"))

test_unshared_state = cases(
    "unshared-state",
    one_writes=reports(COUNTER + DECODE, "forward and decode"),
    both_only_read=is_silent(READER + DECODE),
    two_buffers=is_silent(COUNTER + edited(DECODE, ("= total", "= other"))),
    one_method=is_silent(COUNTER),
)

SHIFT = """
    input %x: int32[4]
    %y: int32[4] = aten.__lshift__.Scalar(%x, other=2)
    return %y
"""
ERFINV = """
    input %x: float32[4]
    %y: float32[4] = aten.erfinv.default(%x)
    return %y
"""

test_missing_kernel = cases(
    "missing-kernel",
    shift=becomes(
        SHIFT,
        """
        %four: int32[] = aten.full.default([], fill_value=4, dtype=int32)
        %y: int32[4] = aten.mul.Tensor(%x, %four)
        return %y
        """,
        target="portable",
    ),
    no_other_form=reports(ERFINV, "erfinv", target="portable"),
    has_a_kernel=is_silent(edited(ERFINV, ("erfinv", "erf")), target="portable"),
    linked_by_the_user=is_silent(
        ERFINV, target="portable", runtime=Runtime(custom_kernels=("aten::erfinv",))
    ),
    left_to_training_mode=is_silent(BATCH_NORM.format("%mean, %var, True"), target="portable"),
)

GATHER = """
    input %x: float32[4]
    input %index: int32[2]
    %y: float32[2] = aten.gather.default(%x, 0, %index)
    return %y
"""

test_refused_arguments = cases(
    "refused-arguments",
    int32_index=becomes(
        GATHER,
        """
        %wide: int64[2] = aten._to_copy.default(%index, dtype=int64)
        %y: float32[2] = aten.gather.default(%x, 0, %wide)
        return %y
        """,
        target="portable",
    ),
    int64_index=is_silent(edited(GATHER, ("int32", "int64")), target="portable"),
    other_cause=is_silent(ERFINV, target="portable"),
)

TRANSPOSED = """
    input %x: float32[3, 4] strides [1, 3]
    %y: float32[3, 4] strides [1, 3] = aten.sin.default(%x)
    return %y
"""
CHANNELS_LAST_WEIGHT = """
    parameter %w: float32[4, 2, 3, 3] strides [18, 1, 6, 2] = weight
    input %x: float32[1, 2, 3, 3]
    %y: float32[1, 4, 1, 1] = aten.conv2d.default(%x, %w)
    return %y
"""

test_unsupported_layout = cases(
    "unsupported-layout",
    transposed_sample=becomes(
        TRANSPOSED,
        """
        input %x: float32[3, 4]
        %turned: float32[4, 3] strides [1, 4] = aten.permute.default(%x, dims=[1, 0])
        %copy: float32[4, 3] = aten.clone.default(%turned, memory_format='contiguous')
        %as_before: float32[3, 4] strides [1, 3] = aten.permute.default(%copy, dims=[1, 0])
        %y: float32[3, 4] strides [1, 3] = aten.sin.default(%as_before)
        return %y
        """,
        grade=UNSAFE,
        target="portable",
    ),
    sample_in_memory=reports(
        TRANSPOSED, "transposed", variant="at_run", target="portable", medium=Medium.LIVE
    ),
    contiguous_sample=is_silent(edited(TRANSPOSED, (" strides [1, 3]", "")), target="portable"),
    channels_last_weight=becomes(
        CHANNELS_LAST_WEIGHT,
        """
        parameter %w: float32[4, 2, 3, 3] strides [18, 1, 6, 2] = weight
        input %x: float32[1, 2, 3, 3]
        constant %precomputed_1: float32[4, 2, 3, 3] = precomputed_1
        %y: float32[1, 4, 1, 1] = aten.conv2d.default(%x, %precomputed_1)
        return %y
        """,
        grade=ROUNDING,
        target="xnnpack",
        elements={},
    ),
    contiguous_weight=is_silent(
        edited(CHANNELS_LAST_WEIGHT, (" strides [18, 1, 6, 2]", "")), target="xnnpack"
    ),
)

HALF = "float32[s0, 4] strides [8, 1]"
SPLIT = f"""
    input %x: float32[s0, 8]
    %a: {HALF}, %b: {HALF} = aten.split.Tensor(%x, 4, 1)
    %y: float32[s0, 4] = aten.add.Tensor(%a, %b)
    return %y
"""

test_unsupported_dynamic_size = cases(
    "unsupported-dynamic-size",
    split=becomes(
        SPLIT,
        """
        %a: float32[s0, 4] strides [8, 1] = aten.slice.Tensor(%x, dim=1, start=0, end=4)
        %b: float32[s0, 4] strides [8, 1] = aten.slice.Tensor(%x, dim=1, start=4, end=8)
        %y: float32[s0, 4] = aten.add.Tensor(%a, %b)
        return %y
        """,
        target="portable",
        ranges={"s0": (2, 8)},
        sample_sizes={"s0": 4},
    ),
    largest_sample=is_silent(
        SPLIT, target="portable", ranges={"s0": (2, 8)}, sample_sizes={"s0": 8}
    ),
    static_batch=is_silent(edited(SPLIT, ("s0", "2")), target="portable"),
)

SEVEN_DIMENSIONS = """
    input %x: float32[2, 2, 2, 2, 2, 2, 2]
    %y: float32[2, 2, 2, 2, 2, 2, 2] = aten.sigmoid.default(%x)
    return %y
"""
SOFTMAX = """
    parameter %w: float32[4, 2, 1, 1] = weight
    input %x: float32[1, 2, 3, 5]
    %y: float32[1, 4, 3, 5] = aten.conv2d.default(%x, %w)
    %z: float32[1, 4, 3, 5] = aten.softmax.int(%y, dim=-1)
    return %z
"""
POOL = """
    input %x: float32[1, 1, 6, 6]
    %y: float32[1, 1, 3, 3] = aten.max_pool2d.default(%x, kernel_size=[2, 2])
    return %y
"""
XNNPACK_1_4 = {"target": "xnnpack", "runtime": Runtime(Release(1, 4))}

test_backend_failure = cases(
    "backend-failure",
    softmax_after_a_convolution=becomes(
        SOFTMAX,
        """
        %y: float32[1, 4, 3, 5] = aten.conv2d.default(%x, %w)
        %rows: float32[12, 5] = aten.view.default(%y, size=[12, 5])
        %weights: float32[12, 5] = aten.softmax.int(%rows, dim=-1)
        %z: float32[1, 4, 3, 5] = aten.view.default(%weights, size=[1, 4, 3, 5])
        return %z
        """,
        grade=ROUNDING,
        **XNNPACK_1_4,
    ),
    softmax_without_one=is_silent(
        edited(SOFTMAX, ("conv2d.default(%x, %w", "repeat.default(%x, [1, 2, 1, 1]")), **XNNPACK_1_4
    ),
    seven_dimensions=reports(
        SEVEN_DIMENSIONS, "7 dimensions", grade=SAFE, variant="at_load", **XNNPACK_1_4
    ),
    six_dimensions=is_silent(edited(SEVEN_DIMENSIONS, ("[2, ", "[")), **XNNPACK_1_4),
    later_release=is_silent(SEVEN_DIMENSIONS, target="xnnpack", runtime=Runtime(Release(1, 6))),
    other_target=is_silent(SEVEN_DIMENSIONS, **XNNPACK_1_4 | {"target": "portable"}),
    left_to_unsupported_maxpool=is_silent(POOL, **XNNPACK_1_4),
)


def after_lowering(attempt, predicted=()):
    """The findings once `--lower` has made this attempt."""
    (program,) = model_of(ERFINV).programs
    found = [Located(match, program) for match in predicted]
    return [
        located.match for located in corrected(found, program, LoweringResult(attempt, None, None))
    ]


@firing
def fails_unforeseen(rule):
    (match,) = after_lowering(Attempt(Outcome.FAILS_TO_LOAD, "no such kernel", "y"))
    assert (match.rule, match.message) == (rule, "no such kernel")
    assert match.variant.outcome is Outcome.FAILS_TO_LOAD
    assert [node.name for node in match.nodes] == ["y"]


@near_miss
def fails_as_predicted(rule):
    predicted = matches("missing-kernel", ERFINV, "portable")
    (match,) = after_lowering(Attempt(Outcome.FAILS_TO_LOWER, "no such kernel", "y"), predicted)
    assert match.rule == "missing-kernel"
    assert "no such kernel" in match.message


@near_miss
def runs(rule):
    assert after_lowering(Attempt(Outcome.RUNS)) == []


test_lowering_failure = cases(
    "lowering-failure", unforeseen=fails_unforeseen, predicted=fails_as_predicted, runs=runs
)

EDGE = edited(READER, ("ATen", "edge"))

test_unloadable_edge_archive = cases(
    "unloadable-edge-archive",
    saved_by_torch=reports(EDGE, "exir.save", file={"container": TORCH_SAVE}),
    saved_by_exir=is_silent(EDGE, file={"container": EXIR_SAVE}),
    aten=is_silent(READER, file={"container": TORCH_SAVE}),
)

test_repacked_archive = cases(
    "repacked-archive",
    strays=reports(READER, ".DS_Store and 1 more", file={"stray_members": [".DS_Store", "a/"]}),
    as_saved=is_silent(READER),
)

STRIDED_POOL = edited(POOL, ("[2, 2]", "[2, 2], stride=[2, 2]"))
SKIPPING_POOL = edited(STRIDED_POOL, ("kernel_size=[2, 2]", "kernel_size=[1, 1]"))

test_unsupported_maxpool = cases(
    "unsupported-maxpool",
    stride_left_out=becomes(POOL, STRIDED_POOL, **XNNPACK_1_4),
    stride_given=is_silent(STRIDED_POOL, **XNNPACK_1_4),
    later_release=is_silent(POOL, target="xnnpack", runtime=Runtime(Release(1, 5))),
    stride_over_the_kernel=reports(SKIPPING_POOL, "stride", target="xnnpack"),
    no_target=is_silent(SKIPPING_POOL),
)

ISLAND = f"""
    input %x: int8[4]
    %y: float32[4] = {dequantize("%x")}
    %z: float32[4] = aten.sigmoid.default(%y)
    %q: int8[4] = {quantize("%z")}
    return %q
"""

test_float_island = cases(
    "float-island",
    quantized=is_silent(ISLAND, target="ethos-u"),
    no_integer_form=reports(edited(ISLAND, ("sigmoid", "trunc")), "trunc", target="ethos-u"),
    not_marked=reports(ISLAND, "sigmoid", target="ethos-u", marked_by_arm=["y"]),
    marked=is_silent(ISLAND, target="ethos-u", marked_by_arm=["z"]),
    lowered=reports(ISLAND, "sigmoid", target="ethos-u", medium=Medium.PTE),
    after_the_last_quantize=is_silent(
        edited(ISLAND, (quantize("%z"), "aten.to.dtype(%z, int8)")),
        target="ethos-u",
        medium=Medium.PTE,
    ),
    target_has_floats=is_silent(ISLAND, target="xnnpack", medium=Medium.PTE),
)


DELEGATED = """
    input %x: float32[4]
    %y: float32[4] = delegate(XnnpackBackend, %x)
    return %y
"""


def app_with(*backends):
    return Runtime(builds=(Build("app", Kind.BINARY, frozenset(backends), frozenset()),))


test_missing_backend = cases(
    "missing-backend",
    not_linked=reports(
        DELEGATED, "(app) does not have", variant="at_load", medium=Medium.PTE, runtime=app_with()
    ),
    linked=is_silent(DELEGATED, medium=Medium.PTE, runtime=app_with("XH00XnnpackBackend")),
    no_backend=reports(
        DELEGATED, "portable", variant="at_load", medium=Medium.PTE, target="portable"
    ),
    no_app=is_silent(DELEGATED, medium=Medium.PTE),
)


def method_with(**facts):
    pte = PteMethod([0, 0])
    vars(pte).update(facts)
    return {"medium": Medium.PTE, "program": {"pte": pte}}


EXTERNAL = method_with(format_parts=[("ExtraTensorInfo.location", "a .ptd")])
test_old_runtime = cases(
    "old-runtime",
    before=reports(
        DELEGATED,
        "came with ExecuTorch 0.5",
        variant="at_load",
        runtime=Runtime(older_release=Release(0, 4)),
        **EXTERNAL,
    ),
    since=is_silent(DELEGATED, runtime=Runtime(older_release=Release(0, 5)), **EXTERNAL),
)

test_inline_constants = cases(
    "inline-constants",
    inline=reports(DELEGATED, "inline", grade=SAFE, **method_with(has_inline_constants=True)),
    in_a_segment=is_silent(DELEGATED, **method_with()),
)

SIGNATURES = signatures_in(model_of(DROPOUT))
test_changed_signature = cases(
    "changed-signature",
    result=reports(
        edited(DROPOUT, ("%y: float32[4]", "%y: float32[5]")),
        "output 0",
        earlier_signatures=SIGNATURES,
    ),
    body=is_silent(IDLE_DROPOUT, earlier_signatures=SIGNATURES),
)


GATES = """
    input %on: bool[]
    input %x: float32[4]
    %first: float32[4] = higher_order.cond(%on, None, None, [%x])
    %second: float32[4] = higher_order.cond(%on, None, None, [%x])
    %y: float32[4] = aten.add.Tensor({}, %second)
    return %y
"""
BRANCH = """
    input %x: float32[4]
    %y: float32[4] = aten.sin.default(%x)
    return %y
"""


def overwritten(rule, operand):
    """The notation has no branches, so they are put in afterwards."""
    model = model_of(GATES.format(operand))
    for node in list(model.programs[0].graph)[:2]:
        for name in list(node.args)[1:3]:
            node.bind(name, model_of(BRANCH).programs[0].graph)
    engine = Engine(model, [RULES[rule]], Options(TARGETS["portable"]))
    found = [located.match.nodes[0].name for located in engine.analyse()]
    assert not engine.faults
    return found


@firing
def both_are_needed(rule):
    assert overwritten(rule, "%first") == ["first"]


@near_miss
def one_is_needed(rule):
    assert overwritten(rule, "%x") == []


test_overwritten_branch = cases("overwritten-branch", both=both_are_needed, one=one_is_needed)
