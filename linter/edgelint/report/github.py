"""Workflow commands, which GitHub Actions shows as annotations."""

from collections import Counter

from edgelint.report import locations
from edgelint.report.comparison import deleted_lines, since_lines
from edgelint.report.escapes import printable
from edgelint.report.sentences import headlines, in_full, tally
from edgelint.results import Report

MAX_ANNOTATIONS = 10  # of each level, for a step; GitHub drops the rest without a word
_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report) -> str:
    annotations = [
        ("error", locations.in_repository(path), 1, "edgelint", f"{path}: {message}")
        for path, message in report.problems
    ]
    for finding in sorted(report.new_findings, key=lambda finding: finding.order):
        level, title = _LEVELS[finding.severity], f"edgelint ({finding.rule})"
        annotations.append((level, *locations.primary(finding), title, in_full(finding)))
    for outcome in report.outcomes:
        is_worse = outcome.comparison and outcome.comparison.is_worse
        if is_worse and all(finding.severity != "error" for finding in outcome.new_findings):
            path = locations.in_repository(outcome.path)
            text = f"{outcome.path} has a worse outcome"
            annotations.append(("error", path, 1, "edgelint", text))
    lines = [
        f"::{level} file={_property(path)},line={line},title={_property(title)}::{_data(text)}"
        for level, path, line, title, text in annotations
    ]
    forecasts = [line for outcome in report.outcomes for line in headlines(outcome)]
    changes = [line for outcome in report.outcomes for line in since_lines(outcome)]
    by_level = Counter(annotation[0] for annotation in annotations)
    if hidden := sum(max(count - MAX_ANNOTATIONS, 0) for count in by_level.values()):
        lines.append(
            f"GitHub shows {MAX_ANNOTATIONS} annotations a level, so {hidden} are only in this log."
        )
    lines += [f"Forecast for {printable(line)}" for line in forecasts]
    lines += [f"Compared: {printable(line)}" for line in changes + deleted_lines(report)]
    return "".join(f"{line}\n" for line in [*lines, tally(report)])


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
