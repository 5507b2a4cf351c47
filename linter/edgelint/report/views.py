"""What the page shows: an overview, and a view for each method on each target."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgelint.report.comparison import (
    COLUMNS,
    cells,
    changed_figures,
    finding_changes,
    status_of,
    summary_of,
)
from edgelint.report.escapes import printable
from edgelint.report.sentences import by_severity, headline, noise_lines, what_was_done, with_share
from edgelint.results import Deployment, Finding, Marks, Outcome, Report
from edgelint_passes.lowering import outcomes
from edgelint_passes.phrases import counted

_STAGES = [stage.value for stage in outcomes.Outcome]
_LOWERS = _STAGES.index(outcomes.Outcome.LOWERS.value)
_UNKNOWN = _STAGES.index(outcomes.Outcome.UNKNOWN.value)
_CHARTS = dict.fromkeys(("file", "weights", "delegate data"), "bytes")
_CHARTS |= dict.fromkeys(("arena", "state"), "arena")
_COMMAND = re.compile(r"(?<=: )edgelint --fix .*", re.DOTALL)
Json = dict[str, Any]


def overview(report: Report) -> Json:
    is_compared = bool(report.deleted) or any(outcome.comparison for outcome in report.outcomes)
    columns = ["model", "target", *COLUMNS[: None if is_compared else -1], "findings"]
    columns += ["change"] * is_compared
    ranked = [row for outcome in report.outcomes for row in _rows(outcome, is_compared)]
    rows = [row for _, row in sorted(ranked, key=lambda pair: pair[0])]
    for path, _ in report.deleted:
        rows.append({"cells": [path, *["-"] * (len(columns) - 2), "deleted"]})
    for row in rows:
        padded = [*row["cells"], *["-"] * len(columns)][: len(columns)]
        row["cells"] = [printable(cell).replace(" -> ", " → ") for cell in padded]
    return {"columns": columns, "rows": rows}


def _rows(outcome: Outcome, is_compared: bool) -> Iterator[tuple[tuple[int, ...], Json]]:
    """Yields the overview's rows for one model, each after a sort key that puts the worst first."""
    if not outcome.deployments:
        failure = "could not be checked" if outcome.problems else "-"
        stage = -1 if outcome.problems else len(_STAGES)
        yield (stage,), {"cells": [outcome.path, "-", failure], "isFailing": bool(outcome.problems)}
    comparison = outcome.comparison
    earlier = {after[:2]: before for before, after in comparison.forecasts} if comparison else {}
    for deployment, picture in zip(outcome.deployments, outcome.page_graphs, strict=False):
        findings = _findings_of(outcome, picture)
        name = outcome.with_method(outcome.path, deployment)
        figures = cells(earlier.get(deployment[:2]), deployment)[: None if is_compared else -1]
        row = [name, deployment.shown.target, *figures, by_severity(findings)]
        if comparison:
            change = f"{status_of(comparison)}; {summary_of(outcome)}"
            row.append(change.removesuffix("; no change"))
        stage = min(_STAGES.index(deployment.shown.outcome), _LOWERS)
        is_failing = stage < _UNKNOWN
        counts = Counter(finding.severity for finding in findings if not finding.is_old)
        rank = (stage, -counts["error"], -counts["warning"], -counts["note"])
        yield rank, {"place": _place(outcome, deployment), "cells": row, "isFailing": is_failing}


def _place(outcome: Outcome, deployment: Deployment) -> Json:
    return {
        "model": printable(outcome.path),
        "method": printable(deployment.program),
        "target": deployment.shown.target,
    }


def _findings_of(outcome: Outcome, picture: Json) -> list[Finding]:
    target, method = picture["target"], picture["method"]
    here = (finding for finding in outcome.by_target if target in finding.targets)
    return [finding for finding in here if not finding.programs or method in finding.programs]


