from edgelint_passes.ir import Medium
from edgelint_passes.lowering.runtime import Runtime
from textual import (
    ROUNDING,
    UNSAFE,
    becomes,
    cases,
    dequantize,
    edited,
    firing,
    is_silent,
    matches,
    quantize,
    reports,
)

DECODER = """
    buffer %keys: float32[1, 1, 512, 8] = keys
    buffer %values: float32[1, 1, 512, 8] = values
    input %x: float32[1, 1, 1, 8]
    input %position: int64[1]
    %columns: int64[512] = aten.arange.default(512)
    %mask: bool[512] = aten.le.Tensor(%columns, %position)
    %k: float32[1, 1, 512, 8] = aten.index_copy_.default(%keys, 2, %position, %x)
    %v: float32[1, 1, 512, 8] = aten.index_copy_.default(%values, 2, %position, %x)
    %z: float32[1, 1, 1, 8] = aten.scaled_dot_product_attention.default(%x, %k, %v, %mask)
    return %z
"""
FUSED_DECODER = """
    buffer %keys: float32[1, 512, 1, 8] = keys
    buffer %values: float32[1, 512, 1, 8] = values
    input %x: float32[1, 1, 1, 8]
    input %position: int64[1]
    %is_positive: bool[1] = aten.ge.Scalar(%position, other=0)
    %from_the_end: int64[1] = aten.add.Tensor(%position, other=512)
    %row: int64[1] = aten.where.self(%is_positive, %position, %from_the_end)
    %clamped: int64[1] = aten.clamp.default(%row, min=0)
    %scalar: int64[] = aten.view.default(%clamped, size=[])
    %n = aten.item.default(%scalar)
    %one: float32[1] = aten.full.default([1], fill_value=1, dtype=float32)
    %sees_a_key: float32[1] = aten._to_copy.default(%is_positive, dtype=float32)
    %divisor: float32[1] = aten.div.Tensor(%one, %sees_a_key)
    %y: float32[1, 1, 1, 8] = {}(%x, %x, %x, %keys, %values, %n, seq_len=1, is_causal=True)
    %z: float32[1, 1, 1, 8] = aten.div.Tensor(%y, %divisor)
    return %z
""".format("llama.sdpa_with_kv_cache.default")
ONE_CACHE = """
    buffer %keys: float32[1, 8, 512] = keys
    input %x: float32[1, 8, 1]
    input %query: float32[1, 1, 8]
    input %position: int64[1]
    %k: float32[1, 8, 512] = aten.index_copy_.default(%keys, 2, %position, %x)
    %z: float32[1, 1, 512] = aten.bmm.default(%query, %k)
    return %z
"""


def has_no_fix(text, **facts):
    @firing
    def check(rule):
        assert [match.fix for match in matches(rule, text, "xnnpack", **facts)] == [None, None]

    return check


test_kv_cache = cases(
    "kv-cache",
    fused=becomes(DECODER, FUSED_DECODER, grade=UNSAFE, target="xnnpack", elements={}),
    needs_a_target=reports(DECODER, "a whole cache", elements={}),
    by_hand=reports(ONE_CACHE, "a whole cache", target="xnnpack"),
    small=is_silent(edited(ONE_CACHE, ("512", "511")), target="xnnpack"),
    no_state=is_silent(edited(ONE_CACHE, ("index_copy_", "index_copy")), target="xnnpack"),
    not_attended=is_silent(
        edited(
            ONE_CACHE, ("1, 1, 512] = aten.bmm.default(%query, ", "1, 8, 512] = aten.sin.default(")
        ),
        target="xnnpack",
    ),
    other_target=is_silent(ONE_CACHE, target="qnn"),
    only_one_cache=reports(
        edited(DECODER, ("index_copy_.default(%values", "index_copy.default(%values")),
        "a whole cache",
        target="xnnpack",
        elements={},
    ),
    kernels_not_linked=has_no_fix(DECODER, runtime=Runtime(libraries=frozenset()), elements={}),
    caches_share_memory=has_no_fix(edited(DECODER, ("= values", "= keys")), elements={}),
    is_causal=has_no_fix(edited(DECODER, ("%v, %mask", "%v, %mask, is_causal=True")), elements={}),
)

