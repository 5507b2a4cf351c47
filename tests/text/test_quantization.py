from edgelint_passes.lowering.releases import Release
from edgelint_passes.lowering.runtime import Runtime
from edgelint_passes.rules.options import ANY_TARGET, Fidelity, LayerLoss, Measured
from edgelint_passes.rules.quantization.moved_scale import scales_in
from textual import (
    ROUNDING,
    SAFE,
    UNSAFE,
    becomes,
    cases,
    dequantize,
    edited,
    is_silent,
    model_of,
    quantize,
    reports,
)

MATMUL = f"""
    input %a: int8[1, 2, 3, 4]
    input %b: int8[2, 4, 5]
    %x: float32[1, 2, 3, 4] = {dequantize("%a")}
    %rows: float32[2, 3, 4] = aten.view.default(%x, size=[2, 3, 4])
    %y: float32[2, 4, 5] = {dequantize("%b")}
    %product: float32[2, 3, 5] = aten.bmm.default(%rows, %y)
    %z: float32[1, 2, 3, 5] = aten.view.default(%product, size=[1, 2, 3, 5])
    %q: int8[1, 2, 3, 5] = {quantize("%z")}
    return %q
"""
TOUCHING_MATMUL = f"""
    input %a: int8[1, 2, 3, 4]
    input %b: int8[2, 4, 5]
    %y: float32[2, 4, 5] = {dequantize("%b")}
    %rows: int8[2, 3, 4] = aten.view.default(%a, size=[2, 3, 4])
    %x: float32[2, 3, 4] = {dequantize("%rows")}
    %product: float32[2, 3, 5] = aten.bmm.default(%x, %y)
    %q: int8[2, 3, 5] = {quantize("%product")}
    %z: int8[1, 2, 3, 5] = aten.view.default(%q, size=[1, 2, 3, 5])
    return %z
"""

test_matmul_qdq_layout = cases(
    "matmul-qdq-layout",
    views_between=becomes(MATMUL, TOUCHING_MATMUL, target="ethos-u"),
    unsafe_without_a_target=becomes(MATMUL, TOUCHING_MATMUL, grade=UNSAFE),
    views_outside=is_silent(TOUCHING_MATMUL, target="ethos-u"),
    float_operand=is_silent(
        edited(MATMUL, (dequantize("%b"), "aten.sin.default(%b)")), target="ethos-u"
    ),
    other_target=is_silent(MATMUL, target="xnnpack"),
)

FLOAT_INPUT = f"""
    input %x: float32[4]
    %q: int8[4] = {quantize("%x")}
    %y: int8[4] = aten.neg.default(%q)
    return %y
"""
FLOAT_OUTPUT = f"""
    input %x: int8[4]
    %y: int8[4] = aten.neg.default(%x)
    %z: float32[4] = {dequantize("%y")}
    return %z
"""
INTEGERS = """
    input %x: int8[4]
    %y: int8[4] = aten.neg.default(%x)
    return %y
"""

test_float_io = cases(
    "float-io",
    input=becomes(FLOAT_INPUT, INTEGERS, grade=UNSAFE),
    output=becomes(FLOAT_OUTPUT, INTEGERS, grade=UNSAFE),
    behind_a_view=becomes(
        edited(
            FLOAT_OUTPUT,
            ("return %z", "%v: float32[2, 2] = aten.view.default(%z, [2, 2])\nreturn %v"),
        ),
        edited(
            INTEGERS, ("return %y", "%v: int8[2, 2] = aten.view.default(%y, [2, 2])\nreturn %v")
        ),
        grade=UNSAFE,
    ),
    also_read_as_floats=reports(
        edited(FLOAT_INPUT, ("return %y", "%s: float32[4] = aten.sin.default(%x)\nreturn %y, %s")),
        "input 0 is float32",
    ),
    behind_arithmetic=is_silent(
        edited(FLOAT_OUTPUT, ("return %z", "%s: float32[4] = aten.sin.default(%z)\nreturn %s"))
    ),
    integers=is_silent(INTEGERS),
)


