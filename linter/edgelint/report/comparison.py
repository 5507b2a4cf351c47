"""Words for what changed since an earlier version. Callers escape them."""

from collections.abc import Iterator

from edgelint.report import times
from edgelint.results import Comparison, Deployment, Finding, Outcome, Report
from edgelint_passes.wording import counted, in_bytes

COLUMNS = ("outcome", "delegate calls", "CPU operators", "file", "arena", "time")


def _figures(deployment: Deployment) -> list[str]:
    calls, sizes = deployment.delegate_calls, (deployment.file_bytes, deployment.arena_bytes)
    counts = (
        ["-", "-"]
        if calls is None
        else [f"{calls:,}", f"{sum(deployment.cpu_operators.values()):,}"]
    )
    return [deployment.outcome, *counts, *("-" if n is None else in_bytes(n) for n in sizes)]


def cells(before: Deployment | None, after: Deployment) -> list[str]:
    """One for each of the columns. Those that changed have an arrow."""
    after = after.shown
    if before is None:
        return [*_figures(after), "-"]
    pairs = zip(_figures(before.shown), _figures(after), strict=True)
    return [
        *(new if old == new else f"{old} -> {new}" for old, new in pairs),
        times.compared(before.shown, after) or "-",
    ]


def _has_changed(column: str, cell: str) -> bool:
    return cell not in ("-", times.THE_SAME) if column == "time" else "->" in cell


def _forecast_lines(comparison: Comparison) -> Iterator[str]:
    for before, after in comparison.forecasts:
        named = zip(COLUMNS, cells(before, after), strict=True)
        if changed := [f"  {name}: {cell}" for name, cell in named if _has_changed(name, cell)]:
            yield f"{after.program} on {after.shown.target} ({after.basis})"
            yield from changed


def diff_lines(outcome: Outcome) -> list[str]:
    comparison = outcome.comparison
    assert comparison
    counts = [f"  {change:+5} {name_of(finding)}" for finding, change in comparison.counts]
    listed = {finding.fingerprint for finding, _ in comparison.counts}
    counts += [
        f"  grown {name_of(each)}: {each.message}"
        for each in outcome.news
        if each.fingerprint not in listed
    ]
    return [
        *_forecast_lines(comparison),
        *comparison.changes,
        *(["findings", *counts] if counts else []),
    ]


def name_of(finding: Finding) -> str:
    line = finding.source or finding.recorded
    return f"{finding.severity}[{finding.rule}]" + (f" at {line.path}:{line.line}" if line else "")


def status_of(comparison: Comparison) -> str:
    return (
        f"renamed from {comparison.old_path}"
        if comparison.status == "renamed"
        else comparison.status
    )


def since_lines(outcome: Outcome) -> list[str]:
    comparison = outcome.comparison
    if comparison is None:
        return []
    head = f"Since {comparison.base}, {outcome.path} is {status_of(comparison)}"
    lines = [] if comparison.status in ("added", "unchanged") else diff_lines(outcome)
    return [head + (":" if lines else "."), *(f"  {line}" for line in lines)]


def table_of_changes(report: Report) -> list[list[str]]:
    """A header, and a row for each changed model and target. Empty if none changed."""
    rows = []
    for outcome in report.outcomes:
        comparison = outcome.comparison
        if comparison is None or comparison.status == "unchanged":
            continue
        counts = {
            kind: sum(each.change == kind for each in outcome.findings) for kind in ("new", "grown")
        }
        counts["gone"] = len(comparison.gone)
        findings = (
            ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "no change"
        )
        if moved := sum(each.amount for each in outcome.findings if each.rule == "moved-scale"):
            findings += f"; {counted(moved, 'scale')} moved far"
        earlier = {after[:2]: before for before, after in comparison.forecasts}
        for each in outcome.deployments:
            name = outcome.path + (f" ({each.program})" if outcome.has_several_programs else "")
            figures = cells(earlier.get(each[:2]), each)
            rows.append([name, status_of(comparison), each.shown.target, *figures, findings])
    return [["model", "change", "target", *COLUMNS, "findings"], *rows] if rows else []
