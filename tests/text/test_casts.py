from textual import UNSAFE, becomes, cases, edited, is_silent, reports

CAST = """
    input %x: float32[3]
    %y: {0}[3] = aten.to.dtype(%x, dtype={0})
    %z: {0}[3] = aten.sin.default(%y)
    return %z
"""

test_noop_cast = cases(
    "noop-cast",
    same_dtype=becomes(
        CAST.format("float32"),
        """
        %z: float32[3] = aten.sin.default(%x)
        return %z
        """,
    ),
    other_dtype=is_silent(CAST.format("float16")),
    pins_memory=is_silent(
        edited(CAST.format("float32"), ("to.dtype(%x,", "_to_copy.default(%x, pin_memory=True,"))
    ),
    copy_is_written=is_silent(
        edited(CAST.format("float32"), ("to.dtype", "_to_copy.default"), ("sin.", "sin_."))
    ),
)

CAST_CHAIN = """
    input %x: {0}[3]
    %y: {1}[3] = aten.to.dtype(%x, dtype={1})
    %z: {2}[3] = aten.to.dtype(%y, dtype={2})
    return %z
"""
FROM_BOOL = CAST_CHAIN.format("bool", "int32", "float32")
ROUND_TRIP = """
    input %x: float32[3]
    %y: float64[3] = aten.to.dtype(%x, dtype=float64)
    %z: float32[3] = aten.to.dtype(%y, dtype=float32)
    %w: float32[3] = aten.sin.default(%z)
    return %w
"""
ONE_CAST = """
    %z: float32[3] = aten.to.dtype(%x, dtype=float32)
    return %z
"""

test_cast_chain = cases(
    "cast-chain",
    widens_twice=becomes(CAST_CHAIN.format("int8", "int32", "float32"), ONE_CAST),
    wraps=is_silent(CAST_CHAIN.format("int64", "int32", "float32")),
    may_overflow=is_silent(CAST_CHAIN.format("float32", "float64", "int8")),
    rounds_twice=is_silent(CAST_CHAIN.format("int32", "float64", "bfloat16")),
    there_and_back=becomes(
        ROUND_TRIP,
        """
        %w: float32[3] = aten.sin.default(%x)
        return %w
        """,
    ),
    rounds=is_silent(edited(ROUND_TRIP, ("float64", "float16"))),
    output_stays_a_copy=becomes(
        CAST_CHAIN.format("float32", "float64", "float32"),
        """
        %z: float32[3] = aten.to.dtype(%x, dtype=float32, copy=True)
        return %z
        """,
    ),
    from_bool=becomes(FROM_BOOL, ONE_CAST, target="xnnpack"),
    ethos_u_needs_both=is_silent(FROM_BOOL, target="ethos-u"),
    and_so_generic_does=is_silent(FROM_BOOL),
)

CLAMPED = "input %a: int32[3]\n%x: int32[3] = aten.clamp.default(%a, min=0, max=127)"

test_lossy_cast_chain = cases(
    "lossy-cast-chain",
    truncates=reports(CAST_CHAIN.format("float32", "int32", "float32"), "is lost", target="qnn"),
    other_target=is_silent(CAST_CHAIN.format("float32", "int32", "float32"), target="xnnpack"),
    middle_holds_it=is_silent(CAST_CHAIN.format("float32", "float64", "float32"), target="qnn"),
    last_loses_more=is_silent(CAST_CHAIN.format("float32", "int32", "int8"), target="qnn"),
    last_is_wider=reports(CAST_CHAIN.format("int32", "int8", "int16"), "is lost", target="qnn"),
    float_in_the_middle_holds_it=is_silent(
        CAST_CHAIN.format("int8", "float32", "int32"), target="qnn"
    ),
    two_half_types=reports(
        CAST_CHAIN.format("float32", "float16", "bfloat16"), "is lost", target="qnn"
    ),
    values_fit=is_silent(
        edited(CAST_CHAIN.format("int32", "int8", "int16"), ("input %x: int32[3]", CLAMPED)),
        target="qnn",
    ),
)

LOOKUP = """
    parameter %table: float32[256, 4] = table
    input %x: {0}[3]
    %ids: {1}[3] = aten.to.dtype(%x, dtype={1})
    %rows: float32[3, 4] = aten.embedding.default(%table, %ids)
    return %rows
"""
INT64_LOOKUP = LOOKUP.format("uint8", "int64")

test_int64_cast = cases(
    "int64-cast",
    values_fit=becomes(INT64_LOOKUP, LOOKUP.format("uint8", "int32"), target="ethos-u"),
    values_may_wrap=becomes(
        LOOKUP.format("float32", "int64"),
        LOOKUP.format("float32", "int32"),
        grade=UNSAFE,
        target="ethos-u",
    ),
    also_returned=reports(
        edited(INT64_LOOKUP, ("return %rows", "return %rows, %ids")), "int64", target="ethos-u"
    ),
    only_returned=is_silent(CAST_CHAIN.format("int8", "int32", "int64"), target="ethos-u"),
    to_int32=is_silent(LOOKUP.format("uint8", "int32"), target="ethos-u"),
    int64_already=is_silent(LOOKUP.format("int64", "int64"), target="ethos-u"),
    other_target=is_silent(INT64_LOOKUP, target="portable"),
)
