"""SARIF 2.1.0, within the rules of GitHub code scanning."""

import hashlib
import zlib
from collections import Counter
from typing import Any, NamedTuple
from urllib.parse import quote

import sarif_om as om

from edgelint import __version__
from edgelint.report import locations
from edgelint.report.comparison import since_lines
from edgelint.report.escapes import json_text, printable
from edgelint.report.manual import rule_markdown
from edgelint.report.sentences import in_full, notices
from edgelint.results import Finding, Report
from edgelint_passes.engine.severity import worst_severity
from edgelint_passes.rules.catalogue import RULES

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
MAX_RESULTS = 5_000  # GitHub accepts 25,000, but keeps this many and does not say which
MAX_GZIPPED_BYTES = 10_000_000
_MAX_RELATED = 20
UNREADABLE = "unreadable-model"
_UNREADABLE_TEXT = "A file that edgelint could not read, or could not fix."
_BASELINE_STATES = {"new": "new", "grown": "updated", "unchanged": "unchanged"}


class Alert(NamedTuple):
    """All of one rule's findings on one line, which GitHub could not tell apart."""

    findings: list[Finding]  # the worst first
    digest: str


def render(report: Report) -> str:
    ranked = _interleaved(_alerts(report.findings))
    kept = min(len(ranked), max(MAX_RESULTS - len(report.problems), 0))
    while True:
        text = json_text(_plain(_log(report, ranked[:kept], len(ranked) - kept)))
        is_small = len(text) < MAX_GZIPPED_BYTES
        if not kept or is_small or len(zlib.compress(text.encode(), 1)) < MAX_GZIPPED_BYTES:
            return text
        kept //= 2


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]


def _alerts(findings: list[Finding]) -> list[Alert]:
    """Groups findings into alerts. GitHub goes by the hash alone, so duplicates are numbered."""
    seen: Counter[str] = Counter()
    alerts: dict[object, Alert] = {}
    for finding in findings:
        digest = _digest(locations.in_repository(finding.path), finding.fingerprint)
        seen[digest] += 1
        digest = f"{digest}:{seen[digest]}"
        key = (finding.rule, finding.source[:2]) if finding.source else digest
        alerts.setdefault(key, Alert([], digest)).findings.append(finding)
    for alert in alerts.values():
        alert.findings.sort(key=_by_severity)
    return list(alerts.values())


def _interleaved(alerts: list[Alert]) -> list[Alert]:
    """Each model's worst alert, then each one's second, and so on, to share the cap fairly."""
    turns: Counter[str] = Counter()

    def turn(alert: Alert) -> tuple[bool, bool, int]:
        worst = alert.findings[0]
        turns[worst.path] += 1
        return turns[worst.path] > 1, worst.severity != "error", turns[worst.path]

    worst_first = sorted(alerts, key=lambda alert: _by_severity(alert.findings[0]))
    return sorted(worst_first, key=turn)


def _by_severity(finding: Finding) -> tuple[object, ...]:
    return -finding.rank, finding.order


def _log(report: Report, kept: list[Alert], left_out: int) -> Any:
    problems = report.problems[:MAX_RESULTS]
    rules = list(dict.fromkeys(alert.findings[0].rule for alert in kept))
    warnings = notices(report)
    if left_out:
        warning = f"{left_out} findings, the least severe, were left out to fit GitHub's limits"
        warnings.append(warning)
    notifications = []
    for path, cause in problems:
        message, places = _message(f"{path}: {cause}"), [_location(locations.in_repository(path))]
        notifications.append(om.Notification(level="error", message=message, locations=places))
    notifications += [om.Notification(level="warning", message=_message(text)) for text in warnings]
    changes = (line for outcome in report.outcomes for line in since_lines(outcome))
    notifications += [om.Notification(level="note", message=_message(line)) for line in changes]
    descriptors = [*map(_rule, rules), *([_unreadable_rule()] if problems else [])]
    driver = om.ToolComponent(name="edgelint", version=__version__, rules=descriptors)
    # GitHub drops all of a run that did not succeed, and the other models were checked.
    invocation = om.Invocation(
        execution_successful=True, tool_execution_notifications=notifications
    )
    by_severity = sorted(kept, key=lambda alert: -alert.findings[0].rank)
    results = [_unreadable(*problem, len(rules)) for problem in problems]
    results += [_result(alert, rules.index(alert.findings[0].rule)) for alert in by_severity]
    run = om.Run(tool=om.Tool(driver=driver), invocations=[invocation], results=results)
    return om.SarifLog(schema_uri=SCHEMA, version="2.1.0", runs=[run])


