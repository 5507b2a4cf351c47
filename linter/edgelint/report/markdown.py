"""A job summary, or a comment for a pull request."""

from edgelint.report.comparison import diff_lines, table_of_changes
from edgelint.report.escapes import code_span, markdown, printable
from edgelint.report.sentences import (
    MINOR,
    headlines,
    minor_lines,
    noise_lines,
    notices,
    tally,
    target_table,
    what_was_done,
    with_share,
)
from edgelint.results import Finding, Report

MAX_BYTES = 1_000_000  # GitHub refuses a step's summary above 1 MiB
_TABLE_HEAD = ["", "| Severity | Rule | Where | Finding |", "|---|---|---|---|"]


def render(report: Report, max_bytes: int = MAX_BYTES) -> str:
    lines = [f"**Error** in {code_span(path)}: {markdown(text)}" for path, text in report.problems]
    done = (
        line
        for outcome in report.outcomes
        for line in (
            *(() if outcome.targets[1:] else headlines(outcome)),
            *noise_lines(outcome),
            *what_was_done(outcome),
        )
    )
    lines += [markdown(line) for line in (*done, *notices(report))]
    changes = table_of_changes(report)
    body = [*table(changes), ""] if changes else []
    for outcome in (each for each in report.outcomes if each.targets[1:]):
        body += [code_span(outcome.path), "", *table(target_table(outcome)), ""]
    body += [f"- {line}" for line in lines]
    for outcome in report.outcomes:
        if (
            outcome.comparison
            and outcome.comparison.status != "added"
            and (lines := diff_lines(outcome))
        ):
            body += [
                "",
                f"<details><summary>What changed in {_as_html(outcome.path)}</summary>",
                "",
            ]
            body += [f"{'  ' * line.startswith(' ')}- {markdown(line.strip())}" for line in lines]
            body += ["", "</details>"]
    shown = (each for each in report.news if report.is_verbose or not each.is_minor)
    ranked = sorted(shown, key=lambda finding: finding.order)
    body += [*_TABLE_HEAD, *map(_row, ranked)] if ranked else []
    minor = (
        []
        if report.is_verbose
        else list(minor_lines(each for each in report.news if each.is_minor))
    )
    body += ["", f"{MINOR}:", "", *(f"- `{rule}`: {text}" for rule, text in minor)] if minor else []
    lines, size = ["## edgelint", "", markdown(tally(report)), ""], 0
    for index, line in enumerate(body):
        size += len(line.encode()) + 1
        if size > min(max_bytes, MAX_BYTES):
            lines += ["", f"{len(body) - index} more rows, the least severe, were left out."]
            break
        lines.append(line)
    return "\n".join(lines).rstrip() + "\n"


def _as_html(text: str) -> str:
    return "".join(c if c.isalnum() or c in "./_- " else f"&#{ord(c)};" for c in printable(text))


def table(rows: list[list[str]]) -> list[str]:
    cells = ([markdown(cell.replace(" -> ", " → ")) for cell in row] for row in rows)
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return [head, "|---" * len(rows[0]) + "|", *body]


def _row(finding: Finding) -> str:
    where, line = [code_span(finding.path)], finding.source or finding.recorded
    what = [markdown(with_share(finding)), markdown(finding.cost), markdown(finding.help)]
    if line:
        where.append(
            ("" if finding.source else "exported from ") + code_span(f"{line.path}:{line.line}")
        )
        what[1:1] = [code_span(line.text)] if line.text else []
    return f"| {finding.severity} | `{finding.rule}` | {'<br>'.join(where)} | {'<br>'.join(what)} |"