SDPA = "aten.scaled_dot_product_attention.default"
GROUPED = """
    input %q: float32[1, 4, 1, 8]
    input %k: float32[1, 2, 64, 8]
    input %v: float32[1, 2, 64, 8]
    %keys: float32[1, 4, 64, 8] = aten.repeat_interleave.self_int(%k, repeats=2, dim=1)
    %values: float32[1, 4, 64, 8] = aten.repeat_interleave.self_int(%v, repeats=2, dim=1)
    %z: float32[1, 4, 1, 8] = aten.scaled_dot_product_attention.default(%q, %keys, %values)
    return %z
"""

test_repeated_heads = cases(
    "repeated-heads",
    in_attention=becomes(
        GROUPED,
        f"""
        %z: float32[1, 4, 1, 8] = {SDPA}(%q, %k, %v, enable_gqa=True)
        return %z
        """,
        grade=ROUNDING,
        target="xnnpack",
    ),
    repeats_tokens=is_silent(
        edited(GROUPED, ("2, 64", "4, 32"), ("dim=1", "dim=2")), target="xnnpack"
    ),
    only_the_keys=is_silent(
        edited(GROUPED, ("%v: float32[1, 2", "%v: float32[1, 4"), ("%keys, %values", "%keys, %v")),
        target="xnnpack",
    ),
    other_target=is_silent(GROUPED, target="ethos-u"),
    other_groups=is_silent(
        edited(
            GROUPED, ("%v: float32[1, 2", "%v: float32[1, 1"), ("%v, repeats=2", "%v, repeats=4")
        ),
        target="xnnpack",
    ),
    keys_are_written=is_silent(
        edited(GROUPED, ("%z: ", "%w: float32[1, 2, 64, 8] = aten.sin_.default(%k)\n%z: ")),
        target="xnnpack",
    ),
)

GUARD = """
    input %x: float32[4, 4]
    %scores: float32[4, 4] = aten.tanh.default(%x)
    %weights: float32[4, 4] = aten._softmax.default(%scores, dim=-1, half_to_float=False)
    %is_masked: bool[4, 4] = aten.eq.Scalar(%scores, other=-inf)
    %is_open: bool[4, 4] = aten.logical_not.default(%is_masked)
    %row_is_open: bool[4, 1] = aten.any.dim(%is_open, dim=-1, keepdim=True)
    %row_is_masked: bool[4, 1] = aten.logical_not.default(%row_is_open)
    %zeros: float32[4, 4] = aten.full_like.default(%weights, fill_value=0)
    %z: float32[4, 4] = aten.where.self(%row_is_masked, %zeros, %weights)
    return %z
"""
ATTENTION = """
    input %q: float32[2, 64, 8]
    input %k: float32[2, 64, 8]
    input %v: float32[2, 64, 8]
    %z: float32[2, 64, 8] = aten.scaled_dot_product_attention.default(%q, %k, %v, scale=1.0)
    return %z
"""

