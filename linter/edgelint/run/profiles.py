"""Gets the profile of a method: by running it here, or from the ETDump that a device wrote."""

from collections.abc import Mapping, Sequence

from edgelint.errors import ModelError, describe
from edgelint.formats.etdump import Call, mismatch, profile_of, read_dump
from edgelint.results import Runnable
from edgelint.worker.client import Worker
from edgelint_passes.ir import Medium, Model, Program
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import ANY_TARGET, Measured
from edgelint_passes.targets.catalogue import target_of


def with_a_profile(
    found: Measured,
    runnable: Runnable,
    earlier: Runnable | None,
    origins: Mapping[int, Sequence[str]] | None,
    worker: Worker,
) -> tuple[Measured, str | None]:
    """Adds what running it shows, and says what could not be run.

    `origins` names the nodes of each instruction, where the .pte was just lowered from a program.
    """
    try:
        profile = worker.profile(runnable)
    except ModelError as error:
        return found, f"was not profiled: {error}; --profile-from reads a device's ETDump"
    if origins is not None:
        ran = [step._replace(nodes=origins.get(step.number, ())) for step in profile.instructions]
        profile = profile._replace(instructions=ran)
    found = found._replace(profile=profile)
    try:
        return found._replace(
            side_by_side=earlier and worker.run_side_by_side(earlier, runnable)
        ), None
    except ModelError as error:
        return found, f"was not run beside its base version: {error}"


def from_a_dump(path: str, model: Model) -> tuple[dict[tuple[str, str], Measured], list[str]]:
    """The profile of each method that the dump has calls of, and notices."""
    if model.medium is not Medium.PTE:
        raise ModelError("--profile-from needs the .pte that the device ran, and this is none")
    try:
        dump = read_dump(path)
    except (ModelError, OSError) as error:
        raise ModelError(f"cannot use {path}: {describe(error)}") from None
    if not dump.calls:
        advice = "build the runtime with EXECUTORCH_ENABLE_EVENT_TRACER, and call a method"
        raise ModelError(f"{path} has no times of instructions; {advice}")
    methods = [method for method in model.programs if not method.is_getter] or model.programs
    by_method, notices = dict[Program, list[Call]](), dict[str, None]()
    for call in dump.calls:
        if fitting := [method for method in methods if not mismatch(call, method)]:
            by_method.setdefault(fitting[0], []).append(call)
        if fitting[1:]:
            names = " and ".join(method.name for method in fitting)
            notices[f"{path} does not tell {names} apart, so its times are shown for the first"] = (
                None
            )
    if not by_method:
        raise ModelError(
            f"{path} is a dump of another model: {mismatch(dump.calls[0], methods[0])}"
        )
    target = target_of(model)
    counts_cycles = bool(target and target.is_integer_only and not target.runs_on_the_host)
    measured = {}
    for method, calls in by_method.items():
        profile = profile_of(calls, method)._replace(dump=path, counts_cycles=counts_cycles)
        loading = dump.load_ticks[0] if len(dump.load_ticks) == 1 and not counts_cycles else None
        profile = profile._replace(load_nanoseconds=loading, tried=counted(len(calls), "call"))
        measured[ANY_TARGET, method.name] = Measured(profile=profile)
    return measured, list(notices)
