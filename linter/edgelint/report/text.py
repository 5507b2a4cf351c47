"""The report for a person at a terminal."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from click import style

from edgelint.report.escaping import printable
from edgelint.report.wording import tally, what_was_done
from edgelint.results import Finding, Report

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_LONG_REPORT = 12  # findings in one model, beyond which a note gets a single line


def render(report: Report) -> str:
    lines: list[str] = []
    for outcome in report.outcomes:
        is_long = len(outcome.findings) > _LONG_REPORT
        # Neighbours with one cost and remedy are told them once.
        for footer, run in groupby(outcome.findings, lambda each: (each.cost, each.help)):
            for finding in run:
                lines += (
                    [_brief(finding)] if is_long and finding.severity == "note" else _full(finding)
                )
            lines += [*(f"{_gutter('=')} {printable(text)}" for text in footer), ""]
        lines += map(printable, what_was_done(outcome))
    if any(outcome.was_checked for outcome in report.outcomes):
        lines.append(tally(report))
    return "".join(f"{line}\n" for line in lines)


def render_statistics(report: Report) -> str:
    counts: Counter[tuple[str, str, str]] = Counter()
    for finding in report.findings:
        fix = f"{finding.fix.safety} fix" if finding.fix else ""
        counts[finding.rule, finding.severity, fix] += finding.count
    rows = [
        f"{n:6}  {rule:24} {severity:8} {fix}".rstrip()
        for (rule, severity, fix), n in counts.most_common()
    ]
    rows += [printable(line) for outcome in report.outcomes for line in what_was_done(outcome)]
    return "".join(f"{row}\n" for row in [*rows, tally(report)])


def _label(finding: Finding) -> str:
    return style(f"{finding.severity}[{finding.rule}]", fg=_COLOURS[finding.severity], bold=True)


def _brief(finding: Finding) -> str:
    line = finding.source or finding.recorded
    place = f"{line.path}:{line.line}" if line else finding.path
    return f"{_label(finding)}: {printable(f'{finding.message}, at {place}')}"


def _full(finding: Finding) -> Iterator[str]:
    yield f"{_label(finding)}: {style(printable(finding.message), bold=True)}"
    place, line = finding.path, finding.source or finding.recorded
    if finding.source:
        place = f"{finding.source.path}:{finding.source.line}, in {place}"
    elif line:
        place += f", exported from {line.path}:{line.line}"
    elif finding.nodes:
        place += f", at {finding.nodes[0]}"
    yield f"{_gutter('-->')} {printable(place)}"
    if line and line.text:
        yield f"{_gutter(f'{line.line} |')} {printable(line.text)}"


def _gutter(mark: str) -> str:
    return style(mark.rjust(6), fg="blue", bold=True)