def quantized_sigmoid(scale=0.1, zero_point=0, result_scale=0.004):
    return f"""
        input %x: float32[16]
        %q: int8[16] = {quantize("%x", scale, zero_point)}
        %y: float32[16] = {dequantize("%q", scale, zero_point)}
        %z: float32[16] = aten.sigmoid.default(%y)
        %r: int8[16] = {quantize("%z", result_scale)}
        return %r
    """


SIGMOID = quantized_sigmoid()
FLOAT_SIGMOID = """
    input %x: float32[16]
    %z: float32[16] = aten.sigmoid.default(%x)
    return %z
"""

test_quantizer_mismatch = cases(
    "quantizer-mismatch",
    floats=reports(FLOAT_SIGMOID, "not quantized", variant="missing", target="ethos-u"),
    target_takes_floats=is_silent(FLOAT_SIGMOID, target="xnnpack"),
    lowered=is_silent(FLOAT_SIGMOID, target="ethos-u", program={"is_lowered": True}),
    unmarked_on_arm=reports(SIGMOID, "another quantizer", target="ethos-u"),
    marked_on_arm=is_silent(SIGMOID, target="ethos-u", marked_by_arm=["z"]),
    edge_has_lost_the_marks=is_silent(f"program forward (edge)\n{SIGMOID}", target="ethos-u"),
    marked_on_xnnpack=reports(SIGMOID, "one of Arm's", target="xnnpack", marked_by_arm=["z"]),
    unmarked_on_xnnpack=is_silent(SIGMOID, target="xnnpack"),
)


def quantized_linear(result_scale=0.1, weight_scale=0.01):
    return f"""
        buffer %w: int8[4, 2] = weight
        input %x: int8[1, 2]
        %y: float32[1, 2] = {dequantize("%x")}
        %weight: float32[4, 2] = {dequantize("%w", weight_scale)}
        %z: float32[1, 4] = aten.linear.default(%y, %weight)
        %q: int8[1, 4] = {quantize("%z", result_scale)}
        return %q
    """


test_uncalibrated_quantization = cases(
    "uncalibrated-quantization",
    every_activation=reports(quantized_sigmoid(1.0, 0, 1.0), "2 tensors has scale 1.0"),
    only_the_input=is_silent(quantized_sigmoid(1.0, 0)),
    result_of_a_layer=reports(quantized_linear(1.0), "scale 1.0"),
    calibrated_layer=is_silent(quantized_linear()),
    whole_weights=is_silent(quantized_linear(1.0, weight_scale=1.0)),
    scale_of_zero=reports(quantized_linear(0.0), "positive", variant="out_of_range"),
    zero_point_outside=reports(
        edited(FLOAT_INPUT, ("0.1, 0,", "0.1, 128,")), "zero point is 128", variant="out_of_range"
    ),
    zero_point_at_the_end=is_silent(edited(FLOAT_INPUT, ("0.1, 0,", "0.1, 127,"))),
    on_zeros=reports(quantized_sigmoid(2**-12, -128), "always zero", variant="on_zeros"),
    small_but_signed=is_silent(quantized_sigmoid(2**-12, 0)),
)

CAT = """
    input %boxes: float32[4]
    input %x: float32[4]
    %scores: float32[4] = aten.sigmoid.default(%x)
    %z: float32[8] = aten.cat.default([%boxes, %scores])
    %q: int8[8] = {}
    return %q
"""
OFFSET = f"""
    input %x: float32[4]
    input %other: float32[4]
    %y: float32[4] = aten.sigmoid.default(%x)
    %z: float32[4] = aten.add.Tensor(%y, other=300.0)
    %q: int8[4] = {quantize("%z", 2.5)}
    return %q
"""
GAINS = f"""
    buffer %gains: float32[4] = gains
    input %x: float32[4]
    %y: float32[4] = aten.sigmoid.default(%x)
    %z: float32[4] = aten.mul.Tensor(%y, %gains)
    %q: int8[4] = {quantize("%z", 2.5)}
    return %q
"""

