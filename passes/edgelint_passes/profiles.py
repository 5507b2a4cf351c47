"""What each finding costs on each target. Data only: targets.py interprets it.

A key is a rule, or `rule:variant`. A rule is off for a target that it has no cost for.
tests/lowering/test_profiles.py proves the portable, xnnpack and ethos-u columns.
"""

from typing import NamedTuple

from edgelint_passes.findings import Severity


class Target(NamedTuple):
    backend: str | None  # the id of its delegate in a lowered model
    evidence: str  # for which release of ExecuTorch its costs hold, and how that is known


MEASURED = "measured on ExecuTorch 1.4.1"
READ = "read from ExecuTorch's source at cff6f4dd, not run"

TARGETS = {
    "generic": Target(None, "derived from the others"),
    "portable": Target(None, MEASURED),
    "xnnpack": Target("XnnpackBackend", MEASURED),
    "qnn": Target("QnnBackend", READ),
    "ethos-u": Target("EthosUBackend", MEASURED),
    "vulkan": Target("VulkanBackend", READ),
    "coreml": Target("CoreMLBackend", READ),
}


class Cost(NamedTuple):
    severity: Severity
    sentence: str
    releases: str | None = None  # of ExecuTorch, where narrower than the target's own evidence


def note(sentence: str, releases: str | None = None) -> Cost:
    return Cost(Severity.NOTE, sentence, releases)


def warning(sentence: str, releases: str | None = None) -> Cost:
    return Cost(Severity.WARNING, sentence, releases)


def error(sentence: str, releases: str | None = None) -> Cost:
    return Cost(Severity.ERROR, sentence, releases)


WORST = note("the worst of the other targets")
FREE = note("lowering removes it")
ABSORBED = note("the delegate absorbs it")
COPIES = warning("each one is a kernel that copies the tensor")
KERNEL = warning("each one is a kernel")
SPLITS = warning("each one runs on the CPU and splits the delegate")
KEPT = warning("each one stays in the delegate as an operator")
LEFT_ON_CPU = warning("lowering left it on the CPU, where it runs on every call")


def on(**costs: Cost) -> dict[str, Cost]:
    return {target.replace("_", "-"): cost for target, cost in costs.items()}


def everywhere(usual: Cost, **exceptions: Cost | None) -> dict[str, Cost]:
    costs = dict.fromkeys(TARGETS, usual) | {"generic": WORST}
    chosen = costs | {target.replace("_", "-"): cost for target, cost in exceptions.items()}
    return {target: cost for target, cost in chosen.items() if cost}


def _with_a_backend(cost: Cost) -> dict[str, Cost]:
    return {name: cost for name, target in TARGETS.items() if target.backend}


_FAILS_TO_LOAD = error("the method fails to load on the device", "1.4")
_NARROWED = warning("the backend narrows it to 32 bits without a check, or leaves it to the CPU")
_STRANDED = warning("the product and its neighbours are not delegated as integer operators")

