from textual import UNSAFE, becomes, cases, dequantize, edited, is_silent, quantize

PAD_AND_POOL = """
    input %x: float32[1, 1, 6, 6]
    %y: float32[1, 1, 8, 8] = aten.constant_pad_nd.default(%x, pad=[1, 1, 1, 1], value=-inf)
    %z: float32[1, 1, 3, 3] = aten.max_pool2d.default(%y, kernel_size=[3, 3], stride=[2, 2])
    return %z
"""
PADDING_POOL = """
    input %x: float32[1, 1, 6, 6]
    %z: float32[1, 1, 3, 3] = aten.max_pool2d.default(%x, [3, 3], [2, 2], padding=[1, 1])
    return %z
"""
QUANTIZED_PAD_AND_POOL = f"""
    input %q: int8[1, 1, 6, 6]
    %x: float32[1, 1, 6, 6] = {dequantize("%q", 0.5)}
    %y: float32[1, 1, 8, 8] = aten.constant_pad_nd.default(%x, pad=[1, 1, 1, 1], value=-64.0)
    %r: int8[1, 1, 8, 8] = {quantize("%y", 0.5)}
    %s: float32[1, 1, 8, 8] = {dequantize("%r", 0.5)}
    %z: float32[1, 1, 3, 3] = aten.max_pool2d.default(%s, kernel_size=[3, 3], stride=[2, 2])
    return %z
"""
TWO_ROWS = ("1, 3, 3]", "1, 2, 3]")
INPUT = "input %x: float32[1, 1, 6, 6]"
AFTER_A_RELU = (
    INPUT,
    "input %a: float32[1, 1, 6, 6]\n%x: float32[1, 1, 6, 6] = aten.relu.default(%a)",
)
QUANTIZED_PADDING_POOL = edited(
    PADDING_POOL,
    (INPUT, f"input %q: int8[1, 1, 6, 6]\n%x: float32[1, 1, 6, 6] = {dequantize('%q', 0.5)}"),
)

test_unfused_pad_maxpool = cases(
    "unfused-pad-maxpool",
    negative_infinity=becomes(PAD_AND_POOL, PADDING_POOL),
    zero_can_win=is_silent(edited(PAD_AND_POOL, ("-inf", "0.0"))),
    below_a_relu=becomes(
        edited(PAD_AND_POOL, ("-inf", "-1.0"), AFTER_A_RELU), edited(PADDING_POOL, AFTER_A_RELU)
    ),
    tie_takes_a_gradient=is_silent(
        edited(
            PAD_AND_POOL, ("-inf", "0.0"), AFTER_A_RELU, ("relu.default(%a", "clamp.default(%a, 0")
        ),
        trainable=["a"],
    ),
    wraps_around=is_silent(edited(PAD_AND_POOL, ("float32", "uint8"), ("-inf", "-1"))),
    columns_only=becomes(
        edited(PAD_AND_POOL, ("[1, 1, 1, 1]", "[1, 1, 0, 0]"), ("8, 8]", "6, 8]"), TWO_ROWS),
        edited(PADDING_POOL, ("padding=[1, 1]", "padding=[0, 1]"), TWO_ROWS),
    ),
    lowest_integer=becomes(QUANTIZED_PAD_AND_POOL, QUANTIZED_PADDING_POOL),
    higher_integer=is_silent(edited(QUANTIZED_PAD_AND_POOL, ("-64.0", "-63.5"))),
    lopsided=is_silent(edited(PAD_AND_POOL, ("[1, 1, 1, 1]", "[0, 2, 0, 2]"))),
    reflects=is_silent(
        edited(PAD_AND_POOL, ("constant_pad_nd", "pad"), ("value=", "mode='reflect', value="))
    ),
    over_half_the_kernel=is_silent(
        edited(
            PAD_AND_POOL,
            ("[1, 1, 1, 1]", "[2, 2, 2, 2]"),
            ("8, 8]", "10, 10]"),
            ("1, 3, 3]", "1, 4, 4]"),
        )
    ),
    pads_channels=is_silent(
        edited(
            PAD_AND_POOL,
            ("[1, 1, 1, 1]", "[1, 1, 1, 1, 1, 1]"),
            ("1, 8, 8]", "3, 8, 8]"),
            ("1, 3, 3]", "3, 3, 3]"),
        )
    ),
    indices_are_read=is_silent(
        edited(
            PAD_AND_POOL,
            (" = aten.max_pool2d", ", %i: int64[1, 1, 3, 3] = aten.max_pool2d_with_indices"),
            ("return %z", "return %z, %i"),
        )
    ),
    qnn_wants_it_so=is_silent(PAD_AND_POOL, target="qnn"),
)

test_padded_maxpool = cases(
    "padded-maxpool",
    floats=becomes(PADDING_POOL, PAD_AND_POOL, grade=UNSAFE, target="qnn"),
    after_calibration=becomes(
        f"program forward (edge)\n{PADDING_POOL}", PAD_AND_POOL, target="qnn"
    ),
    quantized=becomes(QUANTIZED_PADDING_POOL, QUANTIZED_PAD_AND_POOL, target="qnn"),
    never_negative=is_silent(edited(PADDING_POOL, AFTER_A_RELU), target="qnn"),
    no_padding=is_silent(PAD_AND_POOL, target="qnn"),
    other_target=is_silent(PADDING_POOL, target="xnnpack"),
)
