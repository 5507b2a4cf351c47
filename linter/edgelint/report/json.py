"""The report for a program. Fields may be added, and none is ever removed."""

from typing import Any

from edgelint.report.escaping import json_text
from edgelint.results import Finding, Outcome, Report

VERSION = 1


def render(report: Report) -> str:
    return json_text(
        {
            "version": VERSION,
            "findings": [_finding(finding) for finding in report.findings],
            "errors": [problem._asdict() for problem in report.problems],
            "models": [_model(outcome) for outcome in report.outcomes if outcome.was_checked],
            "unused_silences": [silence._asdict() for silence in report.unused_silences],
        }
    )


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        **vars(finding),
        "source": finding.source and {"path": finding.source.path, "line": finding.source.line},
        "recorded": finding.recorded and finding.recorded._asdict(),
        "fix": finding.fix and {"safety": finding.fix.safety},
    }


def _model(outcome: Outcome) -> dict[str, Any]:
    return {
        "path": outcome.path,
        "fixed": outcome.fixed,
        "verification": outcome.verification and outcome.verification._asdict(),
        "remarks": outcome.remarks,
    }
