from textual import becomes, cases, is_silent, reports

CAST_CHAIN = """
    input %x: {0}[3]
    %y: {1}[3] = aten.to.dtype(%x, dtype={1})
    %z: {2}[3] = aten.to.dtype(%y, dtype={2})
    return %z
"""

test_cast_chain = cases(
    "cast-chain",
    widens_twice=becomes(
        CAST_CHAIN.format("int8", "int32", "float32"),
        """
        %z: float32[3] = aten.to.dtype(%x, dtype=float32)
        return %z
        """,
    ),
    rounds=is_silent(CAST_CHAIN.format("float32", "float16", "float32")),
    from_bool=reports(CAST_CHAIN.format("bool", "int32", "float32"), "one cast", target="xnnpack"),
    ethos_u_needs_both=is_silent(CAST_CHAIN.format("bool", "int32", "float32"), target="ethos-u"),
    and_so_generic_does=is_silent(CAST_CHAIN.format("bool", "int32", "float32")),
)

test_lossy_cast_chain = cases(
    "lossy-cast-chain",
    truncates=reports(CAST_CHAIN.format("float32", "int32", "float32"), "loss", target="qnn"),
    other_target=is_silent(CAST_CHAIN.format("float32", "int32", "float32"), target="xnnpack"),
)

test_noop_clone = cases(
    "noop-clone",
    plain=becomes(
        """
        input %x: float32[3, 4]
        %y: float32[3, 4] = aten.clone.default(%x)
        %z: float32[3, 4] = aten.sin.default(%y)
        return %z
        """,
        """
        %z: float32[3, 4] = aten.sin.default(%x)
        return %z
        """,
    ),
    source_is_written=is_silent(
        """
        input %x: float32[3, 4]
        %y: float32[3, 4] = aten.clone.default(%x)
        %w: float32[3, 4] = aten.add_.Tensor(%x, other=1)
        %z: float32[3, 4] = aten.sin.default(%y)
        return %z
        """
    ),
    changes_the_layout=is_silent(
        """
        input %x: float32[3, 4] strides [1, 3]
        %y: float32[3, 4] = aten.clone.default(%x, memory_format='contiguous')
        %z: float32[3, 4] = aten.sin.default(%y)
        return %z
        """
    ),
)

SQUEEZE = """
    input %x: float32[s0, 4]
    %y: float32[s0, 4] = aten.squeeze.dim(%x, dim=0)
    %z: float32[s0, 4] = aten.sin.default(%y)
    return %z
"""

test_noop_shape = cases(
    "noop-shape",
    never_one=reports(SQUEEZE, "keeps the shape", ranges={"s0": (3, 9)}),
    may_be_one=is_silent(SQUEEZE, ranges={"s0": (1, 9)}),
)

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
)

PADDED_POOL = """
    input %x: float32[1, 1, 6, 6]
    %y: float32[1, 1, 8, 8] = aten.pad.default(%x, pad=[1, 1, 1, 1], value={})
    %z: float32[1, 1, 3, 3] = aten.max_pool2d.default(%y, kernel_size=[3, 3], stride=[2, 2])
    return %z
"""

test_unfused_pad_maxpool = cases(
    "unfused-pad-maxpool",
    negative_infinity=becomes(
        PADDED_POOL.format("-inf"),
        """
        %z: float32[1, 1, 3, 3] = aten.max_pool2d.default(%x, [3, 3], [2, 2], padding=[1, 1])
        return %z
        """,
    ),
    zero_can_win=is_silent(PADDED_POOL.format("0.0")),
    qnn_wants_it_so=is_silent(PADDED_POOL.format("-inf"), target="qnn"),
)

test_scalar_multiply = cases(
    "scalar-multiply",
    after_a_delegated_operator=becomes(
        """
        program forward (edge)
        input %x: float32[3]
        %y: float32[3] = aten.sin.default(%x)
        %z: float32[3] = aten.mul.Scalar(%y, other=0.5)
        return %z
        """,
        """
        %y: float32[3] = aten.sin.default(%x)
        %half: float32[] = aten.full.default([], fill_value=0.5, dtype=float32)
        %z: float32[3] = aten.mul.Tensor(%y, %half)
        return %z
        """,
        target="xnnpack",
    ),
)
