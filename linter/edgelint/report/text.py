"""The report for a person at a terminal."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from click import style

from edgelint.report import fixes, profiles, sentences
from edgelint.report.comparison import deleted_lines, since_lines
from edgelint.report.escapes import printable
from edgelint.results import Finding, Outcome, Relowered, Report

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def render(report: Report) -> str:
    lines: list[str] = []
    for outcome in report.outcomes:
        lines += _summary(outcome)
        lines += map(printable, sentences.needs_lines(outcome))
        lines += map(printable, sentences.noise_lines(outcome))
        for sentence, times in profiles.sections(outcome):
            lines += [printable(sentence), *_table(times)]
        lines += map(printable, since_lines(outcome))
        lines += [""] if outcome.deployments else []
        minor = [
            finding
            for finding in outcome.new_findings
            if finding.is_minor and not report.is_verbose
        ]
        major = [finding for finding in outcome.new_findings if not finding.is_minor]
        if report.is_verbose:
            major = outcome.findings
        # Consecutive findings with the same cost and help share one footer.
        for footer, run in groupby(major, lambda finding: (finding.cost, _help(finding))):
            lines += [line for finding in run for line in _full(finding)]
            lines += [*(f"{_gutter('=')} {printable(text)}" for text in footer), ""]
        if minor:
            counts = sentences.minor_lines(minor)
            rows = (f"  {_label('note', rule)}: {text}" for rule, text in counts)
            lines += [f"{sentences.MINOR}:", *rows, ""]
        lines += _relowered(outcome.path, outcome.relowered) if outcome.relowered else []
        lines += _fixed(outcome)
        recipes = [finding.recipe for finding in major if finding.recipe]
        # They share their code. One without a command has been promised "as below".
        for recipe in sorted(recipes, key=lambda recipe: bool(recipe.command))[:1]:
            lead = f"To {recipe.promise}, put this into the script that exports `program`:"
            if recipe.command:
                lead = "To do what --relower does in the script that exports `program`, add this:"
            lines += [""] if lines[-1] else []
            lines += [lead, "", *(f"    {line}" for line in recipe.code), ""]
    lines += map(printable, deleted_lines(report))
    if any(outcome.was_checked for outcome in report.outcomes):
        lines.append(sentences.tally(report))
    return "".join(f"{line}\n" for line in lines)


def _help(finding: Finding) -> str:
    """The help text without the code for a script, which is printed once after the findings."""
    recipe = finding.recipe
    if recipe is None or recipe.command:
        return finding.help
    ending = f"{recipe.promise}: {recipe.in_one_line}"
    return finding.help.removesuffix(ending) + "lower it again, as below"


def _summary(outcome: Outcome) -> list[str]:
    if len(outcome.targets) < 2:
        has_a_table = bool(outcome.all_fixed and outcome.after)  # which has the figures
        headlines = sentences.headlines(outcome, has_figures=not has_a_table)
        return [style(printable(line), bold=True) for line in headlines]
    title = style(printable(f"Forecast for {outcome.path}:"), bold=True)
    return [title, *_table(sentences.target_table(outcome))]


def _relowered(path: str, done: Relowered) -> list[str]:
    from edgelint.report import relowered

    title = style(printable(relowered.title(path, done)), bold=True)
    after = map(printable, relowered.consequences(path, done))
    return [title, "", *_table(relowered.rows(done)), "", *after]


def _fixed(outcome: Outcome) -> list[str]:
    lines = [style(printable(line), bold=True) for line in fixes.title(outcome)]
    for table in fixes.tables(outcome):
        lines += [*([""] if lines[-1:] != [""] else []), *_table(table), ""]
    return [*lines, *map(printable, fixes.verdict_and_notices(outcome))]


def _table(cells: list[list[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def render_statistics(report: Report) -> str:
    counts: Counter[tuple[str, str, str]] = Counter()
    for finding in report.findings:
        fix = f"{finding.fix.label} fix" if finding.fix else ""
        counts[finding.rule, finding.severity, fix] += finding.count
    rows = [
        f"{n:6}  {rule:24} {severity:8} {fix}".rstrip()
        for (rule, severity, fix), n in counts.most_common()
    ]
    for outcome in report.outcomes:
        rows += map(printable, fixes.what_was_done(outcome))
    return "".join(f"{row}\n" for row in [*rows, sentences.tally(report)])


def _label(severity: str, rule: str) -> str:
    return style(f"{severity}[{rule}]", fg=_COLOURS[severity], bold=True)


def _full(finding: Finding) -> Iterator[str]:
    message = style(printable(sentences.with_share(finding)), bold=True)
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
