"""Write docs/rules.md from the rules' docstrings and costs. With --check, only compare."""

import sys
from pathlib import Path

from edgelint.report.manual import rule_markdown
from edgelint_passes.rules.catalogue import RULES

PAGE = Path(__file__).parent.parent / "docs/rules.md"
INTRODUCTION = """\
# Rules

<!-- Written by scripts/generate_docs.py. Edit the rule or the target. -->

`edgelint rule NAME` prints the same text. A rule runs only on the targets in its table.
[Targets](targets.md) says how `generic` gets its severities, and which costs are measured.

| Rule | Family | Finds |
|---|---|---|
"""


def page() -> str:
    index = "".join(
        f"| [{name}](#{name}) | {rule.family} | {rule.summary} |\n" for name, rule in RULES.items()
    )
    return (
        INTRODUCTION
        + index
        + "".join(f"\n## {name}\n\n{rule_markdown(rule)}" for name, rule in RULES.items())
    )


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/rules.md is out of date; run scripts/generate_docs.py")
