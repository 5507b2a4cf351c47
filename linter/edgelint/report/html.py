"""One page that works offline. Its script sets what a model says as text, and never as markup."""

import base64
import hashlib
import json
from importlib import resources
from typing import Any

from edgelint.report.comparison import since_lines
from edgelint.report.escaping import printable
from edgelint.report.wording import (
    headlines,
    noise_lines,
    notices,
    tally,
    what_was_done,
    with_share,
)
from edgelint.results import Finding, Outcome, Report

_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&#\x7f"}
_SCRIPTS = ("dagre.min.js", "dom.js", "folding.js", "graph.js", "charts.js", "page.js")


def render(report: Report) -> str:
    document = {
        "tally": tally(report),
        "notices": [*(f"{path}: {text}" for path, text in report.problems), *notices(report)],
        "models": [_model(outcome) for outcome in report.outcomes if outcome.was_checked],
    }
    script = "\n".join([f"/* dagre\n{_asset('dagre.LICENSE')}*/", *map(_asset, _SCRIPTS)])
    data = json.dumps(document, separators=(",", ":"))
    parts = {
        "HASH": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "STYLE": _asset("page.css"),
        "SCRIPT": script,
        "DATA": data.translate(_ESCAPES),
    }
    pieces = _asset("page.html").split("@@")
    return "".join(parts[piece] if index % 2 else piece for index, piece in enumerate(pieces))


def _asset(name: str) -> str:
    return (resources.files("edgelint.report") / "page" / name).read_text(encoding="utf-8")


def _model(outcome: Outcome) -> dict[str, Any]:
    return {
        "path": printable(outcome.path),
        "summary": [
            printable(line)
            for line in (*headlines(outcome), *noise_lines(outcome), *what_was_done(outcome))
        ],
        "changes": list(map(printable, since_lines(outcome))),
        "findings": list(map(_finding, outcome.findings)),
        "views": outcome.pictures,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    line = finding.source or finding.recorded
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": printable(with_share(finding)),
        "cost": finding.cost,
        "help": printable(finding.help),
        "line": f"{line.path}:{line.line}\n{line.text}" if line else "",
        "nodes": finding.nodes,
        "programs": finding.programs,
        "change": finding.change,
        "isMinor": finding.is_minor,
    }