test_softmax_guard = cases(
    "softmax-guard",
    no_row_is_masked=becomes(
        GUARD,
        """
        %scores: float32[4, 4] = aten.tanh.default(%x)
        %weights: float32[4, 4] = aten._softmax.default(%scores, dim=-1, half_to_float=False)
        return %weights
        """,
        grade=ROUNDING,
        target="xnnpack",
    ),
    a_row_may_be=reports(
        edited(GUARD, ("tanh", "log")), "can produce", variant="needed", target="xnnpack"
    ),
    fills_with_one=is_silent(edited(GUARD, ("fill_value=0", "fill_value=1")), target="xnnpack"),
    tests_another_number=is_silent(edited(GUARD, ("-inf", "0.0")), target="xnnpack"),
    softmax_by_column=is_silent(
        edited(GUARD, ("%scores, dim=-1", "%scores, dim=0")), target="xnnpack"
    ),
    not_decomposed=becomes(
        ATTENTION,
        """
        %columns: float32[2, 8, 64] strides [512, 1, 8] = aten.permute.default(%k, dims=[0, 2, 1])
        %scores: float32[2, 64, 64] = aten.bmm.default(%q, %columns)
        %weights: float32[2, 64, 64] = aten.softmax.int(%scores, dim=-1)
        %z: float32[2, 64, 8] = aten.bmm.default(%weights, %v)
        return %z
        """,
        grade=ROUNDING,
        target="xnnpack",
    ),
    needs_a_target=reports(ATTENTION, "fully masked rows", variant="ahead"),
    target_keeps_attention=is_silent(ATTENTION, target="coreml"),
    lowered=reports(GUARD, "forward guards", target="xnnpack", program={"is_lowered": True}),
)

GELU = """
    input %x: float32[4096]
    %scaled: float32[4096] = aten.mul.Tensor(%x, other=0.7071067811865476)
    %erf: float32[4096] = aten.erf.default(%scaled)
    %sum: float32[4096] = aten.add.Tensor(%erf, other=1.0)
    %half: float32[4096] = aten.mul.Tensor(%x, other=0.5)
    %z: float32[4096] = aten.mul.Tensor(%half, %sum)
    return %z
"""
TANH_GELU = edited(
    GELU,
    (
        "%scaled: float32[4096] = aten.mul.Tensor(%x, other=0.7071067811865476)",
        """%cube: float32[4096] = aten.pow.Tensor_Scalar(%x, exponent=3)
        %small: float32[4096] = aten.mul.Tensor(%cube, other=0.0625)
        %inner: float32[4096] = aten.add.Tensor(%x, %small)
        %scaled: float32[4096] = aten.mul.Tensor(%inner, other=0.5)""",
    ),
    ("aten.erf", "aten.tanh"),
)

test_handwritten_gelu = cases(
    "handwritten-gelu",
    with_erf=becomes(
        GELU,
        """
        %z: float32[4096] = aten.gelu.default(%x)
        return %z
        """,
        grade=ROUNDING,
        target="xnnpack",
    ),
    with_tanh=becomes(
        TANH_GELU,
        """
        %square: float32[4096] = aten.pow.Tensor_Scalar(%x, exponent=2)
        %factor: float32[4096] = aten.sub.Tensor(%square, other=-16.0)
        %number: float32[1] = aten.full.default([1], fill_value=-16.0, dtype=float32)
        %divisor: float32[4096] = aten.div.Tensor(%number, %factor)
        %exponent: float32[4096] = aten.div.Tensor(%x, %divisor)
        %exp: float32[4096] = aten.exp.default(%exponent)
        %sum: float32[4096] = aten.sub.Tensor(%exp, other=-1)
        %z: float32[4096] = aten.div.Tensor(%x, %sum)
        return %z
        """,
        grade=ROUNDING,
        target="xnnpack",
    ),
    other_inner_factor=is_silent(edited(GELU, ("0.7071067811865476", "0.7")), target="xnnpack"),
    other_outer_factor=is_silent(edited(GELU, ("other=0.5", "other=0.6")), target="xnnpack"),
    float64=is_silent(edited(GELU, ("float32", "float64")), target="xnnpack"),
    input_is_written=is_silent(
        edited(GELU, ("%half: ", "%w: float32[4096] = aten.sin_.default(%x)\n%half: ")),
        target="xnnpack",
    ),
    erf_is_written=is_silent(
        edited(GELU, ("%sum: ", "%w: float32[4096] = aten.sin_.default(%erf)\n%sum: ")),
        target="xnnpack",
    ),
)

CUBE = """
    input %x: float32[4096]
    %z: float32[4096] = aten.pow.Tensor_Scalar(%x, exponent=3)
    return %z
"""

