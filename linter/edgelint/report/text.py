"""The report for a person at a terminal."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from click import style

from edgelint.report.comparison import deleted_lines, since_lines
from edgelint.report.escapes import printable
from edgelint.report.sentences import (
    MINOR,
    headlines,
    minor_lines,
    noise_lines,
    tally,
    target_table,
    what_was_done,
    with_share,
)
from edgelint.results import Finding, Outcome, Report

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def render(report: Report) -> str:
    lines: list[str] = []
    for outcome in report.outcomes:
        lines += _summary(outcome)
        lines += map(printable, noise_lines(outcome))
        lines += map(printable, since_lines(outcome))
        lines += [""] if outcome.deployments else []
        minor = [each for each in outcome.news if each.is_minor and not report.is_verbose]
        major = (
            outcome.findings if report.is_verbose else [e for e in outcome.news if not e.is_minor]
        )
        # Neighbours with one cost and remedy are told them once.
        for footer, run in groupby(major, lambda each: (each.cost, _help(each))):
            lines += [line for finding in run for line in _full(finding)]
            lines += [*(f"{_gutter('=')} {printable(text)}" for text in footer), ""]
        if minor:
            rows = (f"  {_label('note', rule)}: {text}" for rule, text in minor_lines(minor))
            lines += [f"{MINOR}:", *rows, ""]
        lines += map(printable, what_was_done(outcome))
        for recipe in dict.fromkeys(each.recipe for each in major if each.recipe):
            lead = f"To {recipe.promise}, put this into the script that exports `program`:"
            lines += [
                *([""] if lines[-1] else []),
                lead,
                "",
                *(f"    {line}" for line in recipe.code),
                "",
            ]
    lines += map(printable, deleted_lines(report))
    if any(outcome.was_checked for outcome in report.outcomes):
        lines.append(tally(report))
    return "".join(f"{line}\n" for line in lines)


def _help(finding: Finding) -> str:
    """The recipe is printed once, in lines."""
    recipe = finding.recipe
    ending = f"{recipe.promise}: {recipe.in_one_line}" if recipe else ""
    return finding.help.removesuffix(ending) + ("lower it again, as below" if recipe else "")


def _summary(outcome: Outcome) -> list[str]:
    if len(outcome.targets) < 2:
        return [style(printable(line), bold=True) for line in headlines(outcome)]
    rows = [list(map(printable, row)) for row in target_table(outcome)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return [style(printable(f"Forecast for {outcome.path}:"), bold=True), *table]


def render_statistics(report: Report) -> str:
    counts: Counter[tuple[str, str, str]] = Counter()
    for finding in report.findings:
        fix = f"{finding.fix.label} fix" if finding.fix else ""
        counts[finding.rule, finding.severity, fix] += finding.count
    rows = [
        f"{n:6}  {rule:24} {severity:8} {fix}".rstrip()
        for (rule, severity, fix), n in counts.most_common()
    ]
    rows += [printable(line) for outcome in report.outcomes for line in what_was_done(outcome)]
    return "".join(f"{row}\n" for row in [*rows, tally(report)])


def _label(severity: str, rule: str) -> str:
    return style(f"{severity}[{rule}]", fg=_COLOURS[severity], bold=True)


def _full(finding: Finding) -> Iterator[str]:
    message = style(printable(with_share(finding)), bold=True)
    yield f"{_label(finding.severity, finding.rule)}: {message}"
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
