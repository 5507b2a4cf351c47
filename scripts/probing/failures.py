"""Turns ExecuTorch's messages into the failures of a table."""

import re
from typing import Any

from edgelint_passes.forecast.lookup import precedent_for
from edgelint_passes.ir import operators
from edgelint_passes.ir.graph import Node
from edgelint_passes.targets.outcomes import NOT_CORE, NOT_EDGE, Cause, Failure, Outcome
from edgelint_passes.targets.table import Table
from probing.calls import node_of

_NO_KERNEL = (
    (r"Operator torch\._ops\.(\w+)\.(\w+)\.\w+ is not in Core ATen", "{} " + NOT_CORE),
    (r"Missing out variants: \{'(\w+)::(\w+)", "{} has no out variant"),
    (r"kernel '(\w+)::(\w+)[\w.]*' not found", "{} has no kernel"),
)
# These come of the call being all of the program, or of sizes, which a table does not keep.
_OF_THE_PROBE = re.compile(
    "model with no inputs|both as function's input and out|does not handle/bind value"
    "|To use fp16 input|Item selection is supported only|User output executorch_call_delegate"
    "|insertion point|should have the same size at axis|fake mode"
)
NO_BUILDER = "no builder"
_MOSTLY = 25  # per cent of the elements; fewer may be rounding, or ties


def failure_of(seen: dict[str, Any], node: Node, works_on_the_cpu: bool) -> Failure | None:
    """An UNKNOWN outcome stands for a failure that may be due to the data or to the probe."""
    outcome, message, title = Outcome(seen["outcome"]), seen["message"], node.operator.title
    if outcome in (Outcome.RUNS, Outcome.LOWERS) or _OF_THE_PROBE.search(message):
        return None
    for pattern, reason in _NO_KERNEL:
        if match := re.search(pattern, message):
            name = f"{match[1]}::{match[2]}"
            return Failure(outcome, Cause.KERNEL, reason.format(name), operator=name)
    cause = Cause.BACKEND if works_on_the_cpu else Cause.ARGUMENTS
    if match := re.match(r"KeyError: '(aten\.(\w+)\.\w+)'", message):
        reason = f"the partitioner has {NO_BUILDER} for {match[1]}, and crashes on it"
        return Failure(outcome, Cause.BACKEND, reason, operator=f"aten::{match[2]}")
    if outcome is not Outcome.FAILS_TO_LOWER and any(v.dtype.is_complex for v in node.inputs):
        return Failure(Outcome.UNKNOWN, cause, "")  # it may work on what the model itself makes
    steps = [operators.lookup(step["operator"]) for step in seen.get("steps", ())]
    if outcome is Outcome.WRONG_RESULTS:
        if any("random" in each.flags for each in (node.operator, *steps)):
            return None
        share = re.search(r"\((\d+)\.\d%\)", message)
        is_gross = int(share[1]) >= _MOSTLY if share else "attribute" in message
        is_sure = is_gross and len(node.outputs) == 1 and not _is_narrow(node)
        reason = f"{title} gives other results than in PyTorch with these arguments"
        return Failure(outcome if is_sure else Outcome.UNKNOWN, cause, reason)
    if not node.outputs:  # a program has to return a tensor
        return Failure(Outcome.UNKNOWN, cause, "")
    if match := re.search(r"mismatched dtypes.*?EdgeOpOverload: (\w+)\.(\w+)", message, re.DOTALL):
        name = f"{match[1]}::{match[2]}"
        return Failure(outcome, cause, f"{NOT_EDGE} {name} for these dtypes", operator=name)
    kernel = re.search(r"in operator (\w+::\w+)|\[op_(\w+)\.cpp", message)
    name = (kernel[1] or f"aten::{kernel[2]}") if kernel else ""
    subject = (
        f"the kernel of {name} refuses"
        if name
        else f"{'lowering' if outcome is Outcome.FAILS_TO_LOWER else 'the runtime'} refuses"
    )
    return Failure(outcome, cause, f"{subject} these arguments: {gist(message)}", operator=name)


def gist(message: str) -> str:
    """Its first line, without what belongs to the one call that was probed."""
    if "error occurred when running" in message:  # a pass wraps its cause
        message = re.sub(r"^(\w+)\(['\"]", r"\1: ", message.rpartition(" <- ")[2]).partition("\\n")[
            0
        ]
    if message.startswith("CalledProcessError"):
        return "flatc cannot serialize them"
    line = re.sub(r"^\[.*?\] (In function .*?\(\), )?", "", message.strip().partition("\n")[0])
    line = re.sub(r'Op "\w+" \(op_type: (\w+)\)', r"\1", line)
    line = re.sub(
        r"(Check|assert) failed \((.*)\):( |$)",
        lambda m: "" if m[3] else f"it requires {m[2]}",
        line,
    )
    line = re.split(r",? but got|, got|; | <- | \(expected|'/|\. ", line)[0]
    return line[:120].rstrip(".: ")


def _is_narrow(node: Node) -> bool:
    return any(
        value.dtype.is_float and value.dtype.bits < 32 for value in (*node.inputs, *node.outputs)
    )


def listed_failure(described: dict[str, Any], table: Table) -> Failure | None:
    """What the table says of a probed call."""
    precedent = precedent_for(node_of(described), table, lambda recipe: True)
    if precedent and "twist" in described:
        return precedent.entry.twists.get(described["twist"])
    return precedent.failure if precedent else None