test_slow_operator = cases(
    "slow-operator",
    cube=becomes(
        CUBE,
        """
        %square: float32[4096] = aten.pow.Tensor_Scalar(%x, exponent=2)
        %one: float32[1] = aten.full.default([1], fill_value=1, dtype=float32)
        %reciprocal: float32[4096] = aten.div.Tensor(%one, %square)
        %z: float32[4096] = aten.div.Tensor(%x, %reciprocal)
        return %z
        """,
        grade=ROUNDING,
        target="xnnpack",
    ),
    square_is_delegated=is_silent(edited(CUBE, ("=3", "=2")), target="xnnpack"),
    no_faster_form=is_silent(edited(CUBE, ("=3", "=2.7")), target="xnnpack"),
    constant=is_silent(edited(CUBE, ("input", "constant")), target="xnnpack"),
    lowered=reports(
        CUBE, "pow of float32[4096] runs on the CPU", target="xnnpack", medium=Medium.PTE
    ),
    other_target=is_silent(CUBE, target="ethos-u"),
)

MEAN = """
    input %x: float32[1, 4, 8, 8]
    %z: float32[1, 4] = aten.mean.dim(%x, dim=[2, 3])
    return %z
"""
KEEPING_MEAN = """
    input %x: float32[1, 4, 8, 8]
    %y: float32[1, 4, 1, 1] = aten.mean.dim(%x, dim=[2, 3], keepdim=True)
    %z: float32[1, 4] = aten.view.default(%y, size=[1, 4])
    return %z
"""
FLAT_MEAN = """
    input %x: float32[1, 4, 8, 8]
    %y: float32[1, 4, 64] = aten.view.default(%x, size=[1, 4, 64])
    %z: float32[1, 4] = aten.mean.dim(%y, dim=[-1])
    return %z
"""

test_missing_keepdim = cases(
    "missing-keepdim",
    of_an_image=becomes(MEAN, KEEPING_MEAN, grade=ROUNDING, target="xnnpack"),
    flattened=becomes(FLAT_MEAN, KEEPING_MEAN, grade=ROUNDING, target="xnnpack"),
    keeps_them=is_silent(KEEPING_MEAN, target="xnnpack"),
    other_dimensions=is_silent(
        edited(MEAN, ("[2, 3]", "[1, 3]"), ("[1, 4]", "[1, 8]")), target="xnnpack"
    ),
    on_the_cpu_anyway=is_silent(edited(MEAN, ("float32", "float64")), target="xnnpack"),
    no_delegate=is_silent(MEAN, target="portable"),
)

VIEWS = """
    input %x: float32[3, 4]
    %y: float32[2, 6] = aten.reshape.default(%x, shape=[2, 6])
    %w: float32[12] = aten.view.default(%y, size=[12])
    %z: float32[12] = aten.sin.default(%w)
    return %z
"""
ONE_VIEW = """
    %w: float32[12] = aten.view.default(%x, size=[12])
    %z: float32[12] = aten.sin.default(%w)
    return %z
"""
SINE = """
    %z: float32[3, 4] = aten.sin.default(%x)
    return %z
"""

test_view_chain = cases(
    "view-chain",
    merges=becomes(VIEWS, ONE_VIEW),
    cancels=becomes(edited(VIEWS, ("[12]", "[3, 4]")), SINE),
    first_copies=is_silent(edited(VIEWS, ("[3, 4]", "[3, 4] strides [1, 3]"))),
    first_is_idle=is_silent(edited(VIEWS, ("[2, 6]", "[3, 4]"))),
    ends_in_a_flatten=becomes(
        edited(
            VIEWS,
            ("reshape.default(%x, shape", "view.default(%x, size"),
            ("view.default(%y, size=[12])", "flatten.using_ints(%y)"),
        ),
        ONE_VIEW,
    ),
)

TRANSPOSES = """
    input %x: float32[3, 4]
    %y: float32[4, 3] strides [1, 4] = aten.t.default(%x)
    %w: float32[3, 4] = aten.t.default(%y)
    %z: float32[3, 4] = aten.sin.default(%w)
    return %z
"""

