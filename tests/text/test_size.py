import math

from edgelint_passes.engine.walk import Engine
from edgelint_passes.ir import Medium
from edgelint_passes.ir.model import DuplicateWeights, External
from edgelint_passes.rules.catalogue import RULES
from edgelint_passes.rules.options import Options
from textual import (
    becomes,
    cases,
    dequantize,
    edited,
    firing,
    is_silent,
    model_of,
    quantize,
    reports,
)

TIED = """
    parameter %table: float32[256, 16] = table
    parameter %head: float32[256, 16] = head
    input %ids: int64[3]
    %rows: float32[3, 16] = aten.embedding.default(%table, %ids)
    %z: float32[3, 256] = aten.linear.default(%rows, %table)
    return %z
"""
UNTIED = edited(TIED, ("%rows, %table", "%rows, %head"))
DUPLICATES = DuplicateWeights(["table", "head"], 2**14)


@firing
def shares_one_copy_in_a_pte(rule):
    model = model_of(UNTIED, medium=Medium.PTE)
    (program,) = model.programs
    model.duplicate_weights = [DUPLICATES._replace(movable=program.state)]
    assert Engine(model, [RULES[rule]], Options()).fix(lambda match: True) == []
    assert program.pte.merged == [program.state]


test_duplicate_weight = cases(
    "duplicate-weight",
    same_bytes=reports(
        UNTIED, "table is stored again as head", file={"duplicate_weights": [DUPLICATES]}
    ),
    other_bytes=is_silent(UNTIED, target="xnnpack"),
    in_a_pte=shares_one_copy_in_a_pte,
    tied=reports(TIED, "the CPU and the delegate", variant="ahead", target="xnnpack"),
    tied_and_small=is_silent(edited(TIED, ("256", "255")), target="xnnpack"),
    tied_on_the_cpu=is_silent(TIED, target="portable"),
)

FLOAT_TABLE = f"""
    parameter %table: float32[16384, 16] = table
    buffer %w: int8[64, 16] = weight
    input %ids: int64[3]
    %rows: float32[3, 16] = aten.embedding.default(%table, %ids)
    %q: int8[3, 16] = {quantize("%rows")}
    %x: float32[3, 16] = {dequantize("%q")}
    %weight: float32[64, 16] = {dequantize("%w")}
    %z: float32[3, 64] = aten.linear.default(%x, %weight)
    return %z
"""

test_float_weights = cases(
    "float-weights",
    table=reports(FLOAT_TABLE, "embeddings in floats"),
    under_a_mebibyte=is_silent(edited(FLOAT_TABLE, ("16384", "16383"))),
    under_a_fifth=is_silent(edited(FLOAT_TABLE, ("64, 16", "400000, 16"), ("3, 64", "3, 400000"))),
    not_quantized=is_silent(edited(UNTIED, ("256", "16384"))),
)

OTHER_METHOD = """
    program decode (ATen)
    parameter %head: float32[256, 16] = head
    %z: float32[256, 16] = aten.sin.default(%head)
    return %z
"""

test_unused_weight = cases(
    "unused-weight",
    unread=reports(TIED, "nothing reads head"),
    in_a_pte=becomes(
        TIED, edited(TIED, ("parameter %head: float32[256, 16] = head", "")), medium=Medium.PTE
    ),
    left_by_the_quantizer=reports(
        "parameter %old: float32[256, 16] = old"
        + edited(FLOAT_TABLE, ("64, 16", "256, 16"), ("3, 64", "3, 256")),
        "the quantizer left 1 float weight",
    ),
    read=is_silent(UNTIED),
    small=is_silent(edited(TIED, ("256", "255"))),
    another_method_reads_it=is_silent(TIED + OTHER_METHOD),
)

WIDE = """
    input %x: float32[1]
    %y: float32[{0}] = aten.repeat.default(%x, repeats=[{0}])
    return %y
"""

test_large_arena = cases(
    "large-arena",
    at_the_limit=reports(WIDE.format(2**26), "the arena of forward", target="portable"),
    under_the_limit=is_silent(WIDE.format(2**26 - 1024), target="portable"),
)

BIAS = """
    parameter %bias: float32[2] = bias
    input %x: float32[2]
    %y: float32[2] = aten.add.Tensor(%x, %bias)
    return %y
"""
MASK = edited(BIAS, ("parameter", "buffer"))

test_non_finite_weight = cases(
    "non-finite-weight",
    nan=reports(BIAS, "bias holds 1 NaN", elements={"bias": [1, math.nan]}),
    finite=is_silent(BIAS, elements={"bias": [1, 3e38]}),
    negative_infinity=reports(BIAS, "1 infinite", elements={"bias": [1, -math.inf]}),
    mask=is_silent(MASK, elements={"bias": [1, -math.inf]}),
    positive_infinity=reports(MASK, "1 infinite", elements={"bias": [1, math.inf]}),
    integers=is_silent(edited(BIAS, ("float32", "int8")), elements={"bias": [127, -1]}),
    written_in_the_source=is_silent(
        edited(MASK, ("= bias", "= lifted_tensor_0")), elements={"bias": [1, math.nan]}
    ),
)


def beside(files, faults=()):
    return {"external": External(frozenset(["weight"]), files, 8, faults)}


test_external_weights = cases(
    "external-weights",
    all_there=reports(BIAS, "from model.ptd", variant="present", file=beside(["model.ptd"])),
    no_file=reports(BIAS, "none is beside it", variant="absent", file=beside([])),
    mismatch=reports(BIAS, "bias differs", file=beside(["model.ptd"], ["bias differs"])),
    self_contained=is_silent(BIAS),
)
