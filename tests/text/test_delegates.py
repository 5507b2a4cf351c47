"""The rules also look inside a delegate's graph, where nothing can be fixed."""

from edgelint_passes.ir import Medium
from edgelint_passes.ir.text import graph_lines
from helpers import DATA, edgelint
from textual import cases, dequantize, edited, is_silent, model_of, quantize, reports

INSIDE = "inside XnnpackBackend"
PTE = {"target": "xnnpack", "medium": Medium.PTE}


def delegated(given, result, body):
    """The body reads %x and makes %z. The outer graph uses the same names for other values."""
    return f"""
        program forward (edge)
          input %z: {given}
          %x: {result} = delegate(XnnpackBackend, %z)
            graph XnnpackBackend
              input %x: {given}
              {body}
              return %z
          return %x
    """


PAD_AND_POOL = delegated(
    "float32[1, 1, 6, 6]",
    "float32[1, 1, 3, 3]",
    """
    %y: float32[1, 1, 8, 8] = aten.constant_pad_nd.default(%x, pad=[1, 1, 1, 1], value=-inf)
    %z: float32[1, 1, 3, 3] = aten.max_pool2d.default(%y, kernel_size=[3, 3], stride=[2, 2])
    """,
)

test_pad_before_a_max_pool = cases(
    "unfused-pad-maxpool",
    negative_infinity=reports(PAD_AND_POOL, INSIDE, **PTE),
    zero_can_win=is_silent(edited(PAD_AND_POOL, ("-inf", "0.0")), **PTE),
)

CAST_CHAIN = delegated(
    "float16[4]",
    "float16[4]",
    """
    %y: float32[4] = aten._to_copy.default(%x, dtype=float32)
    %w: float16[4] = aten._to_copy.default(%y, dtype=float16)
    %z: float16[4] = aten.sin.default(%w)
    """,
)

test_cast_chain = cases(
    "cast-chain",
    there_and_back=reports(CAST_CHAIN, INSIDE, **PTE),
    truncates=is_silent(edited(CAST_CHAIN, ("float32", "int8")), **PTE),
)

CLONE = delegated(
    "float32[4]",
    "float32[4]",
    """
    %y: float32[4] = aten.clone.default(%x)
    %z: float32[4] = aten.sin.default(%y)
    """,
)

test_noop_clone = cases(
    "noop-clone",
    plain=reports(CLONE, INSIDE, **PTE),
    keeps_an_output_apart=is_silent(edited(CLONE, ("return %z", "return %y")), **PTE),
)

ROUND_TRIP = delegated(
    "int8[4]",
    "float32[4]",
    f"""
    %y: float32[4] = {dequantize("%x")}
    %q: int8[4] = {quantize("%y")}
    %z: float32[4] = {dequantize("%q")}
    """,
)

test_qdq_round_trip = cases(
    "qdq-round-trip",
    same_scale=reports(ROUND_TRIP, INSIDE, **PTE),
    other_scale=is_silent(edited(ROUND_TRIP, ("%x, 0.1", "%x, 0.2")), **PTE),
)

VIEWS = delegated(
    "float32[3, 4]",
    "float32[12]",
    """
    %y: float32[2, 6] = aten.view_copy.default(%x, size=[2, 6])
    %w: float32[12] = aten.view_copy.default(%y, size=[12])
    %z: float32[12] = aten.sin.default(%w)
    """,
)

test_what_is_free_in_a_delegate = cases("view-chain", two_views=is_silent(VIEWS, **PTE))

CAT = delegated(
    "float32[4]",
    "int8[8]",
    f"""
    %scores: float32[4] = aten.sigmoid.default(%x)
    %y: float32[8] = aten.cat.default([%x, %scores])
    %z: int8[8] = {quantize("%y", 2.5)}
    """,
)

test_ruined_scale = cases(
    "shared-scale",
    coarse=reports(CAT, "1 of 256 levels", **PTE),
    fine=is_silent(edited(CAT, ("2.5", "0.01")), **PTE),
)


def test_what_show_prints_is_read_back():
    shown = edgelint("show", DATA / "xnnpack-1.6.pte").out.partition("\n\n")[2]
    model = model_of(shown)
    assert graph_lines(model) == shown.splitlines()
    (program,) = model.programs
    assert program.is_lowered
    assert [value.name for value in program.user_inputs] == ["v0"]
    calls = program.delegate_calls
    assert [{node.delegate_call for node in call.delegated} for call in calls] == [
        {calls[0]},
        {calls[1]},
    ]