COSTS: dict[str, dict[str, Cost]] = {
    "noop-cast": everywhere(
        FREE, ethos_u=note("lowering removes it, but its quantizer adds a rescale")
    ),
    "cast-chain": everywhere(KEPT, portable=KERNEL, xnnpack=SPLITS, qnn=FREE, coreml=FREE),
    "lossy-cast-chain": on(qnn=error("lowering merges the two casts, so the results differ")),
    "int64-cast": on(
        qnn=_NARROWED,
        ethos_u=warning("it and its readers run on the CPU, unless the quantizer narrows them"),
        vulkan=_NARROWED,
        coreml=_NARROWED,
    ),
    "noop-clone": everywhere(FREE, portable=COPIES),
    "noop-clone:integer": everywhere(FREE, portable=COPIES, xnnpack=SPLITS),
    "noop-alias": everywhere(FREE, portable=COPIES, xnnpack=SPLITS),
    "noop-alias:dropout": everywhere(FREE, portable=COPIES),
    "noop-shape:expand": everywhere(FREE, portable=COPIES, xnnpack=SPLITS),
    "noop-shape:repeat": everywhere(
        FREE, portable=COPIES, xnnpack=SPLITS, ethos_u=KEPT, vulkan=KEPT
    ),
    "noop-shape:slice": everywhere(FREE),
    "noop-shape:view": everywhere(FREE),
    "leftover-assert": everywhere(FREE),
    "unfused-pad-maxpool": everywhere(
        KEPT,
        portable=warning("the pad is a kernel that copies the tensor"),
        xnnpack=warning("the pad copies the tensor, and one of -inf fails to serialize", "1.4"),
        qnn=None,
    ),
    "padded-maxpool": on(
        qnn=note("the backend pads with zero, and lowering makes up for that", "1.1 and later")
    ),
    "matmul-qdq-layout": on(
        generic=note("ethos-u and qnn need them moved and xnnpack does not: pass --target"),
        ethos_u=_STRANDED,
        qnn=_STRANDED,
    ),
    "float-io": everywhere(
        note("the caller's buffer is float, and is converted on every call"),
        generic=note("it is converted on every call, which matters most with --target ethos-u"),
        ethos_u=warning("each conversion is a float kernel on the microcontroller"),
    ),
    "softmax-guard": everywhere(
        warning("it is six kernels over tensors as large as the scores"),
        xnnpack=warning("it is six kernels over tensors as large as the scores, and a split"),
    ),
    "softmax-guard:ahead": everywhere(
        note("the guard is six kernels over tensors as large as the scores")
    ),
    "softmax-guard:needed": everywhere(
        note("the guard is six kernels over tensors as large as the scores")
    ),
    "view-chain": everywhere(note("lowering turns a static view into no kernel")),
    "permute-chain": everywhere(ABSORBED, portable=COPIES),
    "qdq-round-trip": everywhere(ABSORBED, portable=warning("each pair is two kernels")),
    "identity-arithmetic": everywhere(ABSORBED, portable=KERNEL),
    "identity-arithmetic:scalar": everywhere(
        ABSORBED, portable=KERNEL, xnnpack=SPLITS, ethos_u=KEPT
    ),
    "scalar-multiply": on(xnnpack=SPLITS),
    "inner-unsqueeze": on(xnnpack=SPLITS),
    "repeated-computation": everywhere(ABSORBED, portable=KERNEL, xnnpack=KERNEL),
    "constant-computation": everywhere(
        note("it runs on every call, unless lowering computes it ahead")
    ),
    "delegate-split": everywhere(
        warning("each split is one more delegate call, and a trip through the arena")
    ),
    "delegate-split:stuck": everywhere(
        note("each split is one more delegate call, and a trip through the arena")
    ),
    "not-delegated": _with_a_backend(warning("the model does not run where it is meant to")),
    "not-delegated:mixed": _with_a_backend(
        note("the model loads only where both backends are present")
    ),
    "delegate-io-mismatch": everywhere(
        error("the delegate reads or writes its buffer as something else")
    ),
    "missing-quant-params": everywhere(note("the app has to get the scales from somewhere else")),
    "over-budget": everywhere(error("the configuration sets this limit")),
    "training-mode:dropout": everywhere(error("the results change at random from call to call")),
    "training-mode:batch-norm": everywhere(error("to_executorch fails, for want of a kernel")),
    "unbounded-dynamic-dim:input": everywhere(
        error("the runtime rejects any input larger than the sample")
    ),
    "unbounded-dynamic-dim:data": everywhere(error("to_executorch fails to plan its memory")),
    "lost-buffer-state": everywhere(
        error("the .pte does not hold its contents, so results are wrong")
    ),
    "missing-kernel": everywhere(
        note("the method fails to load, unless the backend takes the operator"),
        generic=note(
            "the method fails to load, unless a backend takes the operator: pass --target"
        ),
        portable=_FAILS_TO_LOAD,
        xnnpack=_FAILS_TO_LOAD,
    ),
    "missing-kernel:left": everywhere(_FAILS_TO_LOAD),
    "unloadable-edge-archive": everywhere(
        error("neither torch.export.load nor exir.load can load it")
    ),
    "repacked-archive": everywhere(error("torch.export.load fails on it")),
    "unsupported-maxpool": on(
        xnnpack=SPLITS, ethos_u=warning("it runs on the CPU, as a float kernel")
    ),
    "unsupported-maxpool:crash": on(xnnpack=error("lowering crashes", "1.4")),
    "float-island": on(
        ethos_u=error("it cuts the delegate in two, and needs a float kernel on the CPU")
    ),
}

# Whatever the table says that lowering does with these, one that it left behind is paid for.
PAID_IF_LEFT = frozenset(
    (
        *("noop-cast", "cast-chain", "noop-clone", "noop-alias", "noop-shape", "view-chain"),
        *("permute-chain", "qdq-round-trip", "identity-arithmetic", "repeated-computation"),
        "constant-computation",
    )
)
