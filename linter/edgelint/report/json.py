"""The report for a program. These classes are its schema: fields are added, and never removed."""

import msgspec

from edgelint import results
from edgelint.report.escapes import json_text
from edgelint.report.profiles import shares_by
from edgelint_passes.analysis import signatures
from edgelint_passes.forecast import needs
from edgelint_passes.rules import options

VERSION = 1


class Place(msgspec.Struct):
    path: str
    line: int


class RecordedLine(Place):
    text: str


class Fix(msgspec.Struct, omit_defaults=True):
    safety: str
    changes: str | None = None


class Entry(msgspec.Struct):
    """One of `findings`."""

    rule: str
    severity: str
    path: str
    message: str
    cost: str
    help: str
    nodes: list[str]
    modules: list[str]
    programs: list[str]
    count: int
    source: Place | None
    recorded: RecordedLine | None
    fix: Fix | None
    fingerprint: str
    targets: list[str]
    time_share: float | None
    change: str | None


class Error(msgspec.Struct):
    path: str
    message: str


class Verification(msgspec.Struct):
    outcome: str
    detail: str
    outputs_compared: int


class LayerLoss(msgspec.Struct):
    node: str
    operator: str
    module: str
    sqnr_db: float
    loss_db: float


class Timing(msgspec.Struct):
    shape: list[int]
    milliseconds: float


class Port(msgspec.Struct):
    dtype: str
    shape: list[int | None] | None
    bounds: list[int | None] | None
    layout: str | None
    scale: float | None
    zero_point: int | None


class Needs(msgspec.Struct):
    backends: list[str]
    kernel_libraries: list[str]
    kernels: list[str]
    oldest_release: str | None


class NodeTime(msgspec.Struct):
    node: str
    operator: str
    backend: str | None
    module: str
    source: Place | None
    share: float


class LineTime(Place):
    share: float


class Profile(msgspec.Struct):
    inputs: str
    shapes: list[list[int]]
    etdump: str | None
    load_milliseconds: float | None
    peak_memory_bytes: int | None
    nodes: list[NodeTime]
    modules: dict[str, float]
    lines: list[LineTime]


class SideBySide(msgspec.Struct):
    inputs: str
    milliseconds_before: float
    milliseconds_after: float
    speedup: float | None
    agreement_db: list[float | None]


class Forecast(msgspec.Struct):
    target: str
    program: str
    basis: str
    outcome: str
    delegate_calls: int | None
    cpu_operators: dict[str, int]
    file_bytes: int | None
    arena_bytes: int | None
    executorch: str | None
    milliseconds: float | None
    recipe: str | None
    delegate_scratch_bytes: int | None
    unknown: str | None
    timings: list[Timing]
    sqnr_db: list[float | None] | None
    layer_losses: list[LayerLoss] | None
    inputs: list[Port]
    outputs: list[Port]
    needs: Needs | None
    method_pool_bytes: int | None
    delegate_persistent_bytes: int | None
    delegate_workspace_bytes: int | None
    time_basis: str | None
    time_shares: dict[str, float] | None
    time_shares_basis: str | None
    timed_shapes: list[list[int]] | None
    sqnr_basis: str | None
    profile: Profile | None
    side_by_side: SideBySide | None


class Comparison(msgspec.Struct):
    base: str
    status: str
    old_path: str | None
    is_worse: bool
    forecasts: list[Forecast]  # of the earlier version
    changes: list[str]
    gone: list[Entry]


class Relowering(msgspec.Struct):
    target: str
    executorch: str
    milliseconds_before: float | None
    milliseconds_after: float | None
    speedup: float | None
    shape: list[int] | None
    new_backends: list[str]
    new_kernels: list[str]


class Model(msgspec.Struct):
    path: str
    fixed: dict[str, int]
    verification: Verification | None
    remarks: list[str]
    forecasts: list[Forecast]
    forecasts_before_fix: list[Forecast]
    forecasts_after_fix: list[Forecast]
    comparison: Comparison | None
    relowered: Relowering | None


class Silence(msgspec.Struct):
    where: str
    what: str


class Document(msgspec.Struct):
    version: int
    findings: list[Entry]
    errors: list[Error]
    models: list[Model]
    unused_silences: list[Silence]
    deleted: list[str]


def render(report: results.Report) -> str:
    document = Document(
        VERSION,
        findings=list(map(_entry, report.findings)),
        errors=[Error(problem.path, problem.message) for problem in report.problems],
        models=[_model(outcome) for outcome in report.outcomes if outcome.was_checked],
        unused_silences=[Silence(where, what) for where, what in report.unused_silences],
        deleted=[model.path for model in report.deleted],
    )
    return json_text(msgspec.to_builtins(document))


def _entry(finding: results.Finding) -> Entry:
    source, recorded, fix = finding.source, finding.recorded, finding.fix
    return Entry(
        rule=finding.rule,
        severity=finding.severity,
        path=finding.path,
        message=finding.message,
        cost=finding.cost,
        help=finding.help,
        nodes=list(finding.nodes),
        modules=list(finding.modules),
        programs=list(finding.programs),
        count=finding.count,
        source=Place(source.path, source.line) if source else None,
        recorded=RecordedLine(recorded.path, recorded.line, recorded.text) if recorded else None,
        fix=Fix(fix.safety, fix.changes) if fix else None,
        fingerprint=finding.fingerprint,
        targets=list(finding.targets),
        time_share=finding.time_share,
        change=finding.change,
    )


