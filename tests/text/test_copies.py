from textual import UNSAFE, becomes, cases, edited, is_silent

SINE = """
    %z: float32[3, 4] = aten.sin.default(%x)
    return %z
"""


def before_a_sine(call, result="float32[3, 4]"):
    return f"""
        input %x: float32[3, 4]
        %y: {result} = aten.{call}
        %z: {result} = aten.sin.default(%y)
        return %z
    """


CLONE = before_a_sine("clone.default(%x)")

test_noop_clone = cases(
    "noop-clone",
    plain=becomes(CLONE, SINE),
    source_is_written=is_silent(
        edited(CLONE, ("%z: ", "%w: float32[3, 4] = aten.add_.Tensor(%x, other=1)\n%z: "))
    ),
    copy_is_written=is_silent(edited(CLONE, ("sin.", "sin_."))),
    keeps_an_output_apart=is_silent(edited(CLONE, ("return %z", "return %z, %y"))),
    changes_the_layout=is_silent(
        edited(
            CLONE,
            ("%x: float32[3, 4]", "%x: float32[3, 4] strides [1, 3]"),
            ("(%x)", "(%x, memory_format='contiguous')"),
        )
    ),
)

test_noop_alias = cases(
    "noop-alias",
    alias=becomes(before_a_sine("alias.default(%x)"), SINE),
    idle_dropout=becomes(before_a_sine("dropout.default(%x, p=0.1, train=False)"), SINE),
    active_dropout=is_silent(before_a_sine("dropout.default(%x, p=0.1, train=True)")),
    idle_detach=becomes(before_a_sine("detach.default(%x)"), SINE),
    detach_stops_a_gradient=is_silent(before_a_sine("detach.default(%x)"), trainable=["x"]),
    alias_of_a_trainable_input=becomes(before_a_sine("alias.default(%x)"), SINE, trainable=["x"]),
    copy_is_written=is_silent(edited(before_a_sine("alias_copy.default(%x)"), ("sin.", "sin_."))),
)

SQUEEZE = edited(before_a_sine("squeeze.dim(%x, dim=0)"), ("[3, 4]", "[s0, 4]"))
SLICE = edited(before_a_sine("slice.Tensor(%x, dim=0, start=0, end=8)"), ("[3, 4]", "[s0, 4]"))
DYNAMIC_SINE = edited(SINE, ("[3, 4]", "[s0, 4]"))

test_noop_shape = cases(
    "noop-shape",
    expand=becomes(before_a_sine("expand.default(%x, size=[3, 4])"), SINE),
    repeat=becomes(before_a_sine("repeat.default(%x, repeats=[1, 1])"), SINE),
    view=becomes(before_a_sine("view.default(%x, size=[3, 4])"), SINE),
    other_shape=is_silent(before_a_sine("view.default(%x, size=[4, 3])", "float32[4, 3]")),
    never_one=becomes(SQUEEZE, DYNAMIC_SINE, ranges={"s0": (3, 9)}),
    may_be_one=is_silent(SQUEEZE, ranges={"s0": (1, 9)}),
    slice_takes_all=becomes(SLICE, DYNAMIC_SINE, ranges={"s0": (2, 8)}),
    slice_may_cut=is_silent(SLICE, ranges={"s0": (2, 9)}),
    copy_is_written=is_silent(
        edited(before_a_sine("repeat.default(%x, [1, 1])"), ("sin.", "sin_."))
    ),
)

METADATA = """
    input %x: float32[3, 4]
    do aten._assert_tensor_metadata.default(%x, dtype=float32)
    %z: float32[3, 4] = aten.sin.default(%x)
    return %z
"""
CONDITION = """
    input %x: float32[3, 4]
    input %is_valid: bool[]
    do aten._assert_async.msg(%is_valid, assert_msg='invalid')
    %z: float32[3, 4] = aten.sin.default(%x)
    return %z
"""

test_leftover_assert = cases(
    "leftover-assert",
    holds=becomes(METADATA, SINE),
    fails=becomes(edited(METADATA, ("dtype=float32", "dtype=int32")), SINE, grade=UNSAFE),
    depends_on_data=becomes(CONDITION, SINE, grade=UNSAFE),
    other_effect=is_silent(
        edited(
            METADATA, ("_assert_tensor_metadata.default(%x, dtype=float32)", "_print.default('x')")
        )
    ),
)
