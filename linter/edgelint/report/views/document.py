"""Puts the page's data together."""

import re
from collections.abc import Iterator

from edgelint.report import profiles
from edgelint.report.escapes import printable
from edgelint.report.fixes import what_was_done
from edgelint.report.sentences import headline, noise_lines, notices, tally, with_share
from edgelint.report.views.boxes import boxes_of
from edgelint.report.views.changes import changes_of
from edgelint.report.views.charts import sections_of
from edgelint.report.views.overview import overview
from edgelint.report.views.view import Json, View, address_of
from edgelint.results import Finding, Report
from edgelint_passes.phrases import counted

_COMMAND = re.compile(r"(?<=: )edgelint --fix .*", re.DOTALL)
_MAX_DEPTH = 32


def document(report: Report) -> Json:
    pairs = (
        (outcome, zip(outcome.deployments, outcome.page_graphs, strict=False))
        for outcome in report.outcomes
    )
    return {
        "tally": tally(report),
        "notices": [*(f"{path}: {text}" for path, text in report.problems), *notices(report)],
        "overview": overview(report),
        "views": [_described(View(outcome, *pair)) for outcome, own in pairs for pair in own],
    }


def _described(view: View) -> Json:
    _select_the_modules(view)
    sections = sections_of(view)
    changes = changes_of(view, {section["id"] for section in sections})
    return {
        **address_of(view.outcome, view.deployment),
        **boxes_of(view),
        "summary": list(map(printable, _summary(view))),
        "findingCount": counted(len(view.findings), "finding"),
        "findings": [_finding(view, key, finding) for key, finding in view.findings.items()],
        "sections": [changes, *sections] if changes else sections,
        "selections": list(view.selections.values()),
    }


def _select_the_modules(view: View) -> None:
    within: dict[str, list[int]] = {}
    for number, node in enumerate(view.graph.nodes):
        parts = node.module.split(".")[:_MAX_DEPTH] if node.module else []
        for end in range(len(parts)):
            within.setdefault(".".join(parts[: end + 1]), []).append(number)
    for name, nodes in (view.graph.layers | within).items():
        view.select("module", name, nodes)


def _summary(view: View) -> Iterator[str]:
    outcome, deployment = view.outcome, view.deployment
    yield from (headline(outcome, deployment), *noise_lines(outcome))
    if deployment.profile:
        yield profiles.sentence(deployment, "it")
    yield from what_was_done(outcome)
    if view.graph.left_out:
        yield f"The last {counted(view.graph.left_out, 'node')} are not drawn."
    if getters := outcome.getters:
        names = ", ".join(getters[:8]) + (", ..." if getters[8:] else "")
        count = counted(len(getters), "method")
        yield f"Not drawn, as they only return constants: {count} ({names})."
    if deployment.basis == "lowered" and deployment.release:
        yield "These figures are of a real lowering. Where each node runs is the forecast's."


def _finding(view: View, key: str, finding: Finding) -> Json:
    line, recipe = finding.source or finding.recorded, finding.recipe
    help, command = printable(finding.help), ""
    if recipe:
        help = help.removesuffix(f": {printable(recipe.in_one_line)}")
        command = printable(recipe.command) if recipe.command else "\n".join(recipe.code)
    elif found := _COMMAND.search(help):
        help, command = help[: found.start() - 2], found[0]
    title = f"{finding.severity}[{finding.rule}]"
    return {
        "id": key,
        "title": title,
        "heading": "▲ " * (not finding.is_minor)
        + title
        + f" · {finding.change}" * bool(finding.change),
        "severity": finding.severity,
        "message": printable(with_share(finding, names_the_targets=False)),
        "cost": finding.cost,
        "help": help,
        "command": command,
        "line": f"{line.path}:{line.line}\n{line.text}" if line else "",
        "nodes": view.nodes_of(finding),
    }
