from edgelint_passes.ir import FLOAT32, INT8, Medium
from edgelint_passes.ir.model import Port
from edgelint_passes.rules.options import (
    ANY_TARGET,
    Budgets,
    Fidelity,
    Growth,
    Measured,
    SideBySide,
)
from textual import cases, edited, is_silent, reports

ONE_CALL = """
    program forward (edge)
    input %x: float32[4]
    %y: float32[4] = delegate(XnnpackBackend, %x)
    return %y
"""
SPLIT = """
    program forward (edge)
    input %x: float32[4]
    %y: float32[4] = delegate(XnnpackBackend, %x)
    %z: float32[4] = aten.erf.default(%y)
    %w: float32[4] = delegate(XnnpackBackend, %z)
    return %w
"""
TWO_BACKENDS = edited(SPLIT, ("XnnpackBackend, %z", "QnnBackend, %z"))
GEOMETRY = "[1, 1], [0, 0], [1, 1], False, [0, 0], 1"
CONVOLUTION = f"""
    program forward (edge)
    constant %w: float32[4, 4, 1, 1]
    input %x: float32[1, 4, 8, 8]
    %y: float32[1, 4, 8, 8] = aten.convolution.default(%x, %w, None, {GEOMETRY})
    return %y
"""

PRODUCT = """
    program forward (edge)
    constant %w: float32[100, 100]
    input %x: float32[{0}, 100]
    %y: float32[{0}, 100] = aten.mm.default(%x, %w)
    return %y
"""

test_not_delegated = cases(
    "not-delegated",
    other_backend=reports(ONE_CALL, "never calls QnnBackend", target="qnn"),
    own_backend=is_silent(ONE_CALL, target="xnnpack"),
    both=reports(TWO_BACKENDS, "QnnBackend beside", variant="mixed", target="xnnpack"),
    no_backend=reports(CONVOLUTION, "on the CPU", target="xnnpack", medium=Medium.PTE),
    not_lowered=is_silent(CONVOLUTION, target="xnnpack"),
    backend_refuses_it=is_silent(
        edited(CONVOLUTION, ("float32", "float64")), target="xnnpack", medium=Medium.PTE
    ),
    no_target=reports(CONVOLUTION, "1 convolution", variant="slow", medium=Medium.PTE),
    meant_for_the_cpu=is_silent(CONVOLUTION, target="portable", medium=Medium.PTE),
    no_target_and_not_lowered=is_silent(CONVOLUTION),
    another_method_has_a_backend=is_silent(CONVOLUTION + ONE_CALL, medium=Medium.PTE),
    large_product=reports(
        PRODUCT.format(1000), "1 matrix product", variant="slow", medium=Medium.PTE
    ),
    small_product=is_silent(PRODUCT.format(999), medium=Medium.PTE),
)

FITS = [Port(FLOAT32, 4)]

test_delegate_io_mismatch = cases(
    "delegate-io-mismatch",
    dtype=reports(ONE_CALL, "int8 as input 0", ports=([Port(INT8, 4)], FITS)),
    size=reports(ONE_CALL, "8 elements as output 0", ports=(FITS, [Port(FLOAT32, 8)])),
    dynamic_size=is_silent(edited(ONE_CALL, ("[4]", "[s0]")), ports=(FITS, [Port(FLOAT32, 8)])),
    fits=is_silent(ONE_CALL, ports=(FITS, FITS)),
    opaque=is_silent(ONE_CALL),
)

INTEGER_CALL = edited(ONE_CALL, ("float32", "int8"))

test_missing_quant_params = cases(
    "missing-quant-params",
    no_scales=reports(INTEGER_CALL, "input 0 (int8), output 0 (int8)"),
    one_scale=reports(INTEGER_CALL, "for output 0", program={"recorded_scales": {("input", 0)}}),
    recorded=is_silent(INTEGER_CALL, program={"recorded_scales": {("input", 0), ("output", 0)}}),
    floats=is_silent(ONE_CALL),
    token_ids=is_silent(edited(ONE_CALL, ("float32", "int64"))),
    read_on_the_cpu=is_silent(
        edited(INTEGER_CALL, ("delegate(XnnpackBackend, ", "aten.neg.default(")), medium=Medium.PTE
    ),
)