test_permute_chain = cases(
    "permute-chain",
    merges=becomes(
        """
        input %x: float32[2, s0, 4]
        %y: float32[s0, 2, 4] strides [4, 4*s0, 1] = aten.transpose.int(%x, dim0=0, dim1=1)
        %z: float32[s0, 4, 2] strides [4, 1, 4*s0] = aten.transpose.int(%y, dim0=1, dim1=2)
        return %z
        """,
        """
        %z: float32[s0, 4, 2] strides [4, 1, 4*s0] = aten.permute.default(%x, dims=[1, 2, 0])
        return %z
        """,
    ),
    cancels=becomes(TRANSPOSES, SINE),
    of_a_weight=is_silent(edited(TRANSPOSES, ("input", "parameter"))),
    same_shape_other_order=becomes(
        """
        program forward (edge)
        input %x: float32[2, 2, 2]
        %y: float32[2, 2, 2] = aten.permute_copy.default(%x, dims=[1, 2, 0])
        %z: float32[2, 2, 2] = aten.permute_copy.default(%y, dims=[1, 2, 0])
        %w: float32[2, 2, 2] = aten.sin.default(%z)
        return %w
        """,
        """
        %z: float32[2, 2, 2] = aten.permute_copy.default(%x, dims=[2, 0, 1])
        %w: float32[2, 2, 2] = aten.sin.default(%z)
        return %w
        """,
    ),
    copy_is_written=is_silent(
        edited(TRANSPOSES, ("t.default(%y", "t_copy.default(%y"), ("sin.", "sin_."))
    ),
)

ROUND_TRIP = f"""
    input %x: int8[4]
    %y: float32[4] = {dequantize("%x")}
    %q: int8[4] = {quantize("%y")}
    %z: int8[4] = aten.neg.default(%q)
    return %z
"""

test_qdq_round_trip = cases(
    "qdq-round-trip",
    same_parameters=becomes(
        ROUND_TRIP,
        """
        %z: int8[4] = aten.neg.default(%x)
        return %z
        """,
    ),
    other_scale=is_silent(edited(ROUND_TRIP, ("%y, 0.1", "%y, 0.2"))),
    other_zero_point=is_silent(edited(ROUND_TRIP, ("%y, 0.1, 0", "%y, 0.1, 1"))),
    clamps=is_silent(edited(ROUND_TRIP, ("-128", "-127"))),
    result_is_written=is_silent(edited(ROUND_TRIP, ("neg.", "neg_."))),
    arithmetic_between=is_silent(
        edited(ROUND_TRIP, (dequantize("%x"), "aten.mul.Tensor(%x, other=0.1)"))
    ),
)


def arithmetic(call, dtype="float32"):
    return f"""
        input %x: {dtype}[3, 4]
        %y: {dtype}[3, 4] = aten.{call}
        %z: float32[3, 4] = aten.sin.default(%y)
        return %z
    """


test_identity_arithmetic = cases(
    "identity-arithmetic",
    times_one=becomes(arithmetic("mul.Tensor(%x, other=1.0)"), SINE),
    times_two=is_silent(arithmetic("mul.Tensor(%x, other=2.0)")),
    divided_by_one=becomes(arithmetic("div.Tensor(%x, other=1)"), SINE),
    rounds_down=is_silent(arithmetic("div.Tensor_mode(%x, other=1, rounding_mode='floor')")),
    integers_plus_zero=becomes(arithmetic("add.Tensor(%x, other=0)", "int32"), SINE),
    floats_plus_zero=is_silent(arithmetic("add.Tensor(%x, other=0)")),
    minus_zero=becomes(arithmetic("sub.Tensor(%x, other=0.0)"), SINE),
    minus_negative_zero=is_silent(arithmetic("sub.Tensor(%x, other=-0.0)")),
    changes_the_dtype=is_silent(
        edited(arithmetic("mul.Tensor(%x, other=1.0)"), ("%x: float32", "%x: int32"))
    ),
)

