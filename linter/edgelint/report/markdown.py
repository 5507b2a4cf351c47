"""A job summary, or a comment for a pull request."""

from edgelint.report import fixes, profiles, sentences
from edgelint.report.comparison import diff_lines, table_of_changes
from edgelint.report.escapes import code_span, markdown, printable
from edgelint.results import Finding, Report

MAX_BYTES = 1_000_000  # GitHub refuses a step's summary above 1 MiB
_PROFILE_HEAD = ["time", "operator", "runs on", "nodes", "where"]
_TABLE_HEAD = ["", "| Severity | Rule | Where | Finding |", "|---|---|---|---|"]


def render(report: Report, max_bytes: int = MAX_BYTES) -> str:
    lines = [f"**Error** in {code_span(path)}: {markdown(text)}" for path, text in report.problems]
    for outcome in report.outcomes:
        if not outcome.targets[1:]:
            lines += map(markdown, sentences.headlines(outcome))
            lines += map(markdown, sentences.needs_lines(outcome))
        lines += map(markdown, [*sentences.noise_lines(outcome), *fixes.what_was_done(outcome)])
    lines += map(markdown, sentences.notices(report))
    changes = table_of_changes(report)
    body = [*table(changes), ""] if changes else []
    for outcome in report.outcomes:
        if outcome.targets[1:]:
            body += [code_span(outcome.path), "", *table(sentences.target_table(outcome)), ""]
    body += [f"- {line}" for line in lines]
    for outcome in report.outcomes:
        for sentence, rows in profiles.sections(outcome):
            body += ["", f"{code_span(outcome.path)}: {markdown(sentence)}"]
            body += ["", *table([_PROFILE_HEAD, *rows])] if rows else []
    for outcome in report.outcomes:
        comparison = outcome.comparison
        if comparison and comparison.status != "added" and (lines := diff_lines(outcome)):
            title = f"What changed in {_as_html(outcome.path)}"
            body += ["", f"<details><summary>{title}</summary>", ""]
            body += [f"{'  ' * line.startswith(' ')}- {markdown(line.strip())}" for line in lines]
            body += ["", "</details>"]
    shown = (
        finding for finding in report.new_findings if report.is_verbose or not finding.is_minor
    )
    ranked = sorted(shown, key=lambda finding: finding.order)
    body += [*_TABLE_HEAD, *map(_row, ranked)] if ranked else []
    minor = [
        finding for finding in report.new_findings if finding.is_minor and not report.is_verbose
    ]
    if minor:
        body += ["", f"{sentences.MINOR}:", ""]
        body += [f"- `{rule}`: {text}" for rule, text in sentences.minor_lines(minor)]
    lines, size = ["## edgelint", "", markdown(sentences.tally(report)), ""], 0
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
    what = [markdown(text) for text in (sentences.with_share(finding), finding.cost, finding.help)]
    if line:
        place = code_span(f"{line.path}:{line.line}")
        where.append(place if finding.source else f"exported from {place}")
        what[1:1] = [code_span(line.text)] if line.text else []
    return f"| {finding.severity} | `{finding.rule}` | {'<br>'.join(where)} | {'<br>'.join(what)} |"
