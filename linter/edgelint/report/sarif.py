"""SARIF 2.1.0, within the rules of GitHub code scanning."""

import hashlib
import zlib
from collections import Counter
from typing import Any
from urllib.parse import quote

import sarif_om as om

from edgelint import __version__
from edgelint.report import locations
from edgelint.report.escaping import json_text, printable
from edgelint.report.manual import rule_markdown
from edgelint.report.wording import in_full, notices
from edgelint.results import Finding, Report
from edgelint_passes.engine.severity import worst_severity
from edgelint_passes.rules.catalogue import RULES

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
MAX_RESULTS = 5_000  # GitHub accepts 25,000, but keeps this many and does not say which
MAX_GZIPPED_BYTES = 10_000_000


def render(report: Report) -> str:
    ranked = sorted(_with_hashes(report.findings), key=lambda pair: (-pair[0].rank, pair[0].order))
    kept = min(len(ranked), MAX_RESULTS)
    while True:
        text = json_text(_plain(_log(report, ranked[:kept], len(ranked) - kept)))
        if not kept or len(text) < MAX_GZIPPED_BYTES or _gzipped_size(text) < MAX_GZIPPED_BYTES:
            return text
        kept //= 2


def _gzipped_size(text: str) -> int:
    return len(zlib.compress(text.encode(), 1))


def _with_hashes(findings: list[Finding]) -> list[tuple[Finding, str]]:
    """The hash alone identifies an alert, so twin lines of one function are numbered."""
    seen: Counter[str] = Counter()
    hashed = []
    for finding in findings:
        identity = f"{locations.in_repository(finding.path)}\n{finding.fingerprint}"
        digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16]
        seen[digest] += 1
        hashed.append((finding, f"{digest}:{seen[digest]}"))
    return hashed


def _log(report: Report, kept: list[tuple[Finding, str]], left_out: int) -> Any:
    rules = list(dict.fromkeys(finding.rule for finding, _ in kept))
    remarks = notices(report)
    if left_out:
        remarks.append(
            f"{left_out} findings, the least severe, were left out to fit GitHub's limits"
        )
    notifications = [
        om.Notification(
            level="error",
            message=_message(f"{path}: {message}"),
            locations=[_location(locations.in_repository(path), 1)],
        )
        for path, message in report.problems
    ]
    notifications += [om.Notification(level="warning", message=_message(text)) for text in remarks]
    driver = om.ToolComponent(name="edgelint", version=__version__, rules=list(map(_rule, rules)))
    invocation = om.Invocation(
        execution_successful=not report.problems, tool_execution_notifications=notifications
    )
    results = [_result(finding, digest, rules.index(finding.rule)) for finding, digest in kept]
    run = om.Run(tool=om.Tool(driver=driver), invocations=[invocation], results=results)
    return om.SarifLog(schema_uri=SCHEMA, version="2.1.0", runs=[run])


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


def _result(finding: Finding, digest: str, rule_index: int) -> Any:
    model = _location(locations.in_repository(finding.path), 1, id=1, message=_message("the model"))
    return om.Result(
        rule_id=finding.rule,
        rule_index=rule_index,
        level=finding.severity,
        message=_message(in_full(finding)),
        locations=[_location(*locations.primary(finding))],
        related_locations=[model] if finding.source else None,
        partial_fingerprints={"primaryLocationLineHash": digest},
        occurrence_count=finding.count,
    )


def _location(path: str, line: int, **details: Any) -> Any:
    artifact = om.ArtifactLocation(uri=quote(path, errors="replace"))
    physical = om.PhysicalLocation(artifact_location=artifact, region=om.Region(start_line=line))
    return om.Location(physical_location=physical, **details)


def _message(text: str) -> Any:
    # In SARIF's plain text, [text](target) is a link. Viewers differ on HTML, so it is broken too.
    return om.Message(text=printable(text).replace("](", "\\] (").replace("<", "\\<"))


def _plain(item: Any) -> Any:
    """sarif-om has the classes and no writer."""
    if isinstance(item, list):
        return [_plain(each) for each in item]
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
