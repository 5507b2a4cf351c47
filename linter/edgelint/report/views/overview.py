"""The table of every model and target, the worst first."""

from collections import Counter
from collections.abc import Iterator

from edgelint.report.comparison import COLUMNS, cells, status_of, summary_of
from edgelint.report.sentences import by_severity
from edgelint.report.views.view import Json, address_of, findings_of, for_the_page
from edgelint.results import Outcome, Report
from edgelint_passes.lowering import outcomes

_STAGES = [stage.value for stage in outcomes.Outcome]
_LOWERS = _STAGES.index(outcomes.Outcome.LOWERS.value)
_UNKNOWN = _STAGES.index(outcomes.Outcome.UNKNOWN.value)


def overview(report: Report) -> Json:
    is_compared = bool(report.deleted) or any(outcome.comparison for outcome in report.outcomes)
    columns = [
        "model",
        *["change"] * is_compared,
        "target",
        *COLUMNS[: None if is_compared else -1],
    ]
    columns.append("findings")
    ranked = [row for outcome in report.outcomes for row in _rows(outcome)]
    rows = [row for _, row in sorted(ranked, key=lambda pair: pair[0])]
    rows += [{"cells": {"model": path, "change": "deleted"}} for path, _ in report.deleted]
    for row in rows:
        row["cells"] = [for_the_page(row["cells"].get(column, "-")) for column in columns]
    return {"columns": columns, "rows": rows}


def _rows(outcome: Outcome) -> Iterator[tuple[tuple[int, ...], Json]]:
    """Yields the rows for one model, each after a sort key that puts the worst first."""
    if not outcome.deployments:
        row = {
            "model": outcome.path,
            "outcome": "could not be checked" if outcome.problems else "-",
        }
        stage = -1 if outcome.problems else len(_STAGES)
        yield (stage,), {"cells": row, "isFailing": bool(outcome.problems)}
    comparison = outcome.comparison
    earlier = {after[:2]: before for before, after in comparison.forecasts} if comparison else {}
    for deployment, graph in zip(outcome.deployments, outcome.page_graphs, strict=False):
        findings = findings_of(outcome, graph)
        row = dict(zip(COLUMNS, cells(earlier.get(deployment[:2]), deployment), strict=True))
        row["model"] = outcome.with_method(outcome.path, deployment)
        row |= {"target": deployment.shown.target, "findings": by_severity(findings)}
        if comparison:
            change = f"{status_of(comparison)} since {comparison.base}; {summary_of(outcome)}"
            row["change"] = change.removesuffix("; no change")
        stage = min(_STAGES.index(deployment.shown.outcome), _LOWERS)
        counts = Counter(finding.severity for finding in findings if not finding.is_old)
        rank = (stage, -counts["error"], -counts["warning"], -counts["note"])
        place = address_of(outcome, deployment)
        yield rank, {"place": place, "cells": row, "isFailing": stage < _UNKNOWN}