SCALED = """
    program forward (edge)
    input %x: float32[3]
    %y: float32[3] = aten.sin.default(%x)
    %z: float32[3] = aten.mul.Scalar(%y, other=0.5)
    return %z
"""

test_scalar_multiply = cases(
    "scalar-multiply",
    after_a_delegated_operator=becomes(
        SCALED,
        """
        %y: float32[3] = aten.sin.default(%x)
        %half: float32[] = aten.full.default([], fill_value=0.5, dtype=float32)
        %z: float32[3] = aten.mul.Tensor(%y, %half)
        return %z
        """,
        target="xnnpack",
    ),
    by_a_negative_integer=becomes(
        edited(SCALED, ("0.5", "-2")),
        """
        %y: float32[3] = aten.sin.default(%x)
        %factor: float32[] = aten.full.default([], fill_value=-2.0, dtype=float32)
        %z: float32[3] = aten.mul.Tensor(%y, %factor)
        return %z
        """,
        target="xnnpack",
    ),
    after_a_cpu_operator=is_silent(edited(SCALED, ("sin", "erf")), target="xnnpack"),
    tensor_overload=is_silent(edited(SCALED, ("Scalar", "Tensor")), target="xnnpack"),
    by_one=is_silent(edited(SCALED, ("0.5", "1.0")), target="xnnpack"),
    beyond_float32=is_silent(edited(SCALED, ("0.5", "1e39")), target="xnnpack"),
    float16=is_silent(edited(SCALED, ("float32", "float16")), target="xnnpack"),
    before_to_edge=is_silent(edited(SCALED, ("edge", "ATen")), target="xnnpack"),
    other_target=is_silent(SCALED, target="portable"),
    would_round_twice=is_silent(edited(SCALED, ("0.5", str(2**53 + 1))), target="xnnpack"),
)

UNSQUEEZE = """
    program forward (edge)
    input %x: float32[2, 3]
    %y: float32[2, 3] = aten.sin.default(%x)
    %z: float32[2, 1, 3] = aten.unsqueeze_copy.default(%y, dim=1)
    return %z
"""

test_inner_unsqueeze = cases(
    "inner-unsqueeze",
    inner=becomes(
        UNSQUEEZE,
        """
        %y: float32[2, 3] = aten.sin.default(%x)
        %z: float32[2, 1, 3] = aten.view_copy.default(%y, size=[2, 1, 3])
        return %z
        """,
        target="xnnpack",
    ),
    last=is_silent(edited(UNSQUEEZE, ("1, 3]", "3, 1]"), ("dim=1", "dim=2")), target="xnnpack"),
    dynamic=is_silent(edited(UNSQUEEZE, ("[2,", "[s0,")), target="xnnpack"),
    float16=is_silent(edited(UNSQUEEZE, ("float32", "float16")), target="xnnpack"),
    after_a_cpu_operator=is_silent(edited(UNSQUEEZE, ("sin", "erf")), target="xnnpack"),
    other_target=is_silent(UNSQUEEZE, target="portable"),
)

TWICE = """
    program forward (edge)
    input %x: float32[262144]
    %a: float32[262144] = aten.fmod.Scalar(%x, other=2.0)
    %b: float32[262144] = aten.fmod.Scalar(%x, other=2.0)
    %z: float32[262144] = aten.add.Tensor(%a, %b)
    return %z
"""