def _unreadable_rule() -> Any:
    text = om.MultiformatMessageString(text=_UNREADABLE_TEXT)
    level = om.ReportingConfiguration(level="error")
    return om.ReportingDescriptor(
        id=UNREADABLE,
        short_description=text,
        full_description=text,
        help=text,
        default_configuration=level,
    )


def _unreadable(path: str, message: str, rule_index: int) -> Any:
    place = locations.in_repository(path)
    return om.Result(
        rule_id=UNREADABLE,
        rule_index=rule_index,
        level="error",
        message=_message(f"{path}: {message}"),
        locations=[_location(place)],
        partial_fingerprints={"primaryLocationLineHash": f"{_digest(place, message)}:1"},
    )


def _rule(name: str) -> Any:
    rule = RULES[name]
    return om.ReportingDescriptor(
        id=name,
        name=type(rule).__name__,
        short_description=om.MultiformatMessageString(text=rule.summary),
        full_description=om.MultiformatMessageString(text=rule.manual[:1024]),
        help=om.MultiformatMessageString(text=rule.manual, markdown=rule_markdown(rule)),
        default_configuration=om.ReportingConfiguration(level=worst_severity(rule).label),
        properties={"tags": [rule.family]},
    )


def _result(alert: Alert, rule_index: int) -> Any:
    """Builds an alert's SARIF result.

    The uploader hashes each file that a result names with a line, and warns where it disagrees.
    So a model is named without one, and a line of Python gets the uploader's own hash.
    """
    worst, *others = alert.findings
    paths = (locations.in_repository(finding.path) for finding in alert.findings)
    models = list(dict.fromkeys(paths))
    numbered = enumerate(models[:_MAX_RELATED], 1)
    related = [_location(path, id=id, message=_message("the model")) for id, path in numbered]
    more = "".join(f" Also in {other.path}: {other.message}." for other in others[:_MAX_RELATED])
    newest = min(alert.findings, key=lambda finding: finding.is_old)
    hash_name = "edgelint/v1" if worst.source else "primaryLocationLineHash"
    return om.Result(
        rule_id=worst.rule,
        rule_index=rule_index,
        level=worst.severity,
        message=_message(in_full(worst) + ("." + more if more else "")),
        locations=[_location(*locations.primary(worst)) if worst.source else _location(models[0])],
        related_locations=related if worst.source else None,
        partial_fingerprints={hash_name: alert.digest},
        occurrence_count=sum(finding.count for finding in alert.findings),
        baseline_state=_BASELINE_STATES.get(newest.change or ""),
    )


def _location(path: str, line: int | None = None, **details: Any) -> Any:
    artifact = om.ArtifactLocation(uri=quote(path, errors="replace"))
    region = om.Region(start_line=line) if line else None
    physical = om.PhysicalLocation(artifact_location=artifact, region=region)
    return om.Location(physical_location=physical, **details)


def _message(text: str) -> Any:
    # In SARIF's plain text, [text](target) is a link. Viewers differ on HTML, so it is broken too.
    return om.Message(text=printable(text).replace("](", "\\] (").replace("<", "\\<"))


def _plain(item: Any) -> Any:
    """Converts sarif-om's objects to JSON data, since it has no writer of its own."""
    if isinstance(item, list):
        return [_plain(element) for element in item]
    if not hasattr(item, "__attrs_attrs__"):
        return item
    return {
        field.metadata["schema_property_name"]: _plain(value)
        for field in item.__attrs_attrs__
        # GitHub reads a missing level as the rule's, and not as the schema's default.
        if (value := getattr(item, field.name)) is not None
        and (field.name == "level" or value != _default(field))
    }


def _default(field: Any) -> Any:
    return field.default.factory() if hasattr(field.default, "factory") else field.default
