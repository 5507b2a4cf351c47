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
    annotations += [
        (_LEVELS[each.severity], *locations.primary(each), f"edgelint ({each.rule})", in_full(each))
        for each in sorted(report.news, key=lambda finding: finding.order)
    ]
    annotations += [
        (
            "error",
            locations.in_repository(each.path),
            1,
            "edgelint",
            f"{each.path} has a worse outcome",
        )
        for each in report.outcomes
        if each.comparison
        and each.comparison.is_worse
        and all(f.severity != "error" for f in each.news)
    ]
    lines = [
        f"::{level} file={_property(path)},line={line},title={_property(title)}::{_data(text)}"
        for level, path, line, title, text in annotations
    ]
    forecasts = [
        f"Forecast for {printable(line)}" for each in report.outcomes for line in headlines(each)
    ]
    forecasts += [
        f"Compared: {printable(line)}" for each in report.outcomes for line in since_lines(each)
    ]
    forecasts += [f"Compared: {printable(line)}" for line in deleted_lines(report)]
    by_level = Counter(annotation[0] for annotation in annotations)
    if hidden := sum(max(count - MAX_ANNOTATIONS, 0) for count in by_level.values()):
        lines.append(
            f"GitHub shows {MAX_ANNOTATIONS} annotations a level, so {hidden} are only in this log."
        )
    return "".join(f"{line}\n" for line in [*lines, *forecasts, tally(report)])


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
