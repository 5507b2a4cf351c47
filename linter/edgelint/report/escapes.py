"""Escapes names and source lines, which come from the model and so cannot be trusted."""

import json
import re
from typing import Any


def printable(text: str) -> str:
    """Escapes text for one line of a terminal or a CI log. It must not start the line."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    # GitHub's runner and Azure's obey these anywhere in a line.
    return text.replace("##[", "##\\[").replace("##vso[", "##vso\\[")


def markdown(text: str) -> str:
    """Escapes text for the middle of a line or a table cell. Ordinary names stay as they are."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    # What starts HTML or a link becomes an entity. A zero-width space keeps a mention from pinging.
    starts = r"[<>&]|(?<=\])\(|:(?=//)|(?<=www)\."
    return re.sub(starts, lambda match: f"&#{ord(match[0])};", text).replace("@", "@&#8203;")


def code_span(text: str) -> str:
    is_plain = re.fullmatch(r"[\w ./:,=+*()'\"-]+", text) and "//" not in text
    return f"`{text}`" if is_plain else f"<code>{markdown(text)}</code>"


def json_text(document: Any) -> str:
    text = json.dumps(document, indent=2).replace("\x7f", "\\u007f")
    return text.replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b") + "\n"