def views_of(outcome: Outcome) -> Iterator[Json]:
    for deployment, picture in zip(outcome.deployments, outcome.page_graphs, strict=False):
        findings, shown = _findings_of(outcome, picture), deployment.shown
        seen: Counter[str] = Counter()
        ids = []
        for finding in findings:  # a fingerprint can stand for several lines with the same code
            ids.append(finding.fingerprint + "-" * seen[finding.fingerprint])
            seen[finding.fingerprint] += 1
        by_method = outcome.comparison.marks if outcome.comparison else {}
        marks = by_method.get(deployment.program, Marks({}, {}))
        shrunk = {module for modules in marks.modules.values() for module in modules if module}
        summary = [headline(outcome, deployment), *noise_lines(outcome), *what_was_done(outcome)]
        summary += _left_out(outcome, picture, shown)
        arena = picture["arena"] if shown.arena_bytes is not None else None
        if arena:
            arena = arena | {"planned": shown.arena_bytes, "scratch": shown.delegate_scratch_bytes}
        details = {
            "summary": list(map(printable, summary)),
            "findings": [_finding(finding, id) for finding, id in zip(findings, ids, strict=True)],
            "changes": list(_changes(outcome, deployment, marks, set(ids))),
            "changedNodes": [name for names in marks.nodes.values() for name in names],
            "shrunkModules": sorted(shrunk),
            "arena": arena,
            "nanoseconds": picture["nanoseconds"] if shown.delegate_calls is not None else None,
        }
        yield picture | _place(outcome, deployment) | details


def _left_out(outcome: Outcome, picture: Json, deployment: Deployment) -> Iterator[str]:
    if picture["leftOut"]:
        yield f"The last {counted(picture['leftOut'], 'node')} are not drawn."
    if getters := outcome.getters:
        names = ", ".join(getters[:8]) + (", ..." if getters[8:] else "")
        count = counted(len(getters), "method")
        yield f"Not drawn, as they only return constants: {count} ({names})."
    if deployment.is_measured:
        yield "These figures were measured. The boxes and the charts are the forecast's."


def _finding(finding: Finding, id: str) -> Json:
    line, recipe = finding.source or finding.recorded, finding.recipe
    help, command = printable(finding.help), ""
    if recipe:
        help, command = (
            help.removesuffix(f": {recipe.in_one_line}"),
            recipe.command or "\n".join(recipe.code),
        )
    elif found := _COMMAND.search(help):
        help, command = help[: found.start() - 2], found[0]
    return {
        "id": id,
        "rule": finding.rule,
        "severity": finding.severity,
        "message": printable(with_share(finding, names_the_targets=False)),
        "cost": finding.cost,
        "help": help,
        "command": command,
        "line": f"{line.path}:{line.line}\n{line.text}" if line else "",
        "nodes": finding.nodes,
        "change": finding.change,
        "isMinor": finding.is_minor,
    }


def _changes(
    outcome: Outcome, deployment: Deployment, marks: Marks, ids: set[str]
) -> Iterator[Json]:
    """Yields the page's list of changes. Each links to a finding, nodes and modules, or a chart."""
    comparison = outcome.comparison
    if comparison is None:
        return
    every: Json = {"nodes": [name for names in marks.nodes.values() for name in names]}
    every["modules"] = [name for names in marks.modules.values() for name in names if name]
    for before, after in (pair for pair in comparison.forecasts if pair[1][:2] == deployment[:2]):
        for name, cell in changed_figures(before, after):
            target = {"chart": _CHARTS.get(name, name)} if name in (*_CHARTS, "time") else every
            yield {"text": f"{name}: {cell}".replace(" -> ", " → "), **target}
    for finding, text in finding_changes(outcome):
        if finding.fingerprint in ids:
            yield {"text": printable(text.strip()), "finding": finding.fingerprint}
        elif finding in comparison.gone:
            modules = [module.replace("*", "0") for module in finding.modules]
            yield {"text": printable(text.strip()), "nodes": [], "modules": modules}
    method = None
    for line in comparison.changes:
        if line.startswith("method "):
            method = line.removeprefix("method ")
        elif method in (None, deployment.program):
            text, full_name = line.strip(), [*line.split(), ""][1]
            modules = list(filter(None, marks.modules.get(full_name, [])))
            own: Json = {"nodes": marks.nodes.get(full_name, []), "modules": modules}
            chart = _CHARTS.get(text.partition(":")[0])
            target = {"chart": chart} if chart else own if text[0] in "+-" else every
            yield {"text": printable(text).replace(" -> ", " → "), **target}
