"""The report for a person at a terminal."""

from collections import Counter
from collections.abc import Iterator

from click import style

from edgelint.report.escaping import printable
from edgelint.report.wording import tally, what_was_done
from edgelint.results import Finding, Report

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def render(report: Report) -> str:
    lines: list[str] = []
    for outcome in report.outcomes:
        previous = None
        for finding in outcome.findings:
            repeats = previous and (previous.rule, previous.cost, previous.help) == (
                finding.rule,
                finding.cost,
                finding.help,
            )
            # One rule's findings share their cost and remedy, which close the run of them.
            footer = _footer(finding)
            lines[len(lines) - len(footer) * bool(repeats) :] = [*_heading(finding), *footer]
            previous = finding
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


def _heading(finding: Finding) -> Iterator[str]:
    label = style(f"{finding.severity}[{finding.rule}]", fg=_COLOURS[finding.severity], bold=True)
    yield f"{label}: {style(printable(finding.message), bold=True)}"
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


def _footer(finding: Finding) -> list[str]:
    return [*(f"{_gutter('=')} {printable(text)}" for text in (finding.cost, finding.help)), ""]


def _gutter(mark: str) -> str:
    return style(mark.rjust(6), fg="blue", bold=True)
