"""Names and source lines come from the model, so every format treats them as mere text."""

import json
import re
from typing import Any


def printable(text: str) -> str:
    """Safe on one line of a terminal or a CI log, so long as it does not start the line."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    # GitHub's runner and Azure's obey these anywhere in a line.
    return text.replace("##[", "##\\[").replace("##vso[", "##vso\\[")


def markdown(text: str) -> str:
    """Entities, because a backslash does not stop GitHub from linking an address or a mention."""
    return re.sub(r"[\\`*_\[\]<>&|~#@!$:]", lambda match: f"&#{ord(match[0])};", printable(text))


def code_span(text: str) -> str:
    """In a table, where a bar ends the cell even inside code."""
    return f"<code>{markdown(text)}</code>"


def json_text(document: Any) -> str:
    text = json.dumps(document, indent=2).replace("\x7f", "\\u007f")
    return text.replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b") + "\n"