EARLIER = {("generic", "forward"): [None, None, 1, None]}
AT_20_DB = {(ANY_TARGET, "forward"): Measured(Fidelity([20.0], [], "the samples", 0))}
MOVED = {
    (ANY_TARGET, "forward"): Measured(side_by_side=SideBySide([40, 3, None], "", (1, 1), None))
}

test_over_budget = cases(
    "over-budget",
    calls=reports(SPLIT, "delegate-calls of forward is 2", budgets=Budgets(delegate_calls=1)),
    operators=reports(SPLIT, "cpu-operators of forward is 1", budgets=Budgets(cpu_operators=0)),
    arena=reports(
        SPLIT, "is 64 bytes", budgets=Budgets(arena_size=63), program={"arena_bytes": 64}
    ),
    file=reports(SPLIT, "is 100 bytes", budgets=Budgets(file_size=99), file={"file_bytes": 100}),
    at_every_limit=is_silent(
        SPLIT, budgets=Budgets(100, 64, 2, 1), program={"arena_bytes": 64}, file={"file_bytes": 100}
    ),
    grew=reports(SPLIT, "from 1", budgets=Budgets(delegate_calls=Growth(0.5)), earlier=EARLIER),
    grew_as_allowed=is_silent(
        SPLIT, budgets=Budgets(delegate_calls=Growth(amount=1)), earlier=EARLIER
    ),
    nothing_to_compare=is_silent(SPLIT, budgets=Budgets(delegate_calls=Growth(0.5))),
    noisy=reports(SPLIT, "20.0 dB", budgets=Budgets(sqnr=21), measured=AT_20_DB),
    clean_enough=is_silent(SPLIT, budgets=Budgets(sqnr=20), measured=AT_20_DB),
    no_budget=is_silent(SPLIT, measured=AT_20_DB),
    moved=reports(
        SPLIT, "output 1 of forward is 3.0 dB", budgets=Budgets(agreement=4), measured=MOVED
    ),
    moved_little=is_silent(SPLIT, budgets=Budgets(agreement=3), measured=MOVED),
    retrained=is_silent(SPLIT, measured=MOVED),
    file_is_reported_once=reports(
        SPLIT + ONE_CALL, "file-size", budgets=Budgets(file_size=99), file={"file_bytes": 100}
    ),
)

AHEAD = edited(SPLIT, ("delegate(XnnpackBackend, ", "aten.sigmoid.default("))

test_delegate_split = cases(
    "delegate-split",
    kernel_between=reports(SPLIT, "1 erf on the CPU", variant="without_a_fix", target="xnnpack"),
    idle_copy_between=reports(edited(SPLIT, ("erf", "clone")), "noop-clone", target="xnnpack"),
    two_backends=is_silent(TWO_BACKENDS, target="xnnpack"),
    predicted=reports(AHEAD, "1 erf on the CPU", variant="without_a_fix", target="xnnpack"),
    all_delegated=is_silent(edited(AHEAD, ("erf", "exp")), target="xnnpack"),
    left_to_cpu_fallback=is_silent(
        edited(SPLIT, ("erf.default(%y", "mm.default(%y, %y"), ("[4]", "[4, 4]")), target="xnnpack"
    ),
)


DECODER = """
  program forward (edge)
    input %tokens: int64[1, 1]
    input %row: float32[1, 1, 2, 8]
    buffer %cache: float32[1, 64, 2, 8] = cache
    %done: float32[1] = llama.update_cache.out(%row, %cache, 0)
    return %row
"""
LENGTH = """
  program get_max_seq_len (edge)
    constant %length: int64[]
    return %length
"""
test_missing_llm_metadata = cases(
    "missing-llm-metadata",
    bare=reports(DECODER, "lacks the methods get_max_seq_len", medium=Medium.PTE),
    with_its_length=is_silent(DECODER + LENGTH, medium=Medium.PTE),
    takes_floats=is_silent(edited(DECODER, ("int64", "float32")), medium=Medium.PTE),
)