def _model(outcome: results.Outcome) -> Model:
    done = outcome.relowered
    verdict = outcome.verification or (done.verification if done else None)
    return Model(
        path=outcome.path,
        fixed=outcome.all_fixed,
        verification=Verification(*verdict) if verdict else None,
        remarks=outcome.notices,
        forecasts=list(map(_forecast, outcome.deployments)),
        forecasts_before_fix=list(map(_forecast, outcome.before)),
        forecasts_after_fix=list(map(_forecast, outcome.after)),
        comparison=_comparison(outcome.comparison) if outcome.comparison else None,
        relowered=_relowering(done) if done else None,
    )


def _relowering(done: results.Relowered) -> Relowering:
    before, after = (round(n, 3) for n in done.milliseconds) if done.milliseconds else (None, None)
    return Relowering(
        target=done.target,
        executorch=done.release,
        milliseconds_before=before,
        milliseconds_after=after,
        speedup=done.speedup and round(done.speedup, 2),
        shape=list(done.shape) or None,
        new_backends=list(done.new_backends),
        new_kernels=list(done.new_kernels),
    )


def _comparison(comparison: results.Comparison) -> Comparison:
    return Comparison(
        base=comparison.base,
        status=comparison.status,
        old_path=comparison.old_path,
        is_worse=comparison.is_worse,
        forecasts=[_forecast(before) for before, _ in comparison.forecasts],
        changes=list(comparison.changes),
        gone=list(map(_entry, comparison.gone)),
    )


def _forecast(deployment: results.Deployment) -> Forecast:
    fidelity, shares, both = deployment.fidelity, deployment.time_shares, deployment.side_by_side
    inputs, outputs = (list(map(_port, side)) for side in deployment.signature or ((), ()))
    return Forecast(
        target=deployment.target,
        program=deployment.program,
        basis=deployment.basis,
        outcome=deployment.outcome,
        delegate_calls=deployment.delegate_calls,
        cpu_operators=dict(deployment.cpu_operators),
        file_bytes=deployment.file_bytes,
        arena_bytes=deployment.arena_bytes,
        executorch=deployment.release,
        milliseconds=deployment.milliseconds and round(deployment.milliseconds, 3),
        recipe=deployment.recipe,
        delegate_scratch_bytes=deployment.delegate_scratch_bytes,
        unknown=deployment.unknown,
        timings=[Timing(list(shape), round(time, 3)) for shape, time in deployment.timings],
        sqnr_db=fidelity and list(fidelity.outputs),
        layer_losses=fidelity and [LayerLoss(*layer) for layer in fidelity.layers],
        inputs=inputs,
        outputs=outputs,
        needs=deployment.needs and needs_entry(deployment.needs),
        method_pool_bytes=deployment.method_pool_bytes,
        delegate_persistent_bytes=deployment.delegate_persistent_bytes,
        delegate_workspace_bytes=deployment.delegate_workspace_bytes,
        time_basis=_basis(deployment.is_measured) if deployment.milliseconds or shares else None,
        time_shares={name: round(share, 6) for name, share in shares.items()} or None,
        time_shares_basis=_basis(bool(deployment.node_times)) if shares else None,
        timed_shapes=list(map(list, deployment.timed_shapes)) or None,
        sqnr_basis=fidelity and ("runtime" if fidelity.in_torch else "torch"),
        profile=_profile(deployment),
        side_by_side=both and _side_by_side(both),
    )


def _basis(is_measured: bool) -> str:
    return "measured" if is_measured else "estimated"


def _profile(deployment: results.Deployment) -> Profile | None:
    profile, times = deployment.profile, deployment.node_times
    if profile is None:
        return None
    places = [time.source and Place(*time.source[:2]) for time in times]
    lines = shares_by(times, lambda time: time.source)
    return Profile(
        inputs=profile.tried,
        shapes=list(map(list, profile.shapes)),
        etdump=profile.dump,
        load_milliseconds=profile.load_nanoseconds and round(profile.load_nanoseconds / 1e6, 3),
        peak_memory_bytes=profile.peak_bytes,
        nodes=[
            NodeTime(
                time.node, time.operator, time.backend, time.module, place, round(time.share, 6)
            )
            for time, place in zip(times, places, strict=True)
        ],
        modules={
            name: round(n, 6) for name, n in shares_by(times, lambda time: time.module).items()
        },
        lines=[LineTime(line.path, line.line, round(n, 6)) for line, n in lines.items() if line],
    )


def _side_by_side(both: options.SideBySide) -> SideBySide:
    before, after = (round(time, 4) for time in both.milliseconds)
    speedup = both.speedup and round(both.speedup, 3)
    return SideBySide(both.tried, before, after, speedup, list(both.decibels))


def _port(port: signatures.Port) -> Port:
    shape, bounds = (None if sizes is None else list(sizes) for sizes in (port.shape, port.bounds))
    return Port(port.dtype, shape, bounds, port.layout, port.scale, port.zero_point)


def needs_entry(found: needs.Needs) -> Needs:
    release = found.oldest_release and str(found.oldest_release)
    return Needs(found.backends, found.libraries, list(found.kernels), release)