test_shared_scale = cases(
    "shared-scale",
    cat_leaves_7_levels=reports(CAT.format(quantize("%z", 1 / 7)), "7 of 256 levels"),
    cat_leaves_9_levels=is_silent(CAT.format(quantize("%z", 1 / 9))),
    unknown_range=is_silent(edited(CAT.format(quantize("%z", 1 / 7)), ("sigmoid", "exp"))),
    large_constant=reports(OFFSET, "add of [4]"),
    large_tensor=is_silent(edited(OFFSET, ("other=300.0", "%other"))),
    uneven_output=reports(GAINS, "2 of its 4 channels", elements={"gains": [300, 300, 1, 1]}),
    even_output=is_silent(GAINS, elements={"gains": [300, 300, 100, 100]}),
)


def masked_scores(scale=39.0, zero_point=127):
    return f"""
        input %scores: float32[4, 4]
        input %mask: float32[4, 4]
        %masked: float32[4, 4] = aten.add.Tensor(%scores, %mask)
        %q: int8[4, 4] = {quantize("%masked", scale, zero_point)}
        %y: float32[4, 4] = {dequantize("%q", scale, zero_point)}
        %z: float32[4, 4] = aten.softmax.int(%y, dim=-1)
        return %z
    """


test_mask_sets_scale = cases(
    "mask-sets-scale",
    large_mask=reports(masked_scores(), "a step is 39"),
    small_mask=is_silent(masked_scores(scale=0.4)),
    as_high_as_low=is_silent(masked_scores(zero_point=0)),
    no_softmax=is_silent(edited(masked_scores(), ("softmax.int", "cumsum.default"))),
)

UNEVEN = {"w": [127, -90, 100, 127, 2, -1, 1, 2]}

test_one_weight_scale = cases(
    "one-weight-scale",
    faint_channels=reports(quantized_linear(), "2 of its 4 channels", elements=UNEVEN),
    even_channels=is_silent(quantized_linear(), elements={"w": [127, -90, 100, 127, 8, -1, 1, 8]}),
    dead_channels=is_silent(quantized_linear(), elements={"w": [127, -90, 100, 127, 0, 0, 0, 0]}),
    nothing_enlarges_them=is_silent(
        edited(quantized_linear(), ("return %q", "%s: int64[] = aten.sum.default(%q)\nreturn %s")),
        elements=UNEVEN,
    ),
)

FRACTIONS = {"x": [step / 15 for step in range(16)]}
FOR_BYTES, FOR_FRACTIONS = quantized_sigmoid(1.0, -128), quantized_sigmoid(1 / 255, -128)

test_sample_out_of_range = cases(
    "sample-out-of-range",
    sliver=reports(FOR_BYTES, "1 of 256 levels", elements=FRACTIONS),
    clipped=reports(FOR_FRACTIONS, "clipped", elements={"x": range(0, 256, 16)}),
    noise=reports(FOR_FRACTIONS, "clipped", variant="of_noise", elements={"x": [-1, 1] * 8}),
    fits=is_silent(FOR_FRACTIONS, elements=FRACTIONS),
    placeholder=is_silent(FOR_BYTES, elements={"x": [0.4] * 16}),
    few_elements=is_silent(FOR_BYTES, elements={"x": FRACTIONS["x"][1:]}),
    no_sample=is_silent(FOR_BYTES),
)

EARLIER = scales_in(model_of(SIGMOID))

test_moved_scale = cases(
    "moved-scale",
    five_times=reports(quantized_sigmoid(0.5), "1 scale moved", earlier_scales=EARLIER),
    three_times=is_silent(quantized_sigmoid(0.3), earlier_scales=EARLIER),
    zero_point_far=reports(quantized_sigmoid(0.1, -128), "input of [16]", earlier_scales=EARLIER),
    zero_point_near=is_silent(quantized_sigmoid(0.1, -64), earlier_scales=EARLIER),
    small_activation=is_silent(quantized_sigmoid(result_scale=0.02), earlier_scales=EARLIER),
    nothing_to_compare=is_silent(quantized_sigmoid(0.5)),
)