test_repeated_computation = cases(
    "repeated-computation",
    same_arguments=becomes(
        TWICE,
        """
        %a: float32[262144] = aten.fmod.Scalar(%x, other=2.0)
        %z: float32[262144] = aten.add.Tensor(%a, %a)
        return %z
        """,
    ),
    other_number=is_silent(edited(TWICE, ("2.0)\n    %z", "3.0)\n%z"))),
    over_a_mebibyte=is_silent(edited(TWICE, ("262144", "262145"))),
    input_is_written=is_silent(
        edited(TWICE, ("%b: ", "%w: float32[262144] = aten.sin_.default(%x)\n%b: "))
    ),
    random=is_silent(edited(TWICE, ("fmod.Scalar(%x, other=2.0)", "rand_like.default(%x)"))),
    partitioner_takes_it=is_silent(edited(TWICE, ("fmod.Scalar", "mul.Tensor"))),
    before_to_edge=is_silent(edited(TWICE, ("edge", "ATen"))),
    dynamic=is_silent(edited(TWICE, ("262144", "s0")), ranges={"s0": (2, 8)}),
    both_are_returned=is_silent(edited(TWICE, ("return %z", "return %a, %b"))),
    quantized_next=is_silent(
        edited(TWICE, ("return %z", f"%q: int8[262144] = {quantize('%b')}\nreturn %q"))
    ),
)

LINEAR = """
    parameter %w: float32[8, 4] = weight
    input %x: float32[2, 4]
    %z: float32[2, 8] = aten.linear.default(%x, %w)
    return %z
"""
COMPUTED_WEIGHT = """
    parameter %w: float32[8, 4] = weight
    input %x: float32[2, 4]
    %doubled: float32[8, 4] = aten.mul.Tensor(%w, other=2.0)
    %z: float32[2, 8] = aten.linear.default(%x, %doubled)
    return %z
"""
TRANSPOSED_WEIGHT = """
    parameter %w: float32[8, 4] = weight
    input %x: float32[2, 4]
    %t: float32[4, 8] strides [1, 4] = aten.t.default(%w)
    %z: float32[2, 8] = aten.matmul.default(%x, %t)
    return %z
"""
ERF = """
    input %x: float32[{0}]
    %z: float32[{0}] = aten.erf.default(%x)
    return %z
"""

test_cpu_fallback = cases(
    "cpu-fallback",
    computed_weight=becomes(
        COMPUTED_WEIGHT,
        """
        parameter %w: float32[8, 4] = weight
        input %x: float32[2, 4]
        constant %precomputed_1: float32[8, 4] = precomputed_1
        %z: float32[2, 8] = aten.linear.default(%x, %precomputed_1)
        return %z
        """,
        grade=ROUNDING,
        target="xnnpack",
        elements={},
    ),
    transposed_weight=becomes(TRANSPOSED_WEIGHT, LINEAR, grade=ROUNDING, target="xnnpack"),
    float64=reports(edited(LINEAR, ("float32", "float64")), "float64", target="xnnpack"),
    stored_weight=is_silent(LINEAR, target="xnnpack"),
    no_delegate=is_silent(COMPUTED_WEIGHT, target="portable"),
    slow_kernel=reports(
        ERF.format(2**20), "erf runs on the CPU", variant="other", target="xnnpack"
    ),
    quick_kernel=is_silent(ERF.format(64), target="xnnpack"),
    left_to_quantizer_mismatch=is_silent(LINEAR, target="ethos-u"),
)

SCALED_BIAS = """
    parameter %bias: float32[64] = bias
    input %x: float32[64]
    %doubled: float32[64] = aten.mul.Tensor(%bias, other=2.0)
    %z: float32[64] = aten.add.Tensor(%x, %doubled)
    return %z
"""

test_constant_computation = cases(
    "constant-computation",
    stored=becomes(
        SCALED_BIAS,
        """
        parameter %bias: float32[64] = bias
        input %x: float32[64]
        constant %precomputed_1: float32[64] = precomputed_1
        %z: float32[64] = aten.add.Tensor(%x, %precomputed_1)
        return %z
        """,
        grade=ROUNDING,
        target="portable",
        elements={},
    ),
    weights_cannot_be_read=reports(SCALED_BIAS, "on every call", target="portable"),
    depends_on_an_input=is_silent(edited(SCALED_BIAS, ("other=2.0", "%x")), target="portable"),
    one_number=is_silent(edited(SCALED_BIAS, ("[64]", "[1]")), target="portable"),
    transposed_weight=is_silent(TRANSPOSED_WEIGHT, target="xnnpack"),
)
