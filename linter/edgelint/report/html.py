"""One page that works offline. Its script sets what a model says as text, and never as markup."""

import base64
import hashlib
import json
from importlib import resources

from edgelint.report.sentences import (
    notices,
    tally,
)
from edgelint.report.views import overview, views_of
from edgelint.results import Report

_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&#\x7f"}
_SCRIPTS = "dagre.min dom address folding graph canvas details list charts overview page"


def render(report: Report) -> str:
    document = {
        "tally": tally(report),
        "notices": [*(f"{path}: {text}" for path, text in report.problems), *notices(report)],
        "overview": overview(report),
        "views": [view for outcome in report.outcomes for view in views_of(outcome)],
    }
    script = "\n".join(
        [f"/* dagre\n{_asset('dagre.LICENSE')}*/", *(_asset(f"{n}.js") for n in _SCRIPTS.split())]
    )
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