def measured(*decibels):
    layers = [LayerLoss("y", "dequantize", "", 30, 10), LayerLoss("z", "sigmoid", "", 11, 5)]
    return {(ANY_TARGET, "forward"): Measured(Fidelity(decibels, layers, "the samples", 0))}


test_noisy_output = cases(
    "noisy-output",
    names_the_worst_output=reports(SIGMOID, "output 1 is at 11.9 dB", measured=measured(30, 11.9)),
    names_the_worst_layer=reports(SIGMOID, "this sigmoid", measured=measured(11.9)),
    at_the_limit=is_silent(SIGMOID, measured=measured(30, 12)),
    not_measured=is_silent(SIGMOID),
)


def activated_convolution(zero_point=0):
    return f"""
        buffer %w: int8[4, 4, 1, 1] = weight
        input %x: int8[1, 4, 8, 8]
        %y: float32[1, 4, 8, 8] = {dequantize("%x")}
        %weight: float32[4, 4, 1, 1] = {dequantize("%w")}
        %conv: float32[1, 4, 8, 8] = aten.conv2d.default(%y, %weight)
        %relu: float32[1, 4, 8, 8] = aten.relu.default(%conv)
        %q: int8[1, 4, 8, 8] = {quantize("%relu", 0.2, zero_point)}
        %z: float32[1, 4, 8, 8] = {dequantize("%q", 0.2, zero_point)}
        return %z
    """


ETHOS_U_1_5 = {"target": "ethos-u", "runtime": Runtime(Release(1, 5))}

test_unfused_activation = cases(
    "unfused-activation",
    signed_range=becomes(
        activated_convolution(),
        edited(
            activated_convolution(),
            (
                "%relu: ",
                f"""%r: int8[1, 4, 8, 8] = {quantize("%conv", 0.2)}
                %rounded: float32[1, 4, 8, 8] = {dequantize("%r", 0.2)}
                %relu: """,
            ),
            ("relu.default(%conv)", "relu.default(%rounded)"),
        ),
        grade=ROUNDING,
        **ETHOS_U_1_5,
    ),
    range_starts_at_zero=is_silent(activated_convolution(-128), **ETHOS_U_1_5),
    later_release=is_silent(
        activated_convolution(), target="ethos-u", runtime=Runtime(Release(1, 6))
    ),
    other_target=is_silent(activated_convolution(), **ETHOS_U_1_5 | {"target": "xnnpack"}),
)

POSITIONS = """
    parameter %table: float32[16, 4] = table
    input %x: int64[3]
    %ids: int64[3] = aten.add.Tensor(%x, other=2)
    %rows: float32[3, 4] = aten.embedding.default(%table, %ids)
    return %rows
"""
BEFORE_1_6 = {"will_quantize": True, "runtime": Runtime(Release(1, 5))}
INTEGER_CAT = """
    input %x: int64[3]
    %y: int64[6] = aten.cat.default([%x, %x])
    return %y
"""

test_quantizer_failure = cases(
    "quantizer-failure",
    index=becomes(POSITIONS, edited(POSITIONS, ("add.Tensor", "add.Scalar")), **BEFORE_1_6),
    index_is_an_error=reports(POSITIONS, "into floats", grade=SAFE, **BEFORE_1_6),
    later_release=reports(POSITIONS, "before", grade=SAFE, variant="harmless", will_quantize=True),
    cat=becomes(INTEGER_CAT, edited(INTEGER_CAT, ("cat.", "concat.")), will_quantize=True),
    cat_of_floats=is_silent(edited(INTEGER_CAT, ("int64", "float32")), will_quantize=True),
    two_tensors=is_silent(edited(POSITIONS, ("other=2", "%x")), **BEFORE_1_6),
    other_quantizer=is_silent(POSITIONS, target="ethos-u", **BEFORE_1_6),
    stays_in_floats=is_silent(POSITIONS),
)
