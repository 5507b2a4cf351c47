"""The comment that silences rules on a line of Python."""

import re

from edgelint_passes.rules.catalogue import RULES

EXPECTED = "write `# edgelint: ignore[rule, rule]`, or `# edgelint: ignore` for every rule"
_DIRECTIVE = r"#\s*edgelint(?:\s*:|\W+ignore)"
_IGNORE = r"#\s*edgelint\s*:\s*ignore\s*(?:\[([^\]]*)\]|(?=#|$)|(?<=\s)-+\s([^#]*))"


def is_directive(comment: str) -> bool:
    return bool(re.search(_DIRECTIVE, comment.lower()))


def selectors_in(comment: str) -> list[str] | None:
    """The rules that a comment ignores, or None if malformed. A reason may follow `#` or `-`."""
    selectors: list[str] = []
    for match in re.finditer(_IGNORE, comment.lower()):
        listed, reason = match.groups()
        if reason and set(re.findall(r"[\w-]+", reason)) & RULES.keys():
            return None  # `ignore - noop-clone` is meant for one rule
        selectors += ["all"] if listed is None else listed.replace(",", " ").split()
    return ["ALL" if name == "all" else name for name in selectors] or None
