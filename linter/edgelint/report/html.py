"""One page that works offline. Its script sets what a model says as text, and never as markup."""

import base64
import hashlib
import json
from importlib import resources

from edgelint.report.views.document import document
from edgelint.results import Report

_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&#\x7f"}
_SCRIPTS = "dagre.min dom address boxes graph canvas details list charts overview page"


def render(report: Report) -> str:
    scripts = [_asset(f"{name}.js") for name in _SCRIPTS.split()]
    script = "\n".join([f"/* dagre\n{_asset('dagre.LICENSE')}*/", *scripts])
    data = json.dumps(document(report), separators=(",", ":"))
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
