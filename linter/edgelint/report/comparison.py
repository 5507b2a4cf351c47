"""Words for what changed since an earlier version. Callers escape them."""

from collections.abc import Iterator
from textwrap import shorten

from edgelint.report import profiles, times
from edgelint.report.sentences import outcome_in_words
from edgelint.results import Comparison, Deployment, Finding, Outcome, Report
from edgelint_passes.phrases import counted, in_bytes

COLUMNS = ("outcome", "delegate calls", "CPU operators", "file", "arena", "time")
_MAX_SUBJECT = 100


def _figures(deployment: Deployment) -> list[str]:
    calls, sizes = deployment.delegate_calls, (deployment.file_bytes, deployment.arena_bytes)
    counts = ["-", "-"]
    if calls is not None:
        counts = [f"{calls:,}", f"{sum(deployment.cpu_operators.values()):,}"]
    return [
        outcome_in_words(deployment),
        *counts,
        *("-" if n is None else in_bytes(n) for n in sizes),
    ]


def cells(before: Deployment | None, after: Deployment) -> list[str]:
    """Returns a cell for each of COLUMNS. One that changed reads "old -> new"."""
    after = after.shown
    if before is None:
        return [*_figures(after), "-"]
    pairs = zip(_figures(before.shown), _figures(after), strict=True)
    figures = [new if old == new else f"{old} -> {new}" for old, new in pairs]
    return [*figures, times.compared(before.shown, after) or "-"]


def _has_changed(column: str, cell: str) -> bool:
    return cell not in ("-", times.THE_SAME) if column == "time" else "->" in cell


def changed_figures(before: Deployment, after: Deployment) -> list[tuple[str, str]]:
    named = zip(COLUMNS, cells(before, after), strict=True)
    return [(name, cell) for name, cell in named if _has_changed(name, cell)]


def _forecast_lines(comparison: Comparison) -> Iterator[str]:
    for before, after in comparison.forecasts:
        if changed := changed_figures(before, after):
            yield f"{after.program} on {after.shown.target} ({after.basis})"
            yield from (f"  {name}: {cell}" for name, cell in changed)
            if after.side_by_side:
                yield f"  outputs: {profiles.agreement(after.side_by_side)}"


def finding_changes(outcome: Outcome) -> list[tuple[Finding, str]]:
    assert outcome.comparison
    counts = outcome.comparison.counts
    changes = [(finding, f"{change:+5} {name_of(finding)}") for finding, change in counts]
    listed = {finding.fingerprint for finding, _ in counts}
    grown = (finding for finding in outcome.new_findings if finding.fingerprint not in listed)
    return changes + [(finding, f"grown {name_of(finding)}") for finding in grown]


def diff_lines(outcome: Outcome) -> list[str]:
    comparison = outcome.comparison
    assert comparison
    counts = [f"  {text}" for _, text in finding_changes(outcome)]
    lines = list(_forecast_lines(comparison))
    lines += [line for line in comparison.changes if line not in lines]
    return [*lines, "findings", *counts] if counts else lines


def name_of(finding: Finding) -> str:
    line = finding.source or finding.recorded
    place = f" at {line.path}:{line.line}" if line else ""
    what = shorten(finding.message.partition(" (")[0], _MAX_SUBJECT, placeholder="...")
    return f"{finding.severity}[{finding.rule}]{place}: {what}"


def status_of(comparison: Comparison) -> str:
    if comparison.status == "renamed":
        return f"renamed from {comparison.old_path}"
    has_other_settings = comparison.status == "unchanged" and comparison.is_news
    return "unchanged, with other settings" if has_other_settings else comparison.status


def since_lines(outcome: Outcome) -> list[str]:
    comparison = outcome.comparison
    if comparison is None:
        return []
    head = f"Since {comparison.base}, {outcome.path} is {status_of(comparison)}"
    lines = diff_lines(outcome) if comparison.is_news and comparison.status != "added" else []
    return [head + (":" if lines else "."), *(f"  {line}" for line in lines)]


def deleted_lines(report: Report) -> list[str]:
    return [f"Since {base}, {path} is deleted." for path, base in report.deleted]


def summary_of(outcome: Outcome) -> str:
    """Counts the findings that are new, grown and gone, as one phrase."""
    counts = {kind: sum(n.change == kind for n in outcome.findings) for kind in ("new", "grown")}
    counts["gone"] = len(outcome.comparison.gone) if outcome.comparison else 0
    text = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "no change"
    moved = sum(finding.amount for finding in outcome.findings if finding.rule == "moved-scale")
    return f"{text}; {counted(moved, 'scale')} moved far" if moved else text


def table_of_changes(report: Report) -> list[list[str]]:
    """A header, and a row for each changed model and target. Empty if none changed."""
    rows = []
    for outcome in report.outcomes:
        comparison = outcome.comparison
        if comparison is None or not comparison.is_news:
            continue
        earlier = {after[:2]: before for before, after in comparison.forecasts}
        for deployment in outcome.deployments:
            name = outcome.with_method(outcome.path, deployment)
            figures = cells(earlier.get(deployment[:2]), deployment)
            status = status_of(comparison)
            rows.append([name, status, deployment.shown.target, *figures, summary_of(outcome)])
    rows += [[path, "deleted", *["-"] * (len(COLUMNS) + 2)] for path, _ in report.deleted]
    return [["model", "change", "target", *COLUMNS, "findings"], *rows] if rows else []
